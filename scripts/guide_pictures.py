"""Draws the guide's three pictures from tiny models, in a few seconds. It needs the `plot` extra.

python scripts/guide_pictures.py
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tinymsnmt import Subwords, beam_search, toy_corpus
from tinymsnmt.models import BOS, EOS, RNN
from tinymsnmt.models.rnn import Sizes
from tinymsnmt.nn import LSTM, Adam, Dropout, Linear, Packing

FOLDER = Path(__file__).parent.parent / "docs/guide/pictures"
BLUE, ORANGE, GREY = "#1f5fa8", "#c8600a", "#8a8a8a"


def plain_rnn_gradients(x, dlast, rng):
    """dx (T, B, H) of h_t = tanh(input(x_t) + recurrent(h_{t-1})), if only the last h counts."""
    H = x.shape[2]
    layers, h, steps = (Linear(H, H, rng), Linear(H, H, rng)), np.zeros_like(x[0]), []
    for x_t in x:
        (z, backward_input), (w, backward_recurrent) = layers[0](x_t), layers[1](h)
        h = np.tanh(z + w)
        steps.append((h, backward_input, backward_recurrent))
    dh, dx = dlast, []
    for h, backward_input, backward_recurrent in reversed(steps):
        dz = dh * (1 - h * h)
        dx.insert(0, backward_input(dz))
        dh = backward_recurrent(dz)
    return np.array(dx)


def lstm_gradients(x, dlast, rng, forget_bias):
    (T, B, H), dstates = x.shape, np.zeros_like(x)
    lstm = LSTM(H, H, rng)
    lstm.input.b.value[H : 2 * H] = forget_bias
    _, backward = lstm(x.reshape(T * B, H), Packing([T] * B))
    dstates[-1] = dlast
    return backward(dstates.reshape(T * B, H)).reshape(x.shape)


def gradients_through_time():
    rng = np.random.default_rng(0)
    x, dlast = rng.normal(size=(41, 32, 64)), rng.normal(size=(32, 64))
    figure = Figure((6.4, 3.3), layout="constrained")
    axes = figure.subplots()
    for label, colour, style, dx in [
        ("LSTM, forget bias 3", BLUE, "--", lstm_gradients(x, dlast, rng, 3)),
        ("LSTM, forget bias 1 (ours)", BLUE, "-", lstm_gradients(x, dlast, rng, 1)),
        ("LSTM, forget bias 0", BLUE, ":", lstm_gradients(x, dlast, rng, 0)),
        ("plain tanh network", ORANGE, "-", plain_rnn_gradients(x, dlast, rng)),
    ]:
        lengths = np.linalg.norm(dx, axis=2).mean(axis=1)[::-1]
        axes.semilogy(lengths / lengths[0], style, color=colour, label=label)
    axes.set(xlabel="steps back from the loss", ylabel="relative length of dx")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def train(model, pairs, steps, rng):
    adam = Adam(model, 0.02, clip_norm=1)
    for step in range(1, steps + 1):
        sources, targets = zip(*(pairs[i] for i in rng.integers(len(pairs), size=16)), strict=True)
        _, backward = model([sources], targets, Dropout(), smoothing=0.1)
        backward(1 / sum(map(len, targets)))
        adam.rate = 0.02 * min(step / 10, 1, 2 * (1 - step / steps))
        adam.step()


def attention_and_jumps():
    """Two models learn to copy strings of four letters, for the same 100 steps."""
    figure = Figure((7.2, 3.7), layout="constrained")
    text = "abacabdbacdacb"
    pieces = [*(3 + "abcd".index(letter) for letter in text), EOS]
    for axes, longest in zip(figure.subplots(1, 2), (0, 12), strict=True):
        rng = np.random.default_rng(0)
        strings = [[*rng.integers(3, 7, rng.integers(8, 17)).tolist(), EOS] for _ in range(2000)]
        model = RNN([7], 7, Sizes(16, 24, 16, 16), rng)
        model.set_jumps(longest)
        train(model, [(string, string) for string in strings], 100, rng)
        state, weights = model.start([[pieces]]), []
        for previous in [BOS, *pieces[:-1]]:
            _, state = model.step(state, np.array([previous]))
            weights.append(state.attention[0][0])
        image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1)
        axes.set(title="with jumps" if longest else "without jumps", xlabel="source")
        axes.set_ylabel("target")
        axes.set_xticks(range(len(pieces)), [*text, "$"])
        axes.set_yticks(range(len(pieces)), [*text, "$"])
        axes.tick_params(length=0)
    figure.colorbar(image, shrink=0.7, label="weight")
    return figure


class Watched:
    """Passes a search's calls on to a model, and notes the probability of each hypothesis."""

    def __init__(self, model):
        self.model, self.logp, self.rows = model, {}, [((), None)]

    def start(self, sources):
        return self.model.start(sources)

    def step(self, state, previous):
        hypotheses = []
        for (parent, logp), piece in zip(self.rows, previous.tolist(), strict=True):
            hypotheses.append((*parent, piece))
            self.logp[hypotheses[-1]] = self.logp[parent] + logp[piece] if parent else 0.0
        logp, state = self.model.step(state, previous)
        self.rows = list(zip(hypotheses, logp.copy(), strict=True))
        return logp, state

    def reorder(self, state, rows):
        self.rows = [self.rows[row] for row in rows]
        return self.model.reorder(state, rows)


def a_beam():
    rng, rows, sentence = np.random.default_rng(0), toy_corpus(1000), "Das Kind sieht ihre Uhr."
    de, en = (Subwords.learn([row[name] for row in rows], 500) for name in ("de", "en"))
    pairs = [([*de.encode(row["de"]), EOS], [*en.encode(row["en"]), EOS]) for row in rows]
    model = RNN([len(de)], len(en), Sizes(24, 24, 16, 24), rng)
    train(model, pairs, 150, rng)
    watched = Watched(model)
    (finished,) = beam_search(watched, [[[*de.encode(sentence), EOS]]], [12], 3, length_penalty=0)
    logp = watched.logp | {(BOS, *pieces): score for score, pieces in finished}

    figure = Figure((8.4, 2.7), layout="constrained")
    axes, best, places = figure.subplots(), (BOS, *finished[0][1]), {}
    for pieces in sorted(logp, key=lambda pieces: (len(pieces), -logp[pieces])):
        places[pieces] = x, y = len(pieces), -sum(len(other) == len(pieces) for other in places)
        colour = ORANGE if pieces == best[:x] else GREY
        word = {BOS: "BOS", EOS: "EOS"}.get(pieces[-1]) or en.pieces(pieces[-1:])[0].lstrip("▁")
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
        label = f"{word}\n{np.exp(logp[pieces]):.2g}"
        axes.text(x, y, label, ha="center", va="center", bbox=box, fontsize=9)
        if x > 1:
            axes.plot([x - 1, x], [places[pieces[:-1]][1], y], color=colour)
    axes.set(title=f"{sentence}   (beam of 3)", ylim=(-2.45, 0.45))
    axes.axis("off")
    return figure


if __name__ == "__main__":
    for name, draw in [
        ("gradients-through-time", gradients_through_time),
        ("jumps", attention_and_jumps),
        ("beam", a_beam),
    ]:
        draw().savefig(FOLDER / f"{name}.png", dpi=90, metadata={"Software": None})
