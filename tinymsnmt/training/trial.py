"""One small batch through a user's network, to find its mistakes before training does."""

from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.decoding.forced import force
from tinymsnmt.messages import InputError, one_line
from tinymsnmt.models import RNN
from tinymsnmt.models.decodable import EOS, Sources
from tinymsnmt.networks import build_network
from tinymsnmt.nn import Dropout, Layer, Parameter
from tinymsnmt.nn.parameters import find_all, find_parameters
from tinymsnmt.settings import Settings

_LENGTHS = [[4, 1, 6], [3, 5, 2], [2, 6, 3]]  # ragged, and with no side in the order of another
_SLOTS = ["Attention", "Encoder", "Combiner"]
_SLOT_NAMES = "Attention, Encoder and Combiner"
_PARTS = ["attention", "encoder", "combiner", "decoder", "bridge", "embedding", "readout", "jumps"]


def try_network(settings: Settings, kind: type, xp: Any) -> None:
    try:
        _try_on(settings, kind, xp)
    except Exception as error:
        if xp is np or isinstance(error, InputError | MemoryError):
            raise
        _try_on(settings, kind, np)  # if this fails too, the GPU is not the cause
        raise InputError(
            f"{kind.__name__} runs on the CPU, but not on the GPU ({one_line(error)}). "
            'A layer that calls NumPy needs device="cpu", or --device cpu'
        ) from error


def _try_on(settings: Settings, kind: type, xp: Any) -> None:
    vocab_sizes = [16 + k for k in range(len(settings.encoder_languages) + 1)]
    attentions: list[tuple[Any, int, int]] = []
    network = build_network(settings, vocab_sizes, _noting_attentions(kind, attentions))
    _refuse_false_slots(kind, network)
    rng = np.random.default_rng(0)
    *sources, targets = (
        [[*rng.integers(EOS + 1, size, n).tolist(), EOS] for n in _LENGTHS[k % 3]]
        for k, size in enumerate(vocab_sizes)
    )
    parameters = find_parameters(network)
    for parameter in parameters.values():  # a weight that starts at 0 could hide a fault
        noise = rng.normal(0, 0.02, parameter.value.shape)
        parameter.value = xp.asarray(np.asarray(to_numpy(parameter.value) + noise, np.float32))
        parameter.grad = xp.full(parameter.value.shape, -0.0, xp.float32)
    _check_backward(network, sources, targets)
    _check_steps(network, sources, targets, xp)
    for attention, value_size, query_size in attentions:
        queries, values = rng.normal(size=(2, 3, query_size)), rng.normal(size=(2, 4, value_size))
        _check_queries(attention, *(xp.asarray(x.astype(np.float32)) for x in (queries, values)))


def _noting_attentions(kind: Any, built: list[tuple[Any, int, int]]) -> type:
    """`kind`, which also lists each attention of the user's that it builds, with its sizes."""
    if not issubclass(kind, RNN) or kind.Attention is RNN.Attention:
        return kind

    def build(value_size: int, query_size: int, *others: Any) -> Any:
        built.append((kind.Attention(value_size, query_size, *others), value_size, query_size))
        return built[-1][0]

    return type(kind.__name__, (kind,), {"Attention": staticmethod(build)})


def _refuse_false_slots(kind: Any, network: Any) -> None:
    """An attribute that nothing reads would train the stock model under the user's name."""
    own = [each for each in kind.__mro__[:-1] if not each.__module__.startswith("tinymsnmt.")]
    slots = _SLOTS if issubclass(kind, RNN) else []
    attributes = {k: x for each in own for k, x in vars(each).items() if k not in slots}
    attributes |= {k: x for k, x in vars(network).items() if isinstance(x, type)}
    has_constructor = any("__init__" in vars(each) for each in own)  # which may have other slots
    for name, value in attributes.items():
        made = value.func if isinstance(value, partial) else value
        is_layer = isinstance(made, Layer) or (isinstance(made, type) and issubclass(made, Layer))
        is_method = getattr(made, "__name__", None) == name and not isinstance(made, type)
        like = get_close_matches(name.lower(), _PARTS, 1, 0.8)
        if like and callable(made) and not (is_method or has_constructor):
            is_unused = True
        else:
            is_unused = is_layer and not _holds(network, made)
        if is_unused:
            meant = [f" Write {slot} = ..." for slot in slots if [slot.lower()] == like]
            raise InputError(
                f"{kind.__name__}.{name} is not a slot, so the model would train without it. "
                f"The slots are {_SLOT_NAMES}, in the body of a subclass of RNN.{''.join(meant)}"
            )


def _holds(network: Any, layer: Any) -> bool:
    """Whether this layer, or one of this class, is a part of the network."""
    return bool(find_all(vars(network), lambda x: x is layer or layer in type(x).__mro__))


def _check_backward(network: Any, sources: Sources, targets: list[list[int]]) -> None:
    parameters = find_parameters(network)
    buffers = {key: parameter.grad for key, parameter in parameters.items()}
    with np.errstate(all="ignore"):
        network(sources, targets, Dropout(), 0.0)[1](1.0)
    grads = {key: to_numpy(buffer).copy() for key, buffer in buffers.items()}
    for key, parameter in parameters.items():
        # Adding anything to -0.0, even 0.0, changes it.
        is_untouched = (np.signbit(grads[key]) & (grads[key] == 0)).all()
        buffers[key].fill(1)  # training reads this memory, so `grad` must still lie in it
        if is_untouched or (to_numpy(parameter.grad) != 1).any():
            raise InputError(
                f"the backward pass of {_owner(network, parameter)} adds no gradient to {key}. "
                "Write `parameter.grad += ...`, or make a constant a plain array"
            )
    if wrong := [key for key, grad in grads.items() if not np.isfinite(grad).all()]:
        raise InputError(
            f"{type(network).__name__} gives {wrong[-1]} a gradient that is not finite. Queries "
            "and values are all zeros at the padding: look for a division by their length, or a "
            "log of 0"
        )


def _check_steps(network: Any, sources: Sources, targets: list[list[int]], xp: Any) -> None:
    name, loss = type(network).__name__, float(network(sources, targets, Dropout(), 0.0)[0])
    alone = [force(network, [[side[i]] for side in sources], [y])[0] for i, y in enumerate(targets)]
    for walks in (force(network, sources, targets), alone):
        stepwise = sum(walk.log_probability for walk in walks)
        if not abs(stepwise + loss) <= _precision(xp) * abs(stepwise):
            raise InputError(
                f"{name} would not translate as it trains: on one batch its loss is {loss:.4f}, "
                f"but step by step its log-probability is {stepwise:.4f}. A layer in the slots "
                f"{_SLOT_NAMES} may not mix positions or sentences, ignore the mask, or draw at "
                "random"
            )


def _check_queries(attention: Any, queries: Array, values: Array) -> None:
    """The steps do not show this with `bahdanau`, which trains on one query at a time too."""
    xp = namespace(values)
    mask = xp.ones(values.shape[:2], bool)
    together = to_numpy(attention(queries, values, mask)[0])
    apart = [attention(queries[:, t : t + 1], values, mask)[0] for t in range(queries.shape[1])]
    if abs(together - to_numpy(xp.concatenate(apart, axis=1))).max() > _precision(xp):
        raise InputError(
            f"{type(attention).__name__} mixes target positions: its weights for one query depend "
            "on the other queries. The bahdanau decoder trains on one query at a time, so what "
            "mixes them gets no gradient, and in a search they are rival hypotheses. None of the "
            f"slots {_SLOT_NAMES} carries anything from step to step. For coverage, write a whole "
            "model, or change scripts/minimal.py"
        )


def _precision(xp: Any) -> float:
    return 1e-5 if xp is np else 1e-3  # a GPU may multiply in TF32


def _owner(network: Any, parameter: Parameter) -> str:
    """The innermost of the user's classes that holds it."""
    for layer in find_all(vars(network), _is_users).values():
        if parameter in find_parameters(layer).values():
            return _owner(layer, parameter)
    return type(network).__name__


def _is_users(thing: object) -> bool:
    return isinstance(thing, Layer) and not type(thing).__module__.startswith("tinymsnmt.")
