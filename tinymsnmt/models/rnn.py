"""The recurrent model: bidirectional encoders, and an attentional decoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models.decodable import BOS, EOS, Sources, silence_empty
from tinymsnmt.nn import BiLSTM, Dropout, Embedding, Layer, Linear, Packing, cross_entropy, maxout
from tinymsnmt.nn.attention import AdditiveAttention
from tinymsnmt.nn.decoder import DECODERS, DecoderState, MemoryGradients, Track
from tinymsnmt.nn.jumps import LONGEST_JUMP, Jumps
from tinymsnmt.nn.layer_norm import LayerNorm
from tinymsnmt.nn.loss import log_softmax
from tinymsnmt.nn.memory import remember
from tinymsnmt.nn.packing import Grid, Ids, Layout, pack_batch
from tinymsnmt.nn.parameters import Backward, Rng, identity
from tinymsnmt.nn.slots import SideBySide, checked


class Sizes(NamedTuple):
    embedding_size: int
    hidden_size: int  # of the decoder
    attention_size: int
    maxout_size: int  # if it equals embedding_size, the output is tied to the target embedding
    encoder_size: int | None = None  # of each direction; None is hidden_size
    decoder: str = "luong"  # or "bahdanau"


class Source(Layer):
    """Packed pieces (N,) -> states h (N, D) and final states (B, 2 hidden).

    h = lstm(x), for embeddings x. If it is `lexical`, h = [layer_norm(lstm(x)); x].
    """

    def __init__(self, embedding: Embedding, lstm: Any, hidden: int, lexical: bool) -> None:
        self.embedding, self.lstm = embedding, lstm
        self.norm = LayerNorm(2 * hidden) if lexical else identity
        self._width, self._lexical = 2 * hidden, lexical

    def __call__(
        self, ids: Array, packing: Packing, drop: Dropout
    ) -> tuple[tuple[Array, Array], Backward]:
        x, backward_embedding = self.embedding(ids)
        x, backward_drop = drop(x)
        lstm = checked(self.lstm, (len(x), self._width), (len(packing.last), self._width))
        (states, final), backward_lstm = lstm(x, packing)
        states, backward_norm = self.norm(states)
        h = namespace(x).concatenate([states, x], axis=1) if self._lexical else states

        def backward(dh: Array, dfinal: Array) -> None:
            dx = backward_lstm(backward_norm(dh[:, : self._width]), dfinal)
            backward_embedding(backward_drop(dx + dh[:, self._width :] if self._lexical else dx))

        return (h, final), backward


class Bridge(Layer):
    """The decoder's first state, by Zoph and Knight's basic combiner: tanh(W [finals] + b)."""

    def __init__(self, inputs: int, hidden: int, rng: Rng) -> None:
        self.linear = Linear(inputs, hidden, rng)

    def __call__(self, finals: Sequence[Array]) -> tuple[Array, Backward]:
        xp = namespace(finals[0])
        z, backward_linear = self.linear(xp.concatenate(finals, axis=1))
        s = xp.tanh(z)  # (B, H)

        def backward(ds: Array) -> list[Array]:
            return xp.split(backward_linear(ds * (1 - s * s)), len(finals), axis=1)

        return s, backward


class ReadOut(Layer):
    """logits = output(maxout(hidden(f))), (N, V), for features f = [y; context; s].

    The lexical read-out (after Nguyen and Chiang 2018) has `shortcuts`, the columns of f that hold
    source embeddings: logits = output(layer_norm(maxout(hidden(f)) + each of those)).
    """

    def __init__(
        self, inputs: int, size: int, vocab_size: int, rng: Rng, shortcuts: list[slice] | None
    ) -> None:
        self.hidden = Linear(inputs, 2 * size, rng)
        self.output = Linear(size, vocab_size, rng)
        self.norm = identity if shortcuts is None else LayerNorm(size)
        self._shortcuts = shortcuts or []

    def __call__(self, features: Array, drop: Dropout) -> tuple[Array, Backward]:
        f, backward_drop = drop(features)
        x, backward_hidden = self.hidden(f)
        x, backward_maxout = maxout(x)
        for columns in self._shortcuts:
            x[:, : columns.stop - columns.start] += f[:, columns]
        x, backward_norm = self.norm(x)
        logits, backward_output = self.output(x)

        def backward(dlogits: Array) -> Array:
            dx = backward_norm(backward_output(dlogits))
            df = backward_hidden(backward_maxout(dx))
            for columns in self._shortcuts:
                df[:, columns] += dx[:, : columns.stop - columns.start]
            return backward_drop(df)

        return logits, backward


class RNN(Layer):
    """An encoder for each source vocabulary. With one, it is the baseline and concat model.

    A subclass may put a layer of its own in any of the three slots; docs/own-layers.md has their
    signatures. `knows_empty`: training shows it empty sources, so decoding need not silence them.
    """

    Attention: Any = AdditiveAttention
    Encoder: Any = BiLSTM
    Combiner: Any = SideBySide

    def __init__(
        self,
        source_vocab_sizes: Sequence[int],
        vocab_size: int,
        sizes: Sizes,
        rng: Rng,
        knows_empty: bool = False,
    ) -> None:
        (E, H, A, R, G, decoder), n, slots = Sizes(*sizes), len(source_vocab_sizes), type(self)
        if decoder not in DECODERS:
            raise InputError(f"decoder must be {' or '.join(DECODERS)}, not {decoder!r}")
        lexical = decoder == "luong"
        G = G or H
        D = 2 * G + E * lexical  # of an encoder's state
        self.encoder_count, self.knows_empty = n, knows_empty
        self.encoders = [
            Source(Embedding(size, E, rng), slots.Encoder(E, G, rng), G, lexical)
            for size in source_vocab_sizes
        ]
        self.bridge = Bridge(n * 2 * G, H, rng)
        self.embedding = Embedding(vocab_size, E, rng)
        self._table = self.embedding.table
        attentions = [slots.Attention(D, H, A, rng) for _ in range(n)]
        combiner = slots.Combiner(n, D, H, rng)
        C: Any = getattr(combiner, "size", None)
        check_number(f"the size that {type(combiner).__name__} sets", C, 1, whole=True)
        self.decoder: Any = DECODERS[decoder](attentions, combiner, E, H, rng)
        # Each D columns of the context end in a mean of source embeddings.
        shortcuts = [slice(end, end + min(E, R)) for end in range(D, C + 1, D)]
        self.readout = ReadOut(E + C + H, R, vocab_size, rng, shortcuts if lexical else None)
        if R == E:
            self.readout.output.W = self._table
        self.set_jumps(LONGEST_JUMP if decoder == "luong" else 0)

    def set_jumps(self, longest: int) -> None:
        """Gives each attention a new Jumps layer, or with 0, none. Call it before training."""
        self.decoder.jumps = [Jumps(longest) for _ in self.encoders] if longest else []

    def __call__(
        self, sources: Sources, targets: Sequence[Ids], drop: Dropout, smoothing: float = 0.0
    ) -> tuple[Array, Backward]:
        """The loss, summed over the target tokens. The decoder is fed the true previous piece."""
        # With the longest target first, the n rows of a step are the sources' first n too.
        order = sorted(range(len(targets)), key=lambda i: -len(targets[i]))
        previous = [[BOS, *target[:-1]] for target in targets]
        sides = [[side[i] for i in order] for side in (*sources, previous, targets)]
        *packed, (previous_ids, packing), (target_ids, _) = pack_batch(sides, self.xp)

        state, backward_encode = self._encode(sides[:-2], packed, drop)
        (logits, _), backward_decode = self._decode(previous_ids, state, packing, drop)
        loss, backward_loss = cross_entropy(logits, target_ids, smoothing)

        def backward(dloss: float | Array = 1.0) -> None:
            backward_encode(*backward_decode(backward_loss(dloss)))

        return loss, backward

    def _encode(
        self, sources: Sources, packed: Sequence[tuple[Array, Packing]], drop: Dropout
    ) -> tuple[DecoderState, Backward]:
        memories, finals, tracks, backward_sources = [], [], [], []
        for k, (ids, packing) in enumerate(packed):
            (h, final), backward_encoder = self.encoders[k](ids, packing, drop)
            memory, backward_memory = remember(self.decoder.attentions[k], h, packing)
            memories.append(memory)
            finals.append(final)
            tracks.append(_first_track(sources[k], ids, packing) if self.decoder.jumps else ())
            backward_sources.append((backward_encoder, backward_memory))
        s, backward_bridge = self.bridge(finals)

        def backward(ds: Array, dmemories: MemoryGradients) -> None:
            for k, dfinal in enumerate(backward_bridge(ds)):
                backward_encoder, backward_memory = backward_sources[k]
                backward_encoder(backward_memory(*dmemories[k]), dfinal)

        return DecoderState(memories, np.arange(len(s)), s, self.xp.zeros_like(s), tracks), backward

    def _decode(
        self, previous: Array, state: DecoderState, layout: Layout, drop: Dropout
    ) -> tuple[tuple[Array, DecoderState], Backward]:
        y, backward_embedding = self.embedding(previous)
        y, backward_drop = drop(y)
        (features, state), backward_decoder = self.decoder(y, state, layout)
        logits, backward_readout = self.readout(features, drop)

        def backward(dlogits: Array) -> tuple[Array, MemoryGradients]:
            dy, ds, dmemories = backward_decoder(backward_readout(dlogits))
            backward_embedding(backward_drop(dy))
            return ds, dmemories

        return (logits, state), backward

    @property
    def xp(self) -> Any:
        return namespace(self._table.value)

    def start(self, sources: Sources) -> DecoderState:
        state, _ = self._encode(sources, pack_batch(sources, self.xp), Dropout())
        if not self.knows_empty:
            for memory, side in zip(state.memories, sources, strict=True):
                silence_empty(memory.values, side)
        return state

    def step(self, state: DecoderState, previous: Array) -> tuple[Array, DecoderState]:
        grid = Grid(state.sentence, self.xp)
        (logits, state), _ = self._decode(self.xp.asarray(previous), state, grid, Dropout())
        return log_softmax(logits), state

    def reorder(self, state: DecoderState, rows: Array) -> DecoderState:
        running, sentence = np.unique(state.sentence[rows], return_inverse=True)
        memories, rows = state.memories, self.xp.asarray(rows)
        if len(running) < len(memories[0].mask):  # forget the sentences that have no row left
            memories = [memory.of(self.xp.asarray(running)) for memory in memories]
        tracks = [tuple(x[rows] for x in track) for track in state.tracks]
        return DecoderState(memories, sentence, state.s[rows], state.c[rows], tracks)


def _first_track(sentences: Sequence[Ids], ids: Array, packing: Packing) -> Track:
    """A sentence may be several sources, concatenated. Each ends with EOS, and gets a track."""
    padded = packing.pad(ids, fill=-1)
    is_first = namespace(ids).ones(padded.shape, bool)
    is_first[:, 1:] = (padded[:, :-1] == EOS) * (padded[:, 1:] >= 0)
    return Jumps.start(is_first, 1 + max(list(own[:-1]).count(EOS) for own in sentences))
