"""What `tinymsnmt gradcheck` checks: every layer and whole model, small and awkward."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinymsnmt import nn
from tinymsnmt.backend.arrays import Array
from tinymsnmt.models import transformer
from tinymsnmt.models.rnn import RNN, Bridge, Encoder, ReadOut, Sizes
from tinymsnmt.nn.attention import AdditiveAttention
from tinymsnmt.nn.decoder import Decoder
from tinymsnmt.nn.lstm import lstm_cell
from tinymsnmt.nn.multihead import CrossAttention, SelfAttention, future_mask, padding_mask
from tinymsnmt.nn.parameters import Backward, Rng
from tinymsnmt.nn.residual import FeedForward, LayerNorm, Residual

# Ragged, with one-token sentences and repeated tokens, and each longest in another row.
_SOURCES = [[[3, 4, 3, 2], [2], [4, 2]], [[4, 2], [3, 3, 2], [2]], [[2], [3, 2], [4, 0, 2]]]
_TARGETS = [[2], [4, 4, 2], [3, 2]]


class _TwoReads(nn.Layer):
    """Attention as a decoder uses it. At the second read, a sentence has ended."""

    def __init__(self, attention: AdditiveAttention) -> None:
        self.attention = attention

    def __call__(
        self, h: Array, s1: Array, s2: Array, packing: nn.Packing
    ) -> tuple[tuple[Array, Array], Backward]:
        read, backward_attention = self.attention(h, packing)
        (context1, backward1), (context2, backward2) = read(s1), read(s2)

        def backward(dcontext1: Array, dcontext2: Array) -> tuple[Array, Array, Array]:
            ds2, ds1 = backward2(dcontext2), backward1(dcontext1)
            return backward_attention(), ds1, ds2

        return (context1, context2), backward


class _WithMask(nn.Layer):
    """A mask is a constant, not an input with a gradient."""

    def __init__(self, layer: Any, mask: Array) -> None:
        self.layer, self.mask = layer, mask

    def __call__(self, x: Array, *others: Any) -> tuple[Array, Backward]:
        return self.layer(x, *others, self.mask)


def _transformer_cases(
    normal: Callable[..., Array], rng: Rng, first: nn.Packing, second: nn.Packing, drop: nn.Dropout
) -> dict[str, Any]:
    V, E, heads = 5, 4, 2
    x, source = normal(7, E), normal(6, E)
    deep, shallow = transformer.Sizes(E, 3, 2, heads), transformer.Sizes(E, 3, 1, heads)
    cross = _WithMask(CrossAttention(E, heads, rng), padding_mask(source, second))
    own = _WithMask(SelfAttention(E, heads, rng), future_mask(x, first))
    table: dict[str, Any] = {
        "layer norm": (LayerNorm(E), x),
        "feed-forward": (FeedForward(E, 3, rng), x),
        "residual": (Residual(FeedForward(E, 3, rng), E), x, drop),
        "cross-attention": (cross, x, first, source, second),
        "self-attention": (own, x, first),
    }
    for n, sizes in ((1, deep), (2, shallow), (3, shallow)):
        model = transformer.Transformer([V] * n, V, sizes, rng)
        table[f"transformer, {n} source{'s' * (n > 1)}"] = model, _SOURCES[:n], _TARGETS, drop, 0.1
    return table


def cases(xp: Any) -> dict[str, tuple[Callable[..., Any], *tuple[Any, ...]]]:
    """The arguments of `check_gradients`, by name, on the device of `xp`."""
    rng = np.random.default_rng(1)

    def normal(*shape: int) -> Array:
        return xp.asarray(rng.standard_normal(shape))

    V, E, H, A = 5, 3, 2, 3
    tied, untied = Sizes(E, H, A, E), Sizes(E, H, A, 2)
    first, second = (nn.Packing([len(ids) for ids in side], xp) for side in _SOURCES[:2])
    target, ids, drop = nn.Packing([3, 2, 1], xp), first.pack(_SOURCES[0]), nn.Dropout(0.3, seed=1)
    encoded = [normal(7, 2 * H), normal(6, 2 * H)]
    table: dict[str, Any] = {
        "embedding": (nn.Embedding(V, E, rng), ids),
        "linear": (nn.Linear(E, H, rng), normal(4, E)),
        "dropout": (drop, normal(4, E)),
        "maxout": (nn.maxout, normal(4, 6)),
        "cross-entropy": (nn.cross_entropy, normal(7, V), ids, 0.1),
        "lstm cell": (lstm_cell, normal(3, 4 * H), normal(3, H)),
        "lstm": (nn.LSTM(E, H, rng), normal(7, E), first),
        "bidirectional lstm": (nn.BiLSTM(E, H, rng), normal(7, E), first),
        "attention": (
            _TwoReads(AdditiveAttention(2 * H, H, A, rng)),
            *(encoded[1], normal(3, H), normal(2, H), second),
        ),
        "encoder": (Encoder(V, tied, rng), ids, first, drop),
        "bridge": (Bridge(2, H, rng), [normal(3, 2 * H), normal(3, 2 * H)]),
        "decoder": (
            Decoder(2, E, H, A, rng),
            *(normal(6, E), normal(3, H), encoded, target, [first, second]),
        ),
        "read-out": (ReadOut(4, E, V, rng), normal(5, 4), drop),
        "lstm model, 1 source": (RNN([V], V, tied, rng), _SOURCES[:1], _TARGETS, drop, 0.1),
        "lstm model, 2 sources": (RNN([V] * 2, V, untied, rng), _SOURCES[:2], _TARGETS, drop, 0.1),
        "lstm model, 3 sources": (RNN([V] * 3, V, tied, rng), _SOURCES, _TARGETS, drop, 0.1),
    }
    table |= _transformer_cases(normal, rng, first, second, drop)
    for function, *_ in table.values():
        if isinstance(function, nn.Layer):
            for parameter in function.parameters().values():
                # Random biases too: zeros would hide errors, and put maxout on its kink.
                parameter.value = normal(*parameter.value.shape) * 0.6
    return table
