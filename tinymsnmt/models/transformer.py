"""The Transformer of the second paper, with the norm before each sublayer, as in OpenNMT."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.models.decodable import BOS, Sources, Targets, silence_empty
from tinymsnmt.nn import Dropout, Embedding, Layer, Linear, Packing, cross_entropy
from tinymsnmt.nn.layer_norm import LayerNorm
from tinymsnmt.nn.loss import log_softmax
from tinymsnmt.nn.multihead import (
    Cache,
    CrossAttention,
    SelfAttention,
    future_mask,
    padding_mask,
)
from tinymsnmt.nn.packing import Grid, Layout, pack_batch
from tinymsnmt.nn.parameters import Backward, Rng
from tinymsnmt.nn.residual import FeedForward, Residual

# An encoder's output (N, E), its packing and its mask. In decoding, the caches replace the output.
Encoded = tuple[Array | None, Packing, Array]


class Sizes(NamedTuple):
    embedding_size: int  # the width of every layer
    feedforward_size: int
    layers: int  # in each encoder, and in the decoder
    heads: int


class TransformerState(NamedTuple):
    encoded: list[Encoded]
    caches: list[list[Cache]]  # [layer]: its own, for each row; then each source's, by sentence
    sentence: Array  # (rows,) on the host

    @property
    def attention(self) -> list[Array]:
        """[encoder] (rows, S): the last layer's, averaged over its heads."""
        weights = [cache.weights for cache in self.caches[-1][1:]]
        grid = Grid(self.sentence, namespace(weights[0]))
        return [grid.unpad(a.sum(axis=1)) / a.shape[1] for a in weights]


def sinusoids(positions: Array, like: Array) -> Array:
    """(N, E): the sines, then the cosines, of position / 10000^(2 i / E)."""
    xp, half = namespace(like), like.shape[1] // 2
    frequencies = xp.exp(xp.arange(half, dtype=like.dtype) * (-float(np.log(10000)) / half))
    angles = positions.astype(like.dtype)[:, None] * frequencies
    return xp.concatenate([xp.sin(angles), xp.cos(angles)], axis=1)


class Block(Layer):
    """Self-attention, a cross-attention for each source in turn, and the feed-forward block."""

    def __init__(self, sources: int, sizes: Sizes, rng: Rng) -> None:
        E, F, _, heads = sizes
        self.own = Residual(SelfAttention(E, heads, rng), E)  # over its own sentence
        self.crosses = [Residual(CrossAttention(E, heads, rng), E) for _ in range(sources)]
        self.feed = Residual(FeedForward(E, F, rng), E)

    def __call__(
        self,
        x: Array,
        packing: Layout,
        mask: Array,
        encoded: Sequence[Encoded],
        drop: Dropout,
        caches: Sequence[Cache | None] = (),
    ) -> tuple[Array, Backward]:
        own_cache, *caches = caches or [None] * (1 + len(encoded))
        x, backward_own = self.own(x, drop, packing, mask, own_cache)
        backward_crosses = []
        for cross, source, cache in zip(self.crosses, encoded, caches, strict=True):
            x, backward_cross = cross(x, drop, packing, *source, cache)
            backward_crosses.append(backward_cross)
        x, backward_feed = self.feed(x, drop)

        def backward(dx: Array) -> tuple[Array, list[Array]]:
            dx, dencoded = backward_feed(dx), []
            for backward_cross in reversed(backward_crosses):
                dx, dsource = backward_cross(dx)
                dencoded.append(dsource)
            return backward_own(dx), dencoded[::-1]

        return x, backward


class Stack(Layer):
    """Packed pieces (N,) -> (N, E). With no sources it is an encoder; with some, the decoder."""

    def __init__(self, vocab_size: int, sources: int, sizes: Sizes, rng: Rng) -> None:
        self.embedding = Embedding(vocab_size, sizes.embedding_size, rng)
        self.blocks = [Block(sources, sizes, rng) for _ in range(sizes.layers)]
        self.norm = LayerNorm(sizes.embedding_size)

    def __call__(
        self, ids: Array, packing: Any, encoded: Sequence[Encoded], drop: Dropout, caches: Any = ()
    ) -> tuple[Array, Backward]:
        x, backward_embedding = self.embedding(ids)
        x, backward_drop = drop(x + sinusoids(packing.positions, x))
        mask = future_mask(x, packing) if encoded else padding_mask(x, packing)
        backward_blocks = []
        for block, own in zip_longest(self.blocks, caches):
            x, backward_block = block(x, packing, mask, encoded, drop, own)
            if not caches:  # in decoding, it would only keep the block's arrays alive
                backward_blocks.append(backward_block)
            del backward_block
        x, backward_norm = self.norm(x)

        def backward(dx: Array) -> list[Array]:
            dx, dencoded = backward_norm(dx), []
            while backward_blocks:
                dx, dsources = backward_blocks.pop()(dx)
                dencoded.append(dsources)
            backward_embedding(backward_drop(dx))
            return [sum(uses[1:], uses[0]) for uses in zip(*dencoded, strict=True)]  # over blocks

        return x, backward


class Transformer(Layer):
    """An encoder for each source vocabulary. The output is tied to the target embedding.

    `knows_empty`: training shows it empty sources, so decoding need not silence them.
    """

    def __init__(
        self,
        source_vocab_sizes: Sequence[int],
        vocab_size: int,
        sizes: Sizes,
        rng: Rng,
        knows_empty: bool = False,
    ) -> None:
        self.encoder_count, self.knows_empty = len(source_vocab_sizes), knows_empty
        self.encoders = [Stack(size, 0, sizes, rng) for size in source_vocab_sizes]
        self.decoder = Stack(vocab_size, self.encoder_count, sizes, rng)
        self.output = Linear(sizes.embedding_size, vocab_size, None)
        self.output.W = self.decoder.embedding.table

    def __call__(
        self, sources: Sources, targets: Targets, drop: Dropout, smoothing: float = 0.0
    ) -> tuple[Array, Backward]:
        """The loss, summed over the target tokens. The decoder is fed the true previous pieces."""
        previous = [[BOS, *target[:-1]] for target in targets]
        *packed, inputs, (target_ids, _) = pack_batch([*sources, previous, targets], self.xp)
        encoded, backward_encoders = self._encode(packed, drop)
        x, backward_decoder = self.decoder(*inputs, encoded, drop)
        logits, backward_output = self.output(x)
        loss, backward_loss = cross_entropy(logits, target_ids, smoothing)

        def backward(dloss: float | Array = 1.0) -> None:
            dencoded = backward_decoder(backward_output(backward_loss(dloss)))
            for backward_encoder, dsource in zip(backward_encoders, dencoded, strict=True):
                backward_encoder(dsource)

        return loss, backward

    def _encode(
        self, packed: Sequence[tuple[Array, Packing]], drop: Dropout
    ) -> tuple[list[Encoded], list[Backward]]:
        encoded, backward_encoders = list[Encoded](), []
        for encoder, (ids, packing) in zip(self.encoders, packed, strict=True):
            x, backward_encoder = encoder(ids, packing, [], drop)
            encoded.append((x, packing, padding_mask(x, packing)))
            backward_encoders.append(backward_encoder)
        return encoded, backward_encoders

    @property
    def xp(self) -> Any:
        return namespace(self.output.W.value)

    def start(self, sources: Sources) -> TransformerState:
        encoded, _ = self._encode(pack_batch(sources, self.xp), Dropout())
        caches = []
        for block in self.decoder.blocks:
            pairs = []
            for cross, (x, packing, _), side in zip(block.crosses, encoded, sources, strict=True):
                pairs.append(packing.pad(cross.inner.pair(x)[0]))  # type: ignore[arg-type]
                if not self.knows_empty:
                    silence_empty(pairs[-1], side)
            caches.append([Cache(pairs[0][:, :0]), *map(Cache, pairs)])  # its own is still empty
        sentence = np.arange(len(sources[0]))
        return TransformerState(
            [(None, packing, mask) for _, packing, mask in encoded], caches, sentence
        )

    def step(self, state: TransformerState, previous: Array) -> tuple[Array, TransformerState]:
        caches = [[Cache(cache.pairs) for cache in layer] for layer in state.caches]
        grid = Grid(state.sentence, self.xp, position=caches[0][0].pairs.shape[1])
        x = self.decoder(self.xp.asarray(previous), grid, state.encoded, Dropout(), caches)[0]
        return log_softmax(self.output(x)[0]), state._replace(caches=caches)

    def reorder(self, state: TransformerState, rows: Array) -> TransformerState:
        running, sentence = np.unique(state.sentence[rows], return_inverse=True)
        # Forget the sentences that have no row left.
        kept = self.xp.asarray(running) if len(running) < len(state.encoded[0][2]) else ...
        rows = self.xp.asarray(rows)
        caches = [
            [Cache(own.pairs[rows]), *(Cache(cache.pairs[kept]) for cache in others)]
            for own, *others in state.caches
        ]
        return TransformerState(
            [(None, p, mask[kept]) for _, p, mask in state.encoded], caches, sentence
        )
