"""Two attentional LSTM decoders. One attends after its LSTM, and the other before it.

Both map y (N, E), the embedding of each previous piece, to the features [y_t; context_t; s_t] and
the state after the last step. Training calls them for all steps at once, and a search for one.
Their backward passes return dy, the gradient of the first s, and each memory's (dkeys, dvalues).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.tiles import multiplier
from tinymsnmt.nn.jumps import Jumps
from tinymsnmt.nn.lstm import gate_inputs, lstm_cell, through_time
from tinymsnmt.nn.memory import Memory, read, weigh
from tinymsnmt.nn.packing import Grid, Layout
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform
from tinymsnmt.nn.slots import checked, expect

Track = tuple[Array, ...]  # the q and the sources that Jumps takes; without jumps, nothing
MemoryGradients = list[tuple[Array, Array]]  # for each encoder, dkeys and dvalues


class DecoderState(NamedTuple):
    """In training a row is a sentence, the longest target first. In a search it is a hypothesis."""

    memories: list[Memory]  # for each encoder
    sentence: Array  # (rows,) on the host: whose memory each row reads
    s: Array  # (rows, H)
    c: Array  # (rows, H)
    tracks: list[Track]  # for each encoder: where each row's attention was
    attention: Sequence[Array] = ()  # for each encoder, the weights (rows, S) of a search's step

    def first(self, n: int) -> "DecoderState":
        """The first n rows, with the memories that they read."""
        memories = [memory.of(slice(self.sentence[n - 1] + 1)) for memory in self.memories]
        tracks = [tuple(x[:n] for x in track) for track in self.tracks]
        return DecoderState(memories, self.sentence[:n], self.s[:n], self.c[:n], tracks)


class Decoder(Layer):
    """What both decoders have: an LSTM's weights, and a way to look at the sources."""

    feeds_context = False  # to the LSTM

    def __init__(
        self, attentions: Sequence[Any], combiner: Any, inputs: int, hidden: int, rng: Rng
    ) -> None:
        self.attentions, self.combiner = list(attentions), combiner
        self.input = gate_inputs(inputs, hidden, rng)
        self.U = uniform(rng, combiner.size * self.feeds_context + hidden, 4 * hidden)
        self.jumps: list[Jumps] = []  # one for each attention, or none

    def _attend(
        self, k: int, s: Array, state: DecoderState, layout: Layout
    ) -> tuple[tuple[Array, Array, Track], Backward]:
        """s (N, H) -> encoder k's context (N, D), its weights (N, S) and its new track."""
        memory, track = state.memories[k], state.tracks[k]
        weights, backward_weigh = weigh(self.attentions[k], layout.pad(s), memory)
        if track:
            (weights, q), backward_jumps = self.jumps[k](layout.by_row(weights), *track)
            weights, track = layout.by_sentence(weights), (q, track[1])
        context, backward_read = read(weights, memory)

        def backward(dcontext: Array, dq: Array) -> tuple[Array, Array, tuple[Array, Array]]:
            dweights, dvalues = backward_read(layout.pad(dcontext))
            if track:
                dweights, dq = backward_jumps(layout.by_row(dweights), dq)
                dweights = layout.by_sentence(dweights)
            dqueries, dkeys = backward_weigh(dweights)
            return layout.unpad(dqueries), dq, (dkeys, dvalues)

        return (layout.unpad(context), layout.unpad(weights), track), backward

    def _look(
        self, s: Array, state: DecoderState, layout: Layout
    ) -> tuple[tuple[Array, DecoderState], Backward]:
        """context = combiner([each encoder's context], s), (N, C)"""
        looks = [self._attend(k, s, state, layout) for k in range(len(self.attentions))]
        own, attention, tracks = map(list, zip(*(look for look, _ in looks), strict=True))
        contexts = namespace(s).stack(own, axis=1)  # (N, encoders, D)
        combine = checked(self.combiner, (len(s), self.combiner.size))
        context, backward_combiner = combine(contexts, s)
        if hasattr(self.combiner, "shares"):  # the sources compete, and pictures should show it
            problem = f"{type(self.combiner).__name__}.shares has the wrong output"
            shares = expect(
                self.combiner.shares(contexts, s), [contexts.shape[:2]], s.dtype, problem
            )
            attention = [a * shares[:, k, None] for k, a in enumerate(attention)]

        def backward(dcontext: Array, dqs: list[Array]) -> tuple[Array, list[Array], Any]:
            dcontexts, ds = backward_combiner(dcontext)
            grads = [back(dcontexts[:, k], dqs[k]) for k, (_, back) in enumerate(looks)]
            dqueries, dqs, dmemories = map(list, zip(*grads, strict=True))
            return sum(dqueries, ds), dqs, dmemories

        return (context, state._replace(tracks=tracks, attention=attention)), backward


def _zero_dqs(state: DecoderState) -> list[Array]:
    """(B, 1 + S) for each encoder. Nothing depends on where attention is at a sentence's end."""
    xp, B = namespace(state.s), len(state.s)
    return [xp.zeros((B, 1 + memory.mask.shape[1]), state.s.dtype) for memory in state.memories]


class Luong(Decoder):
    """s_t, c_t = lstm_cell(input(y_t) + s_{t-1} U, c_{t-1})      context_t = look(s_t)

    Luong, Pham and Manning 2015, without input feeding. The LSTM does not need the context, so
    attention runs after the time loop, once for all steps.
    """

    def __call__(
        self, y: Array, state: DecoderState, layout: Layout
    ) -> tuple[tuple[Array, DecoderState], Backward]:
        xp, first = namespace(y), layout.steps[0]
        z, backward_input = self.input(y)  # (N, 4 H)
        z[first] += state.s @ self.U.value
        (states, c), backward_time = through_time(z, self.U, state.c, layout.steps)
        (context, after), backward_look = self._look(states, state, layout)
        E, C = y.shape[1], context.shape[1]

        def backward(dfeatures: Array) -> tuple[Array, Array, MemoryGradients]:
            dy, dcontext, dstates = xp.split(dfeatures, [E, E + C], axis=1)
            dqueries, _, dmemories = backward_look(dcontext, _zero_dqs(state))
            dz = backward_time(dstates + dqueries)
            self.U.grad += state.s.T @ dz[first]
            return dy + backward_input(dz), dz[first] @ self.U.value.T, dmemories

        features = xp.concatenate([y, context, states], axis=1)
        return (features, after._replace(s=states[layout.steps[-1]], c=c)), backward


class Bahdanau(Decoder):
    """context_t = look(s_{t-1})
    s_t, c_t = lstm_cell(input(y_t) + [context_t; s_{t-1}] U, c_{t-1})

    Bahdanau, Cho and Bengio 2015, and the model of Dabre et al.
    """

    feeds_context = True

    def __call__(
        self, y: Array, state: DecoderState, layout: Layout
    ) -> tuple[tuple[Array, DecoderState], Backward]:
        xp, (N, E), (B, H), C = namespace(y), y.shape, state.s.shape, self.combiner.size
        z, backward_input = self.input(y)  # (N, 4 H)
        times_U = multiplier(self.U.value, len(layout.steps))
        xs, states = xp.empty((N, C + H), z.dtype), xp.empty((N, H), z.dtype)
        now, backward_steps = state, []
        for step in layout.steps:
            now = now.first(step.stop - step.start)  # the sentences still running
            (context, now), backward_look = self._look(now.s, now, Grid(now.sentence, xp))
            xs[step, :C], xs[step, C:] = context, now.s
            (s, c), backward_cell = lstm_cell(z[step] + times_U(xs[step]), now.c)
            states[step], now = s, now._replace(s=s, c=c)
            backward_steps.append((backward_look, backward_cell))

        def backward(dfeatures: Array) -> tuple[Array, Array, MemoryGradients]:
            dy, dcontexts, dstates = xp.split(dfeatures, [E, E + C], axis=1)
            times_UT, dz = multiplier(self.U.value.T, len(layout.steps)), xp.empty_like(z)
            ds, dc = xp.zeros((2, B, H), z.dtype)  # from the step after; zero at a sentence's end
            dqs = _zero_dqs(state)  # likewise
            dmemories = [(xp.zeros_like(m.keys), xp.zeros_like(m.values)) for m in state.memories]
            for step in reversed(layout.steps):
                n = step.stop - step.start
                backward_look, backward_cell = backward_steps.pop()
                dz[step], dc[:n] = backward_cell(dstates[step] + ds[:n], dc[:n])
                dx = times_UT(dz[step])
                dcontext = dcontexts[step] + dx[:, :C]  # it fed the read-out, and the cell
                dquery, dqs_before, of_step = backward_look(dcontext, [dq[:n] for dq in dqs])
                ds[:n] = dx[:, C:] + dquery  # s fed the cell, and the attention
                for k, (dkeys, dvalues) in enumerate(dmemories):  # every step read the memory
                    dqs[k][:n] = dqs_before[k]
                    dkeys[:n] += of_step[k][0]
                    dvalues[:n] += of_step[k][1]
            self.U.grad += xs.T @ dz
            return dy + backward_input(dz), ds, dmemories

        return (xp.concatenate([y, xs[:, :C], states], axis=1), now), backward


DECODERS = {"luong": Luong, "bahdanau": Bahdanau}
