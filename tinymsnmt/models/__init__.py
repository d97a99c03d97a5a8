"""Private. Whole models: layers called in order, and their backward passes in reverse."""

from typing import Any, TypeAlias

from tinymsnmt.models import rnn, transformer

__all__: list[str] = []

Network: TypeAlias = rnn.RNN | transformer.Transformer
SIZES: dict[str, Any] = {"lstm": rnn.Sizes, "transformer": transformer.Sizes}  # by --arch
