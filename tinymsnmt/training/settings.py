"""Every setting of a training run, and the checks on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models import SIZES
from tinymsnmt.multisource import METHODS
from tinymsnmt.text.languages import canonical, check_names
from tinymsnmt.training.presets import PRESETS, preset


@dataclass(frozen=True)
class Settings:
    """presets.py overrides some defaults. docs/commands.md explains each."""

    source: list[str]
    target: str
    method: str = "concat"
    arch: str = "lstm"
    preset: str = "small"

    vocab_size: int = 4000
    max_length: int = 150
    max_words: int | None = None
    # Each architecture has four of these sizes.
    embedding_size: int | None = None
    hidden_size: int | None = None
    attention_size: int | None = None
    maxout_size: int | None = None
    feedforward_size: int | None = None
    layers: int | None = None
    heads: int | None = None
    beam: int = 5

    epochs: int | None = 10
    steps: int | None = None
    batch_size: int | None = 64
    batch_tokens: int | None = None
    accumulate: int = 1
    learning_rate: float = 0.003
    warmup_steps: int = 100
    decay: str = "linear"
    decay_fraction: float = 0.5
    adam_beta1: float = 0.9
    adam_beta2: float = 0.98
    clip_norm: float = 1.0
    dropout: float = 0.2
    source_dropout: float = 0.0
    label_smoothing: float = 0.1
    average_last: int = 1
    metric: str = "bleu"
    patience: int = 5
    seed: int = 1

    validate_every: int | None = None  # None: after each epoch
    save_every: int = 1000
    log_every: int = 50


NAMES = [field.name for field in fields(Settings)]

_EITHER = [("epochs", "steps"), ("batch_size", "batch_tokens")]
_CHOICES = {"method": tuple(METHODS), "arch": tuple(SIZES), "preset": PRESETS}
_CHOICES |= {"decay": ("linear", "inverse-sqrt"), "metric": ("bleu", "accuracy")}
_FRACTIONS = {"dropout", "source_dropout", "label_smoothing", "adam_beta1", "adam_beta2"}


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
            least = 1e-12 if name == "learning_rate" else 0
            check_number(label, value, least, 1 if name in _FRACTIONS else float("inf"))
            given[name] = float(value)
        elif name not in ("source", "target"):
            least = 0 if name in ("seed", "patience", "warmup_steps") else 1
            check_number(label, value, least, whole=True)
            given[name] = int(value)
    arch, inputs = given.get("arch", "lstm"), 1 if given.get("method") == "pooled" else len(source)
    settings = Settings(**overlay(preset(arch, given.get("preset", "small"), inputs), given))
    for name in {name for sizes in SIZES.values() for name in sizes._fields} & given.keys():
        if name not in SIZES[arch]._fields:
            raise InputError(
                f"--arch {arch} has no {name}. It has {', '.join(SIZES[arch]._fields)}"
            )
    if settings.heads and (settings.embedding_size or 0) % math.lcm(2, settings.heads):
        raise InputError(f"embedding_size must be even, and a multiple of heads ({settings.heads})")
    if settings.source_dropout and settings.method == "pooled":
        raise InputError("--method pooled reads one source at a time: leave out --source-dropout")
    return settings
