"""Softmax, and its cross-entropy with the right answer."""

from tinymsnmt.backend.arrays import Array, blocks, namespace
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.nn.parameters import Backward


def softmax(x: Array) -> Array:
    """Over the last axis. Taking the maximum off first changes nothing, and prevents overflow."""
    p = namespace(x).exp(x - x.max(axis=-1, keepdims=True))
    p /= p.sum(axis=-1, keepdims=True)
    return p


@has_cuda_twin
def log_softmax(logits: Array) -> Array:
    """(N, V) logits -> log-probabilities. It may overwrite them, and has no backward pass."""
    xp = namespace(logits)
    ones = xp.ones(logits.shape[1], logits.dtype)  # BLAS sums a row faster than `sum` does
    for block in blocks(logits):
        x = logits[block]
        x -= x.max(axis=1, keepdims=True)
        x -= xp.log(xp.exp(x) @ ones)[:, None]
    return logits


@has_cuda_twin
def cross_entropy(logits: Array, targets: Array, smoothing: float = 0.0) -> tuple[Array, Backward]:
    """The sum over N tokens of -sum_v q_v log p_v, where p = softmax(logits), (N, V).

    q puts 1 - smoothing on the target, and spreads `smoothing` evenly over all V pieces.
    """
    xp, (N, V) = namespace(logits), logits.shape
    at_target = xp.arange(N), targets
    shifted = logits - logits.max(axis=1, keepdims=True)  # so that exp cannot overflow
    exps = xp.exp(shifted)
    totals = exps.sum(axis=1)  # p = exps / totals, so -log p = log(totals) - shifted
    expected = (1 - smoothing) * shifted[at_target] + smoothing / V * shifted.sum(axis=1)  # under q
    loss = (xp.log(totals) - expected).sum()

    def backward(dloss: float | Array = 1.0) -> Array:
        """dloss (p - q)."""
        dlogits = exps * (dloss / totals[:, None])
        dlogits -= dloss * smoothing / V
        dlogits[at_target] -= dloss * (1 - smoothing)
        return dlogits

    return loss, backward
