"""`gradcheck`: every layer and whole model, small and awkward."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinymsnmt import check_gradients, nn
from tinymsnmt.backend.arrays import Array
from tinymsnmt.backend.device import array_library
from tinymsnmt.models import RNN, transformer
from tinymsnmt.models.rnn import Bridge, ReadOut, Sizes, Source
from tinymsnmt.multisource.hierarchical import Hierarchical
from tinymsnmt.nn.multihead import CrossAttention, SelfAttention, future_mask, padding_mask
from tinymsnmt.nn.parameters import Backward
from tinymsnmt.nn.residual import FeedForward, Residual

# Ragged, with one-token sentences and repeated tokens, and each longest in another row.
_SOURCES = [[[3, 4, 3, 2], [2], [4, 2]], [[4, 2], [3, 3, 2], [2]], [[2], [3, 2], [4, 0, 2]]]
# As concat joins them: with an EOS (2) in the middle, and longer than a jump of 2.
_JOINED = [[3, 4, 2, 4, 3, 2], [2, 2], [4, 2, 3, 2]]
_TARGETS = [[2], [4, 4, 2], [3, 2]]


def gradcheck(device: str = "cpu") -> int:
    """A GPU is not the default, because it would make a great many tiny launches."""
    checks, failures = cases(array_library(device)), 0
    print(f"{'float64':28}{'arrays':>6}{'worst error':>13}  result  worst array")
    for name, (function, *arguments) in checks.items():
        is_model = isinstance(function, RNN | transformer.Transformer)
        report = check_gradients(along_directions(function) if is_model else function, *arguments)
        worst, error = max(report.errors.items(), key=lambda item: (item[1] != item[1], item[1]))
        result = "ok" if report.ok else "WRONG" if "WRONG" in str(report) else "UNSURE"
        print(f"{name:28}{len(report.errors):6}{error:13.1e}  {result:6}  {worst}", flush=True)
        failures += not report.ok
    return 1 if failures else 0


def along_directions(model: Any) -> Callable[..., Any]:
    """`model`, with two parameters in place of each array: how far it moves in two directions.

    The directions are random, so an error in any element of a gradient shows in their slopes. That
    takes four forward passes for an array, instead of two for each of its elements.
    """
    xp, rng, weights = model.xp, np.random.default_rng(2), model.parameters()
    starts = {name: weight.value for name, weight in weights.items()}
    directions = {name: xp.asarray(rng.normal(size=(2, x.size))) for name, x in starts.items()}

    class Moved(nn.Layer):
        def __init__(self) -> None:
            vars(self).update({name: nn.Parameter(xp.zeros(2)) for name in weights})

        def __call__(self, *arguments: Any) -> tuple[Array, Backward]:
            for name, distance in vars(self).items():
                move = distance.value @ directions[name]
                weights[name].value = starts[name] + move.reshape(starts[name].shape)
            loss, backward_model = model(*arguments)

            def backward(dloss: Array) -> None:
                for weight in weights.values():
                    weight.grad = xp.zeros_like(weight.value)
                backward_model(dloss)
                for name, distance in vars(self).items():
                    distance.grad += directions[name] @ weights[name].grad.reshape(-1)

            return loss, backward

    return Moved()


class _WithMask(nn.Layer):
    """A mask is a constant, not an input with a gradient."""

    def __init__(self, layer: Any, mask: Array) -> None:
        self.layer, self.mask = layer, mask

    def __call__(self, x: Array, *others: Any) -> tuple[Array, Backward]:
        return self.layer(x, *others, self.mask)


def cases(xp: Any, seed: int = 1) -> dict[str, tuple[Callable[..., Any], *tuple[Any, ...]]]:
    """The arguments of `check_gradients`, by name, on the device of `xp`."""
    rng = np.random.default_rng(seed)

    def normal(*shape: int) -> Array:
        return xp.asarray(rng.standard_normal(shape))

    V, E, H, A, heads = 5, 4, 2, 3, 2
    first, second = (nn.Packing([len(ids) for ids in side], xp) for side in _SOURCES[:2])
    ids, drop, x, source = first.pack(_SOURCES[0]), nn.Dropout(0.3, 1), normal(7, E), normal(6, E)
    mask, encoder = second.pad(xp.ones(6, bool)), nn.BiLSTM(E, H, rng)
    cross = _WithMask(CrossAttention(E, heads, rng), padding_mask(source, second))
    _, two_sources = nn.Jumps.start(xp.asarray(np.array([[1, 0, 0, 1, 0], [1, 1, 0, 0, 0]]) > 0), 2)
    table: dict[str, Any] = {
        "embedding": (nn.Embedding(V, E, rng), ids),
        "linear": (nn.Linear(E, H, rng), normal(2, 3, E)),
        "dropout": (drop, x),
        "maxout": (nn.maxout, x),
        "layer norm": (nn.LayerNorm(E), normal(2, 3, E)),
        "cross-entropy": (nn.cross_entropy, normal(7, V), ids, 0.1),
        "lstm cell": (nn.lstm_cell, normal(3, 4 * H), normal(3, H)),
        "lstm": (nn.LSTM(E, H, rng), x, first),
        "bidirectional lstm": (encoder, x, first),
        "attention": (RNN.Attention(E, H, A, rng), normal(3, 4, H), normal(3, 3, E), mask),
        "jumps": (nn.Jumps(2), xp.exp(normal(2, 3, 5)), xp.exp(normal(2, 6)), two_sources),
        "side by side": (RNN.Combiner(2, E, H, rng), normal(3, 2, E), normal(3, H)),
        "hierarchical": (Hierarchical(2, E, 5, rng), normal(3, 2, E), normal(3, 5)),
        "encoder": (Source(nn.Embedding(V, E, rng), encoder, H, True), ids, first, drop),
        "bridge": (Bridge(2 * E, H, rng), [normal(3, E), normal(3, E)]),
        "read-out": (ReadOut(E, 3, V, rng, [slice(1, 4)]), x, drop),
        "feed-forward": (FeedForward(E, 3, rng), x),
        "residual": (Residual(FeedForward(E, 3, rng), E), x, drop),
        "cross-attention": (cross, x, first, source, second),
        "self-attention": (
            _WithMask(SelfAttention(E, heads, rng), future_mask(x, first)),
            x,
            first,
        ),
    }
    for n in (1, 2, 3):
        maxout = 4 if n == 2 else 3  # with one and three sources, the output is tied
        for name, kind, sizes in (
            ("luong", RNN, Sizes(3, H, 2, maxout, 2 if n == 1 else 1, "luong")),
            ("bahdanau", RNN, Sizes(3, H, 2, maxout, None if n == 1 else 1, "bahdanau")),
            ("transformer", transformer.Transformer, transformer.Sizes(E, 3, 1 + (n == 1), heads)),
        ):
            model = kind([V] * n, V, sizes, rng)  # type: ignore[arg-type]
            if isinstance(model, RNN):
                model.set_jumps(0)
            table[f"{name}, {n} source{'s' * (n > 1)}"] = model, _SOURCES[:n], _TARGETS, drop, 0.1
    for decoder in ("luong", "bahdanau"):
        model = RNN([V, V], V, Sizes(3, H, 2, 3, 1, decoder), rng)
        model.set_jumps(2)
        table[f"{decoder}, jumps, 2 sources"] = model, [_JOINED, _SOURCES[1]], _TARGETS, drop, 0.1
    for function, *_ in table.values():
        if isinstance(function, nn.Layer):
            for name, parameter in function.parameters().items():
                # Random biases too: zeros would hide errors, and put maxout on its kink.
                parameter.value = normal(*parameter.value.shape) * 0.6
                if name.endswith("widen.b"):  # or all of a block's ReLUs may be off, and untested
                    parameter.value = abs(parameter.value) + 0.5
    return table
