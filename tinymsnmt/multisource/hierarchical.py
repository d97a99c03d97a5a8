"""Hierarchical attention (Libovický and Helcl 2017): a second attention, over the sources.

It fills a multi-encoder's Combiner slot just as a user's layer would, from public names.
"""

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.nn import AdditiveAttention, Layer
from tinymsnmt.nn.parameters import Backward, Rng


class Hierarchical(Layer):
    """shares = attention(s, contexts), (N, sources)      output = sum_k shares_k context_k

    The paper first projects the contexts into one space. Here the encoders learn to share one.
    """

    def __init__(self, sources: int, context_size: int, query_size: int, rng: Rng) -> None:
        self.attention = AdditiveAttention(context_size, query_size, -(-query_size // 4), rng)
        self.size = context_size

    def __call__(self, contexts: Array, s: Array) -> tuple[Array, Backward]:
        shares, backward_shares = self._attend(contexts, s)  # (N, 1, sources)

        def backward(dy: Array) -> tuple[Array, Array]:
            ds, dcontexts = backward_shares(dy[:, None] @ contexts.swapaxes(1, 2))
            return dcontexts + shares.swapaxes(1, 2) * dy[:, None], ds[:, 0]

        return (shares @ contexts)[:, 0], backward

    def shares(self, contexts: Array, s: Array) -> Array:
        """(N, sources). The attention pictures scale each source's weights by its share."""
        return self._attend(contexts, s)[0][:, 0]

    def _attend(self, contexts: Array, s: Array) -> tuple[Array, Backward]:
        return self.attention(s[:, None], contexts, namespace(s).ones(contexts.shape[:2], bool))
