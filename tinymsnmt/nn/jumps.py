"""Jumps: attention that knows where it was.

This is the alignment model of Vogel, Ney and Tillmann (1996), run forward over attention's weights,
much as in the forward attention of Zhang, Ling and Dai (2018).
"""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.twins import has_cuda_twin
from tinymsnmt.messages import check_number
from tinymsnmt.nn.parameters import Backward, Layer, zeros

LONGEST_JUMP = 12  # by default
TINY = 1e-20  # is added to each sum, as attention may give a whole source no weight


class Jumps(Layer):
    """Reweighs attention c (B, T, S) by how easily each position is reached from the one before.

    A jump of d positions has the weight w_d = first_d exp(theta_d), and all from `longest` on share
    one. At first a step of 1 is the easiest, and no jump is impossible.
    """

    def __init__(self, longest: int = LONGEST_JUMP) -> None:
        check_number("longest", longest, 1, whole=True)
        self.theta = zeros(2 * longest + 1)  # for d = -longest .. longest

    @staticmethod
    def start(is_first: Array, count: int = 1) -> tuple[Array, Array]:
        """The q and `sources` to begin with. `is_first` (B, S) marks each source's first piece.

        `count` is the most sources in a row: several, if they are concatenated.
        """
        xp, (B, S) = namespace(is_first), is_first.shape
        q = xp.zeros((B, 1 + S), xp.float32)
        q[:, :S] = is_first  # column j of q is position j - 1
        return q, is_first.cumsum(axis=1)[:, None] == xp.arange(1, count + 1)[:, None]

    def __call__(self, c: Array, q: Array, sources: Array) -> tuple[tuple[Array, Array], Backward]:
        """Returns the weights a (B, T, S), and the q after the last step. See `follow_tracks`."""
        xp, S, longest = namespace(c), c.shape[2], len(self.theta.value) // 2
        d = xp.arange(-longest, longest + 1, dtype=c.dtype)
        first = (abs(d) < longest) / (1 + ((d - 1) / 2) ** 2) ** 2 + 0.0005
        w = first * xp.exp(self.theta.value)
        jump = (xp.arange(S) - xp.arange(-1, S)[:, None]).clip(-longest, longest) + longest
        (a, q), backward_tracks = follow_tracks(c, w[jump], q.astype(c.dtype, copy=False), sources)

        def backward(da: Array, dq: Array) -> tuple[Array, Array]:
            dc, dM, dq = backward_tracks(da, dq)
            uses = jump.reshape(-1) == xp.arange(len(w))[:, None]  # w_d fills diagonals of M
            self.theta.grad += (uses.astype(c.dtype) @ dM.reshape(-1)) * w
            return dc, dq

        return (a, q), backward


@has_cuda_twin
def follow_tracks(
    c: Array,  # (B, T, S) how good each position looks
    M: Array,  # (1 + S, S) the weight of a jump, from position -1 .. S - 1 to position 0 .. S - 1
    q: Array,  # (B, 1 + S) where attention was: a track that sums to 1 in each source
    sources: Array,  # (B, sources, S) true at the positions of each
) -> tuple[tuple[Array, Array], Backward]:
    """u_t = c_t * (q_{t-1} M)      a_t = u_t / sum(u_t)      q_t = u_t / its sum in each source"""
    xp, (B, T, S), member = namespace(c), c.shape, sources.astype(c.dtype)

    def source_sums(x: Array) -> Array:  # (B, S): each position gets the sum over its source
        return (x[:, None] @ member.swapaxes(1, 2) @ member)[:, 0]

    qs, (reach, totals) = xp.zeros((B, T + 1, 1 + S), c.dtype), xp.empty((2, B, T, S), c.dtype)
    qs[:, 0] = q
    for t in range(T):
        reach[:, t] = qs[:, t] @ M
        u_t = c[:, t] * reach[:, t]
        totals[:, t] = source_sums(u_t) + TINY
        qs[:, t + 1, 1:] = u_t / totals[:, t]
    u = c * reach
    total = u.sum(axis=2, keepdims=True) + TINY
    a = u / total

    def backward(da: Array, dq: Array) -> tuple[Array, Array, Array]:
        du = (da - (a * da).sum(axis=2, keepdims=True)) / total
        for t in reversed(range(T)):
            q_t, dq_t = qs[:, t + 1, 1:], dq[:, 1:]
            du[:, t] += (dq_t - source_sums(q_t * dq_t)) / totals[:, t]  # u_t fed a_t, and q_t
            dq = (du[:, t] * c[:, t]) @ M.T
        dM = qs[:, :T].reshape(B * T, -1).T @ (du * c).reshape(B * T, S)
        return du * reach, dM, dq

    return (a, qs[:, T]), backward
