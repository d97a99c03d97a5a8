"""Two attentional LSTM decoders. One attends after its LSTM, and the other before it.

Both map y (N, E), the embedding of each previous piece, to [y_t; context_t; s_t]. Training calls
them for all steps at once. Decoding makes the same call for one step, and carries the State on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.tiles import multiplier
from tinymsnmt.nn.attention import Memory
from tinymsnmt.nn.lstm import gate_inputs, lstm_cell, through_time
from tinymsnmt.nn.packing import Grid, Layout
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform
from tinymsnmt.nn.slots import checked, expect


@dataclass
class State:
    """Where a decoder starts. In decoding, a call leaves its new s, c and attention here.

    In training a row is a sentence, and the longest target comes first. In a search a row is a
    hypothesis. Those that differ only in their last piece have the same s, which is stored once.
    """

    memories: list[Memory]  # for each encoder
    sentence: Array  # (parents,) on the host: whose memory each s reads
    s: Array  # (parents, H)
    c: Array  # (rows, H)
    parent: Any = ...  # (rows,) on the host: each row's s. If each has its own, s[...] is all of s
    attention: list[Array] | None = None  # for each encoder, (rows, S); None in training

    @classmethod
    def first(cls, memories: list[Memory], s: Array) -> "State":
        return cls(memories, np.arange(len(s)), s, namespace(s).zeros_like(s))

    def for_rows(self, x: Array) -> Array:
        """(parents, .) -> (rows, .)"""
        return x if self.parent is ... else x[namespace(x).asarray(self.parent)]


class Decoder(Layer):
    """context = combiner([the weighted mean of each source's states, by its attention to s], s)"""

    feeds_context = False  # to the LSTM

    def __init__(
        self, attentions: Sequence[Any], combiner: Any, inputs: int, hidden: int, rng: Rng
    ) -> None:
        self.attentions, self.combiner = list(attentions), combiner
        self.input = gate_inputs(inputs, hidden, rng)
        self.U = uniform(rng, combiner.size * self.feeds_context + hidden, 4 * hidden)

    def _look(self, s: Array, layout: Layout, state: State) -> tuple[Array, Backward]:
        """s (N, H) -> context (N, C)"""
        queries, sources = layout.pad(s), zip(self.attentions, state.memories, strict=True)
        reads = [memory.read(attention, queries) for attention, memory in sources]
        contexts = namespace(s).stack([layout.unpad(own) for (own, _), _ in reads], axis=1)
        combine = checked(self.combiner, (len(s), self.combiner.size))
        context, backward_combiner = combine(contexts, s)
        if state.attention is not None:
            state.attention = [layout.unpad(weights) for (_, weights), _ in reads]
            if hasattr(self.combiner, "shares"):  # the sources compete
                shares = self.combiner.shares(contexts, s)
                problem = f"{type(self.combiner).__name__}.shares has the wrong output"
                shares = expect(shares, [contexts.shape[:2]], s.dtype, problem)
                state.attention = [a * shares[:, k, None] for k, a in enumerate(state.attention)]

        def backward(dcontext: Array) -> Array:
            dcontexts, ds = backward_combiner(dcontext)
            for k, (_, backward_read) in enumerate(reads):
                ds = ds + layout.unpad(backward_read(layout.pad(dcontexts[:, k])))
            return ds

        return context, backward


class Luong(Decoder):
    """s_t, c_t = lstm_cell(input(y_t) + s_{t-1} U, c_{t-1})      context_t = look(s_t)

    Luong, Pham and Manning 2015, without input feeding. Nothing in the time loop waits for
    attention, so that runs once, for all steps.
    """

    def __call__(self, y: Array, state: State, layout: Layout) -> tuple[Array, Backward]:
        xp, first, s = namespace(y), layout.steps[0], state.s
        z, backward_input = self.input(y)  # (N, 4 H)
        z[first] += state.for_rows(s @ self.U.value)
        (states, state.c), backward_time = through_time(z, self.U, state.c, layout.steps)
        context, backward_look = self._look(states, layout, state)
        state.s, E, C = states, y.shape[1], context.shape[1]

        def backward(dfeatures: Array) -> tuple[Array, Array]:
            dy, dcontext, dstates = xp.split(dfeatures, [E, E + C], axis=1)
            dz = backward_time(dstates + backward_look(dcontext))
            self.U.grad += s.T @ dz[first]
            return dy + backward_input(dz), dz[first] @ self.U.value.T

        return xp.concatenate([y, context, states], axis=1), backward


class Bahdanau(Decoder):
    """context_t = look(s_{t-1})
    s_t, c_t = lstm_cell(input(y_t) + [context_t; s_{t-1}] U, c_{t-1})

    Bahdanau, Cho and Bengio 2015, and the model of Dabre et al.
    """

    feeds_context = True

    def __call__(self, y: Array, state: State, layout: Layout) -> tuple[Array, Backward]:
        xp, (N, E), (B, H), C = namespace(y), y.shape, state.s.shape, self.combiner.size
        z, backward_input = self.input(y)  # (N, 4 H)
        times_U = multiplier(self.U.value, len(layout.steps))
        xs, states = xp.empty((N, C + H), z.dtype), xp.empty((N, H), z.dtype)
        s, c, backward_steps = state.s, state.c, []
        for step in layout.steps:
            n = step.stop - step.start  # sentences still running
            context, backward_look = self._look(s[:n], Grid(state.sentence[:n], xp), state)
            x = xp.concatenate([context, s[:n]], axis=1)
            z[step] += state.for_rows(times_U(x))
            (s, c), backward_cell = lstm_cell(z[step], c[:n])
            xs[step], states[step] = state.for_rows(x), s
            backward_steps.append((backward_look, backward_cell))
        state.s, state.c = s, c
        state.attention = state.attention and [state.for_rows(a) for a in state.attention]

        def backward(dfeatures: Array) -> tuple[Array, Array]:
            dy, dcontexts, dstates = xp.split(dfeatures, [E, E + C], axis=1)
            times_UT = multiplier(self.U.value.T, len(layout.steps))
            dz = z  # z is no longer needed: reuse its memory
            ds, dc = xp.zeros((2, B, H), z.dtype)  # from the step after; zero at a sentence's end
            for step in reversed(layout.steps):
                n = step.stop - step.start
                backward_look, backward_cell = backward_steps.pop()
                dz[step], dc[:n] = backward_cell(dstates[step] + ds[:n], dc[:n])
                dx = times_UT(dz[step])
                dcontext = dcontexts[step] + dx[:, :C]  # it fed the read-out, and the cell
                ds[:n] = dx[:, C:] + backward_look(dcontext)  # s fed the cell, and the attention
            self.U.grad += xs.T @ dz
            return dy + backward_input(dz), ds

        return xp.concatenate([y, xs[:, :C], states], axis=1), backward


DECODERS = {"luong": Luong, "bahdanau": Bahdanau}
