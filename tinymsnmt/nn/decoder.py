"""The attentional LSTM decoder, with one attention for each source."""

from collections.abc import Sequence

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.backend.tiles import multiplier
from tinymsnmt.nn.attention import AdditiveAttention
from tinymsnmt.nn.lstm import gate_inputs, lstm_cell
from tinymsnmt.nn.packing import Packing
from tinymsnmt.nn.parameters import Backward, Layer, Rng, uniform


class Decoder(Layer):
    """context_t = [attention(s_{t-1}) of each source], of width C
    s_t, c_t = lstm_cell(input(y_t) + [context_t; s_{t-1}] U, c_{t-1})
    """

    def __init__(self, sources: int, inputs: int, hidden: int, attention: int, rng: Rng) -> None:
        self.attentions = [
            AdditiveAttention(2 * hidden, hidden, attention, rng) for _ in range(sources)
        ]
        self.input = gate_inputs(inputs, hidden, rng)
        self.U = uniform(rng, sources * 2 * hidden + hidden, 4 * hidden)

    def __call__(
        self,
        y: Array,  # (N, E) the embedding of each previous word
        s: Array,  # (B, H) the first state
        encoded: Sequence[Array],  # the states of each encoder
        packing: Packing,
        source_packings: Sequence[Packing],
    ) -> tuple[Array, Backward]:
        """Returns [y_t; context_t; s_t], (N, E + C + H)."""
        if not packing._is_longest_first:  # a step's n rows must be the sources' first n too
            raise ValueError("sort the batch by the length of its targets, the longest first")
        xp, (N, E), (B, H) = namespace(y), y.shape, s.shape
        C = len(self.U.value) - H
        sources = zip(self.attentions, encoded, source_packings, strict=True)
        reads, backward_attentions = zip(*(layer(h, p) for layer, h, p in sources), strict=True)
        z, backward_input = self.input(y)  # (N, 4 H)
        times_U = multiplier(self.U.value)
        x = xp.empty((N, C + H), z.dtype)  # [context_t; s_{t-1}] of every token
        states, c = xp.empty((N, H), z.dtype), xp.zeros_like(s)
        backward_steps = []
        for step in packing.steps:
            n = step.stop - step.start  # sentences still running
            contexts, backward_reads = zip(*(read(s[:n]) for read in reads), strict=True)
            xp.concatenate([*contexts, s[:n]], axis=1, out=x[step])
            z[step] += times_U(x[step])
            (s, c), backward_cell = lstm_cell(z[step], c[:n])
            states[step] = s
            backward_steps.append((backward_reads, backward_cell))

        def backward(dfeatures: Array) -> tuple[Array, Array, list[Array]]:
            dy, dcontexts, dstates = xp.split(dfeatures, [E, E + C], axis=1)
            times_UT = multiplier(self.U.value.T)
            dz = z  # z is no longer needed: reuse its memory
            ds, dc = xp.zeros((2, B, H), z.dtype)  # from the step after; zero at a sentence's end
            for step in reversed(packing.steps):
                n = step.stop - step.start
                backward_reads, backward_cell = backward_steps.pop()
                dz[step], dc[:n] = backward_cell(dstates[step] + ds[:n], dc[:n])
                dx = times_UT(dz[step])
                dcontext = dcontexts[step] + dx[:, :C]  # it fed the read-out, and the cell
                ds[:n] = dx[:, C:]  # s_{t-1} fed the cell, and every attention
                for k, backward_read in enumerate(backward_reads):
                    ds[:n] += backward_read(dcontext[:, 2 * H * k : 2 * H * (k + 1)])
            self.U.grad += x.T @ dz
            return dy + backward_input(dz), ds, [finish() for finish in backward_attentions]

        return xp.concatenate([y, x[:, :C], states], axis=1), backward
