"""Multi-source neural machine translation, with every backward pass written by hand.

The public interface is `__all__` here and in `tinymsnmt.nn`. All else is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tinymsnmt.decoding.outputs import Attention, Hypothesis, SourceAttention
    from tinymsnmt.decoding.translator import Translator
    from tinymsnmt.messages import InputError
    from tinymsnmt.nn.gradcheck import GradientReport, check_gradients
    from tinymsnmt.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Attention",
    "GradientReport",
    "Hypothesis",
    "InputError",
    "SourceAttention",
    "Translator",
    "check_gradients",
    "train",
]

_HOMES = {
    "messages": ["InputError"],
    "nn.gradcheck": ["GradientReport", "check_gradients"],
    "decoding.outputs": ["Attention", "Hypothesis", "SourceAttention"],
    "decoding.translator": ["Translator"],
    "training.run": ["train"],
}


def __getattr__(name: str) -> Any:
    """Imports a name on first use, so that each command loads only what it needs."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
