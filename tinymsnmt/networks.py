"""Private. Which class a run's network is: a stock one, or a user's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tinymsnmt.messages import InputError
from tinymsnmt.models import RNN, Transformer
from tinymsnmt.multisource.hierarchical import Hierarchical
from tinymsnmt.nn.parameters import Rng
from tinymsnmt.settings import LITTLE_SOURCE_DROPOUT, Settings
from tinymsnmt.user_code import import_class

STOCK: dict[str, type] = {"lstm": RNN, "transformer": Transformer}  # by --arch


def build_network(
    settings: Settings, vocab_sizes: Sequence[int], kind: Any = None, rng: Rng = None
) -> Any:
    """`vocab_sizes` has the target's last. Without `rng`, the weights are about to be replaced."""
    if kind and not rng:  # a user's layer always gets one, and the same as in training
        rng = np.random.default_rng(settings.seed)
    kind = kind or STOCK[settings.arch]
    if settings.combiner == "hierarchical":
        if getattr(kind, "Combiner", None) is not RNN.Combiner:
            raise InputError(f"{kind.__name__} has no free Combiner slot. Leave out --combiner")
        kind = type(kind.__name__, (kind,), {"Combiner": Hierarchical})
    *sources, target = vocab_sizes
    asked_for_empty = settings.source_dropout > LITTLE_SOURCE_DROPOUT
    network = kind(sources, target, settings.sizes, rng, *[True] * asked_for_empty)
    if isinstance(network, RNN):
        network.set_jumps(settings.jumps)
    if isinstance(network, RNN | Transformer) and settings.source_dropout:
        network.knows_empty = True
    if not hasattr(network, "encoder_count"):  # an ensemble asks for it
        network.encoder_count = len(sources)
    return network


def user_classes(network: Any) -> list[type]:
    """The value of `network=` or `--network`: a class, MODULE:CLASS, or a list of those."""
    given = network if isinstance(network, list | tuple) else [network] * (network is not None)
    classes = [import_class(each) if isinstance(each, str) else each for each in given]
    for kind in classes:
        methods = ("start", "step", "reorder")
        if not (isinstance(kind, type) and all(hasattr(kind, name) for name in methods)):
            raise InputError(
                f"--network must be a model's class, such as a subclass of RNN, not {kind!r}"
            )
    return classes


def find_class(name: str | None, classes: Sequence[type], folder: Path) -> type | None:
    """The one that `folder` names. None stands for the stock network."""
    kind = next((kind for kind in classes if kind.__name__ == name), None)
    if name and not kind:
        raise InputError(
            f"{folder} was trained with the class {name}, and holds no code. "
            f"Pass network={name}, or --network MODULE:{name}"
        )
    return kind
