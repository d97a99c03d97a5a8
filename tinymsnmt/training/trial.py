"""One small batch through a user's network, to find its mistakes before training does."""

from typing import Any

import numpy as np

from tinymsnmt.backend.arrays import to_numpy
from tinymsnmt.decoding.forced import force
from tinymsnmt.messages import InputError
from tinymsnmt.models.decodable import EOS
from tinymsnmt.networks import build_network
from tinymsnmt.nn import Dropout, Layer, Parameter
from tinymsnmt.nn.parameters import find_all, find_parameters
from tinymsnmt.settings import Settings

_LENGTHS = [[4, 1, 6], [3, 5, 2], [2, 6, 3]]  # ragged, and with no side in the order of another


def try_network(settings: Settings, kind: type, xp: Any) -> None:
    vocab_sizes = [16 + k for k in range(len(settings.encoder_languages) + 1)]
    network, rng = build_network(settings, vocab_sizes, kind), np.random.default_rng(0)
    *sources, targets = (
        [[*rng.integers(EOS + 1, size, n).tolist(), EOS] for n in _LENGTHS[k % 3]]
        for k, size in enumerate(vocab_sizes)
    )
    parameters = find_parameters(network)
    for parameter in parameters.values():  # a weight that starts at 0 could hide a fault
        noise = rng.normal(0, 0.02, parameter.value.shape)
        parameter.value = xp.asarray(np.asarray(to_numpy(parameter.value) + noise, np.float32))
        parameter.grad = xp.full(parameter.value.shape, -0.0, xp.float32)
    grads = {key: parameter.grad for key, parameter in parameters.items()}

    with np.errstate(all="ignore"):
        loss, backward = network(sources, targets, Dropout(), 0.0)
        backward(1.0)
    for key, parameter in parameters.items():
        grad = to_numpy(parameter.grad)  # adding anything to -0.0, even 0.0, changes it
        if parameter.grad is not grads[key] or (np.signbit(grad) & (grad == 0)).all():
            raise InputError(
                f"the backward pass of {_owner(network, parameter)} adds no gradient to {key}. "
                "Write `parameter.grad += ...`, or make a constant a plain array"
            )
    if wrong := [key for key, grad in grads.items() if not np.isfinite(to_numpy(grad)).all()]:
        raise InputError(
            f"{kind.__name__} gives {wrong[-1]} a gradient that is not finite. Queries and values "
            "are all zeros at the padding: look for a division by their length, or a log of 0"
        )
    alone = [force(network, [[side[i]] for side in sources], [y])[0] for i, y in enumerate(targets)]
    for walks in (force(network, sources, targets), alone):
        stepwise = sum(walk.log_probability for walk in walks)
        if not abs(stepwise + float(loss)) <= (1e-5 if xp is np else 1e-3) * abs(stepwise):  # TF32
            raise InputError(
                f"{kind.__name__} would not translate as it trains: on one batch its loss is "
                f"{float(loss):.4f}, but step by step its log-probability is {stepwise:.4f}. A "
                "layer may not mix positions or sentences, ignore the mask, or draw at random"
            )


def _owner(network: Any, parameter: Parameter) -> str:
    """The innermost of the user's classes that holds it."""
    for layer in find_all(vars(network), _is_users).values():
        if parameter in find_parameters(layer).values():
            return _owner(layer, parameter)
    return type(network).__name__


def _is_users(thing: object) -> bool:
    return isinstance(thing, Layer) and not type(thing).__module__.startswith("tinymsnmt.")
