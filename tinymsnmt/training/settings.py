"""Every setting of a training run, the presets, and the checks on them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.multisource import METHODS
from tinymsnmt.text.languages import canonical, check_names


@dataclass(frozen=True)
class Settings:
    """The defaults are the preset `small`. docs/commands.md explains each."""

    source: list[str]
    target: str
    method: str = "concat"
    arch: str = "lstm"
    preset: str = "small"

    vocab_size: int = 4000
    max_length: int = 150
    embedding_size: int = 128
    hidden_size: int = 256
    attention_size: int = 128
    maxout_size: int = 128
    beam: int = 5

    epochs: int | None = 10
    steps: int | None = None
    batch_size: int | None = 64
    batch_tokens: int | None = None
    learning_rate: float = 0.003
    warmup_steps: int = 100
    decay_fraction: float = 0.5
    adam_beta1: float = 0.9
    adam_beta2: float = 0.98
    clip_norm: float = 1.0
    dropout: float = 0.2
    label_smoothing: float = 0.1
    average_last: int = 1
    patience: int = 5
    seed: int = 1

    validate_every: int | None = None  # None: after each epoch
    save_every: int = 1000
    log_every: int = 50


NAMES = [field.name for field in fields(Settings)]
PRESETS = ("tiny", "small", "paper")

_EITHER = [("epochs", "steps"), ("batch_size", "batch_tokens")]
_CHOICES = {"method": tuple(METHODS), "arch": ("lstm",), "preset": PRESETS}
_FRACTIONS = {"dropout", "label_smoothing", "adam_beta1", "adam_beta2"}


def _preset(name: str, sources: int) -> dict[str, Any]:
    """How a preset differs from `small`."""
    if name == "tiny":
        return {
            "vocab_size": 500,
            "embedding_size": 32,
            "hidden_size": 64,
            "attention_size": 32,
            "maxout_size": 32,
            "batch_size": 32,
            "learning_rate": 0.01,
            "warmup_steps": 50,
            "dropout": 0.1,
        }
    if name == "paper":
        return {
            "vocab_size": 8000,
            "embedding_size": 620,
            "hidden_size": 1000,
            "attention_size": 500,
            "maxout_size": 500,
            "beam": 16,
            "steps": {1: 10_000, 2: 15_000}.get(sources, 40_000),
            "batch_size": {1: 64, 2: 16}.get(sources, 8),
            # The paper prints 0.01, but its toolkit ran Adam at the default of 0.001.
            "learning_rate": 0.001,
            "adam_beta2": 0.999,
            "warmup_steps": 0,
            "decay_fraction": 0.0,
            "dropout": 0.0,
            "label_smoothing": 0.0,
            "patience": 0,
            "validate_every": 1000,
        }
    return {}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def overlay(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, and None means not given. `steps` displaces `epochs`, and so on."""
    merged: dict[str, Any] = {}
    for layer in layers:
        given = {name: value for name, value in layer.items() if value is not None}
        for pair in _EITHER:
            if all(name in given for name in pair):
                raise InputError(f"give either {flag(pair[0])} or {flag(pair[1])}, not both")
            if any(name in given for name in pair):
                merged |= dict.fromkeys(pair)
        merged |= given
    return merged


def make_settings(options: Mapping[str, Any]) -> Settings:
    """Checks the options, and fills in the rest from their preset."""
    given = {name: value for name, value in options.items() if name in NAMES and value is not None}
    source = given["source"] = check_names("--source", given.get("source"))
    check_names("--target", [given["target"]] if "target" in given else None)
    if canonical(given["target"]) in map(canonical, source):
        raise InputError(f"{given['target']} is the target, so it cannot be in --source too")
    for name, value in given.items():
        label = f"{flag(name)} ({name})" if "_" in name else flag(name)
        if name in _CHOICES:
            if value not in _CHOICES[name]:
                raise InputError(f"{label} must be {' or '.join(_CHOICES[name])}, not {value!r}")
        elif name in (*_FRACTIONS, "decay_fraction", "learning_rate", "clip_norm"):
            least = 1e-12 if name in ("learning_rate", "clip_norm") else 0
            check_number(label, value, least, 1 if name in _FRACTIONS else float("inf"))
            given[name] = float(value)
        elif name not in ("source", "target"):
            least = 0 if name in ("seed", "patience", "warmup_steps") else 1
            check_number(label, value, least, whole=True)
            given[name] = int(value)
    return Settings(**overlay(_preset(given.get("preset", "small"), len(source)), given))
