"""Multi-source neural machine translation, with every backward pass written by hand.

The public interface is `__all__` here, in `tinymsnmt.nn` and in `tinymsnmt.models`. All else is
private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinymsnmt import models, nn
from tinymsnmt.decoding.beam import beam_search
from tinymsnmt.messages import InputError
from tinymsnmt.multisource.ensemble import Ensemble
from tinymsnmt.nn.gradcheck import GradientReport, check_gradients
from tinymsnmt.text.toy_corpus import generate as toy_corpus

if TYPE_CHECKING:
    from tinymsnmt.decoding.translator import Hypothesis, Translator
    from tinymsnmt.pictures.attention import Attention, SourceAttention
    from tinymsnmt.study.compare import compare
    from tinymsnmt.study.figures import learning_curves
    from tinymsnmt.study.scores import score
    from tinymsnmt.text.corpus import read_corpus
    from tinymsnmt.text.subwords import Subwords
    from tinymsnmt.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Attention",
    "Ensemble",
    "GradientReport",
    "Hypothesis",
    "InputError",
    "SourceAttention",
    "Subwords",
    "Translator",
    "beam_search",
    "check_gradients",
    "compare",
    "learning_curves",
    "models",
    "nn",
    "read_corpus",
    "score",
    "toy_corpus",
    "train",
]

# These need more than NumPy, so each is imported on first use.
_HOMES = {
    "Attention": "pictures.attention",
    "SourceAttention": "pictures.attention",
    "Hypothesis": "decoding.translator",
    "Subwords": "text.subwords",
    "Translator": "decoding.translator",
    "compare": "study.compare",
    "learning_curves": "study.figures",
    "read_corpus": "text.corpus",
    "score": "study.scores",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
