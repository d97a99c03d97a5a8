"""The Transformer of the second paper, with the norm before each sublayer, as in OpenNMT."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.models.decodable import BOS, Sources, Targets, side_by_side, silence_empty
from tinymsnmt.nn import Dropout, Embedding, Layer, Linear, Packing, cross_entropy
from tinymsnmt.nn.loss import log_softmax
from tinymsnmt.nn.multihead import (
    CrossAttention,
    SelfAttention,
    dot_attend,
    future_mask,
    padding_mask,
)
from tinymsnmt.nn.packing import pack_batch
from tinymsnmt.nn.parameters import Backward, Rng
from tinymsnmt.nn.residual import FeedForward, LayerNorm, Residual

Encoded = tuple[Array, Packing, Array]  # an encoder's output (N, E), its packing and its mask


class Sizes(NamedTuple):
    embedding_size: int  # the width of every layer
    feedforward_size: int
    layers: int  # in each encoder, and in the decoder
    heads: int


class State(NamedTuple):
    memories: list[list[Array]]  # [layer][encoder] keys and values (B, S, 2 E), for each sentence
    masks: list[Array]  # [encoder]
    sentence: Array  # (rows,) on the host
    caches: list[Array]  # [layer] keys and values of the pieces so far, (rows, T, 2 E)
    attention: list[Array]  # [encoder] (rows, S): the last layer's, averaged over its heads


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
        self, x: Array, packing: Packing, mask: Array, encoded: Sequence[Encoded], drop: Dropout
    ) -> tuple[Array, Backward]:
        x, backward_own = self.own(x, drop, packing, mask)
        backward_crosses = []
        for cross, source in zip(self.crosses, encoded, strict=True):
            x, backward_cross = cross(x, drop, packing, *source)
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
        self, ids: Array, packing: Packing, encoded: Sequence[Encoded], drop: Dropout
    ) -> tuple[Array, Backward]:
        x, backward_embedding = self.embedding(ids)
        x, backward_drop = drop(x + sinusoids(packing.positions, x))
        mask = future_mask(x, packing) if encoded else padding_mask(x, packing)
        backward_blocks = []
        for block in self.blocks:
            x, backward_block = block(x, packing, mask, encoded, drop)
            backward_blocks.append(backward_block)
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
        self.encoder_count, self._knows_empty = len(source_vocab_sizes), knows_empty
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
        encoded, backward_encoders = [], []
        for encoder, (ids, packing) in zip(self.encoders, packed, strict=True):
            x, backward_encoder = encoder(ids, packing, [], drop)
            encoded.append((x, packing, padding_mask(x, packing)))
            backward_encoders.append(backward_encoder)
        return encoded, backward_encoders

    @property
    def xp(self) -> Any:
        return namespace(self.output.W.value)

    def start(self, sources: Sources) -> State:
        encoded, _ = self._encode(pack_batch(sources, self.xp), Dropout())
        memories = [
            [
                packing.pad(cross.inner.pair(x)[0])
                for cross, (x, packing, _) in zip(block.crosses, encoded, strict=True)
            ]
            for block in self.decoder.blocks
        ]
        if not self._knows_empty:
            for memory in memories:
                for pairs, side in zip(memory, sources, strict=True):
                    silence_empty(pairs, side)
        caches = [memory[0][:, :0] for memory in memories]  # empty, of the right shape
        return State(
            memories, [mask for *_, mask in encoded], np.arange(len(caches[0])), caches, []
        )

    def step(self, state: State, previous: Array) -> tuple[Array, State]:
        """Stack and Block for one position, whose past is in the caches."""
        xp, caches = self.xp, []
        x, _ = self.decoder.embedding(xp.asarray(previous))  # (rows, E)
        x += sinusoids(xp.full(1, state.caches[0].shape[1]), x)
        cells, (B, K) = side_by_side(state.sentence, xp)
        for block, memory, cache in zip(
            self.decoder.blocks, state.memories, state.caches, strict=True
        ):
            own, (normed, _) = block.own.inner.attention, block.own.norm(x)
            caches.append(xp.concatenate([cache, own.pair(normed)[0][:, None]], axis=1))
            (context, _), _ = dot_attend(own.query(normed)[0][:, None], caches[-1], 0.0, own.heads)
            x += own.output(context[:, 0])[0]
            attention = []
            for cross, pairs, mask in zip(block.crosses, memory, state.masks, strict=True):
                queries = xp.zeros((B, K, x.shape[1]), x.dtype)  # a sentence's share its memory
                queries[cells], _ = cross.inner.query(cross.norm(x)[0])
                (context, a), _ = dot_attend(queries, pairs, mask, cross.inner.heads)
                x += cross.inner.output(context[cells])[0]
                attention.append(a.sum(axis=1)[cells] / cross.inner.heads)
            x, _ = block.feed(x, Dropout())
        logits, _ = self.output(self.decoder.norm(x)[0])
        return log_softmax(logits), state._replace(caches=caches, attention=attention)

    def reorder(self, state: State, rows: Array) -> State:
        memories, masks = state.memories, state.masks
        running, sentence = np.unique(state.sentence[rows], return_inverse=True)
        if len(running) < len(masks[0]):  # forget the sentences that have no row left
            running = self.xp.asarray(running)
            memories = [[pairs[running] for pairs in memory] for memory in memories]
            masks = [mask[running] for mask in masks]
        rows = self.xp.asarray(rows)
        return State(memories, masks, sentence, [cache[rows] for cache in state.caches], [])
