"""Private. Whole models: layers called in order, and their backward passes in reverse."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from tinymsnmt.models import rnn, transformer

__all__: list[str] = []

Network: TypeAlias = rnn.RNN | transformer.Transformer
SIZES: dict[str, Any] = {"lstm": rnn.Sizes, "transformer": transformer.Sizes}  # by --arch


def sizes_in(settings: Mapping[str, Any]) -> rnn.Sizes | transformer.Sizes:
    kind = SIZES[settings["arch"]]
    return kind(*(settings[name] for name in kind._fields))
