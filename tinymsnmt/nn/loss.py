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
    exps = xp.empty_like(logits)  # p before it is divided by its total
    top, total, mean = xp.empty((3, N), logits.dtype)
    ones = xp.ones(V, logits.dtype)
    for block in blocks(logits):
        top[block], mean[block] = logits[block].max(axis=1), logits[block] @ ones / V
        xp.subtract(logits[block], top[block, None], out=exps[block])
        total[block] = xp.exp(exps[block], out=exps[block]) @ ones
    # -log p_v = top + log(total) - logits_v
    losses = top + xp.log(total) - (1 - smoothing) * logits[at_target] - smoothing * mean

    def backward(dloss: float | Array = 1.0) -> Array:
        dlogits = exps  # becomes dloss (p - q), in place
        for block in blocks(dlogits):
            dlogits[block] *= dloss / total[block, None]
            dlogits[block] -= dloss * smoothing / V
        dlogits[at_target] -= dloss * (1 - smoothing)
        return dlogits

    return losses.sum(), backward
