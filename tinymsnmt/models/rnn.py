"""The recurrent model of the first paper: bidirectional encoders and an attentional decoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.models.decodable import BOS, Sources, side_by_side, silence_empty
from tinymsnmt.nn import BiLSTM, Dropout, Embedding, Layer, Linear, Packing, cross_entropy, maxout
from tinymsnmt.nn.attention import Memory
from tinymsnmt.nn.decoder import Decoder
from tinymsnmt.nn.loss import log_softmax
from tinymsnmt.nn.lstm import lstm_cell
from tinymsnmt.nn.packing import Ids, pack_batch
from tinymsnmt.nn.parameters import Backward, Rng


class Sizes(NamedTuple):
    embedding_size: int
    hidden_size: int  # of the decoder, and of each direction of an encoder
    attention_size: int
    maxout_size: int  # if it equals embedding_size, the output is tied to the target embedding


class State(NamedTuple):
    """Hypotheses that differ only in their last piece share a parent, which is stored once."""

    memories: list[Memory]  # for each encoder; an entry for each sentence
    sentence: Array  # (parents,) on the host: the entry that each parent reads
    s: Array  # (parents, H)
    c: Array  # (parents, H)
    parent: Array  # (rows,) on the host
    attention: list[Array]  # for each encoder, (rows, S)


class Encoder(Layer):
    """Packed pieces (N,) -> states (N, 2 H) and final states (B, 2 H)."""

    def __init__(self, vocab_size: int, sizes: Sizes, rng: Rng) -> None:
        self.embedding = Embedding(vocab_size, sizes.embedding_size, rng)
        self.lstm = BiLSTM(sizes.embedding_size, sizes.hidden_size, rng)

    def __call__(
        self, ids: Array, packing: Packing, drop: Dropout
    ) -> tuple[tuple[Array, Array], Backward]:
        x, backward_embedding = self.embedding(ids)
        x, backward_drop = drop(x)
        (states, final), backward_lstm = self.lstm(x, packing)

        def backward(dstates: Array, dfinal: Array) -> None:
            backward_embedding(backward_drop(backward_lstm(dstates, dfinal)))

        return (states, final), backward


class Bridge(Layer):
    """The decoder's first state, by Zoph and Knight's basic combiner: tanh(W [finals] + b)."""

    def __init__(self, encoders: int, hidden: int, rng: Rng) -> None:
        self.linear = Linear(encoders * 2 * hidden, hidden, rng)

    def __call__(self, finals: Sequence[Array]) -> tuple[Array, Backward]:
        xp = namespace(finals[0])
        z, backward_linear = self.linear(xp.concatenate(finals, axis=1))
        s = xp.tanh(z)  # (B, H)

        def backward(ds: Array) -> list[Array]:
            return xp.split(backward_linear(ds * (1 - s * s)), len(finals), axis=1)

        return s, backward


class ReadOut(Layer):
    """logits = output(maxout(hidden([y; context; s]))), (N, V)."""

    def __init__(self, inputs: int, size: int, vocab_size: int, rng: Rng) -> None:
        self.hidden = Linear(inputs, 2 * size, rng)
        self.output = Linear(size, vocab_size, rng)

    def __call__(self, features: Array, drop: Dropout) -> tuple[Array, Backward]:
        x, backward_drop = drop(features)
        x, backward_hidden = self.hidden(x)
        x, backward_maxout = maxout(x)
        logits, backward_output = self.output(x)

        def backward(dlogits: Array) -> Array:
            return backward_drop(backward_hidden(backward_maxout(backward_output(dlogits))))

        return logits, backward


class RNN(Layer):
    """An encoder for each source vocabulary. With one, it is the baseline and concat model.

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
        (E, H, A, R), n = sizes, len(source_vocab_sizes)
        self.encoder_count, self._knows_empty = n, knows_empty
        self.encoders = [Encoder(size, sizes, rng) for size in source_vocab_sizes]
        self.bridge = Bridge(n, H, rng)
        self.embedding = Embedding(vocab_size, E, rng)
        self.decoder = Decoder(n, E, H, A, rng)
        self.readout = ReadOut(E + n * 2 * H + H, R, vocab_size, rng)
        if R == E:
            self.readout.output.W = self.embedding.table

    def __call__(
        self, sources: Sources, targets: Sequence[Ids], drop: Dropout, smoothing: float = 0.0
    ) -> tuple[Array, Backward]:
        """The loss, summed over the target tokens. The decoder is fed the true previous piece."""
        order = sorted(range(len(targets)), key=lambda i: -len(targets[i]))  # as the decoder needs
        previous = [[BOS, *target[:-1]] for target in targets]
        sides = [[side[i] for i in order] for side in (*sources, previous, targets)]
        *packed, (previous_ids, packing), (target_ids, _) = pack_batch(sides, self.xp)
        source_packings = [source_packing for _, source_packing in packed]

        (s, encoded), backward_encode = self._encode(packed, drop)
        y, backward_embedding = self.embedding(previous_ids)
        y, backward_drop = drop(y)
        features, backward_decoder = self.decoder(y, s, encoded, packing, source_packings)
        logits, backward_readout = self.readout(features, drop)
        loss, backward_loss = cross_entropy(logits, target_ids, smoothing)

        def backward(dloss: float | Array = 1.0) -> None:
            dy, ds, dencoded = backward_decoder(backward_readout(backward_loss(dloss)))
            backward_embedding(backward_drop(dy))
            backward_encode(ds, dencoded)

        return loss, backward

    def _encode(
        self, packed: Sequence[tuple[Array, Packing]], drop: Dropout
    ) -> tuple[tuple[Array, list[Array]], Backward]:
        encoded, finals, backward_encoders = [], [], []
        for encoder, (ids, packing) in zip(self.encoders, packed, strict=True):
            (states, final), backward_encoder = encoder(ids, packing, drop)
            encoded.append(states)
            finals.append(final)
            backward_encoders.append(backward_encoder)
        s, backward_bridge = self.bridge(finals)

        def backward(ds: Array, dencoded: Sequence[Array]) -> None:
            for k, dfinal in enumerate(backward_bridge(ds)):
                backward_encoders[k](dencoded[k], dfinal)

        return (s, encoded), backward

    @property
    def xp(self) -> Any:
        return namespace(self.embedding.table.value)

    def start(self, sources: Sources) -> State:
        packed = pack_batch(sources, self.xp)
        (s, encoded), _ = self._encode(packed, Dropout())
        attentions = zip(self.decoder.attentions, encoded, packed, strict=True)
        memories = [attention.remember(h, packing)[0] for attention, h, (_, packing) in attentions]
        if not self._knows_empty:
            for memory, side in zip(memories, sources, strict=True):
                silence_empty(memory.values, side)
        rows = np.arange(len(s))
        return State(memories, rows, s, self.xp.zeros_like(s), rows, [])

    def step(self, state: State, previous: Array) -> tuple[Array, State]:
        xp, parent = self.xp, self.xp.asarray(state.parent)
        contexts, weights = self._attend(state)
        x = xp.concatenate([*contexts, state.s], axis=1)  # has not seen the previous piece yet
        y, _ = self.embedding(xp.asarray(previous))
        z, _ = self.decoder.input(y)
        z += (x @ self.decoder.U.value)[parent]
        (s, c), _ = lstm_cell(z, state.c[parent])
        features = xp.concatenate([y, *(context[parent] for context in contexts), s], axis=1)
        logits, _ = self.readout(features, Dropout())
        sentence, attention = state.sentence[state.parent], [a[parent] for a in weights]
        after = State(state.memories, sentence, s, c, np.arange(len(s)), attention)
        return log_softmax(logits), after

    def _attend(self, state: State) -> tuple[list[Array], list[Array]]:
        """Each parent's contexts and weights. Attention takes a sentence's queries side by side."""
        cells, shape = side_by_side(state.sentence, self.xp)
        queries = self.xp.zeros((*shape, state.s.shape[1]), state.s.dtype)  # (B, K, H)
        queries[cells] = state.s
        contexts, weights = [], []
        for attention, memory in zip(self.decoder.attentions, state.memories, strict=True):
            (context, a), _ = attention.look(memory, queries)
            contexts.append(context[cells])
            weights.append(a[cells])
        return contexts, weights

    def reorder(self, state: State, rows: Array) -> State:
        xp, memories = self.xp, state.memories
        parents, parent = np.unique(state.parent[rows], return_inverse=True)
        running, sentence = np.unique(state.sentence[parents], return_inverse=True)
        if len(running) < len(memories[0].keys):  # forget the sentences that have no row left
            running = xp.asarray(running)
            memories = [Memory(*(x[running] for x in memory)) for memory in memories]
        parents = xp.asarray(parents)
        return State(memories, sentence, state.s[parents], state.c[parents], parent, [])
