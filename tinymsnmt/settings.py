"""Private. Every setting of a run, with its help, range and presets. Flags and checks follow."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models import rnn, transformer
from tinymsnmt.models.decodable import MAX_BEAM
from tinymsnmt.multisource import METHODS, pooled
from tinymsnmt.nn.jumps import LONGEST_JUMP
from tinymsnmt.text.languages import canonical, check_names

SIZES: dict[str, Any] = {"lstm": rnn.Sizes, "transformer": transformer.Sizes}  # by --arch
_WIDEST = 8192
LITTLE_SOURCE_DROPOUT = 0.05  # the default: a row may lack a source, at no cost to whole rows


def _choice(default: str | None, choices: Any, help: str = "") -> Any:
    """Here and below, a setting with no help has no flag. It is a key and a keyword alone."""
    return field(default=default, metadata={"help": help, "choices": list(choices)})


def _count(default: int | None, help: str = "", least: int = 1, most: float = math.inf) -> Any:
    limits = {"least": least, "most": most, "whole": True}
    return field(default=default, metadata={"help": help, "type": int, "range": limits})


def _real(default: float, help: str = "", least: float = 0, **limit: float) -> Any:
    limits = {"least": least, **limit}
    return field(default=default, metadata={"help": help, "type": float, "range": limits})


@dataclass(frozen=True)
class Settings:
    """The presets below override some defaults. docs/commands.md has them in a table.

    What the preset leaves None, of the vocabulary size, epochs, batch, warm-up and patience,
    follows from the corpus: see training/recipe.py.
    """

    source: list[str]
    target: str
    method: str = _choice("concat", METHODS, "how to read several sources (default: concat)")
    arch: str = _choice("lstm", SIZES, "default: lstm")
    preset: str = _choice("small", ["tiny", "small", "paper"], "default: small")
    decoder: str | None = _choice(
        None, ["luong", "bahdanau"], "bahdanau is the paper's, and slower"
    )
    combiner: str = _choice("concat", ["concat", "hierarchical"], "of a multi-encoder's contexts")
    jumps: int = _count(0, "the longest jump of attention with its own weight; 0 is off", 0, 250)
    copy_tags: int = _count(0, "how many rare words of a row can be copied; 0 is off", 0, 32)

    vocab_size: int | None = _count(None, "pieces in each vocabulary, besides the tags")
    max_length: int = _count(150, "leave out rows with more pieces in any one language")
    max_words: int | None = _count(None)
    embedding_size: int | None = _count(None, "also a Transformer's width", most=_WIDEST)
    hidden_size: int | None = _count(None, "of the LSTM decoder", most=_WIDEST)
    encoder_size: int | None = _count(None, "of each direction of an LSTM encoder", most=_WIDEST)
    attention_size: int | None = _count(None, "of the LSTM's attention", most=_WIDEST)
    maxout_size: int | None = _count(None, "of the LSTM's read-out", most=_WIDEST)
    feedforward_size: int | None = _count(None, "of a Transformer", most=4 * _WIDEST)
    layers: int | None = _count(None, "in each of a Transformer's stacks", most=100)
    heads: int | None = _count(None, "of a Transformer's attention", most=_WIDEST)
    beam: int = _count(5, most=MAX_BEAM)

    epochs: int | None = _count(None, "passes over the corpus, or:")
    steps: int | None = _count(None, "batches to train on")
    batch_size: int | None = _count(None, "rows in a batch, or:")
    batch_tokens: int | None = _count(None, "target pieces in a batch")
    accumulate: int = _count(1, most=10_000)
    learning_rate: float = _real(0.003, "Adam's highest rate", least=1e-12)
    warmup_steps: int | None = _count(None, least=0)
    decay: str = _choice("linear", ["linear", "inverse-sqrt"])
    decay_fraction: float = _real(0.5, most=1)
    adam_beta1: float = _real(0.9, below=1)
    adam_beta2: float = _real(0.98, below=1)
    clip_norm: float = _real(1.0)
    weight_decay: float = _real(0.0, most=10)
    dropout: float = _real(0.2, "the chance of zeroing a number in training", below=1)
    source_dropout: float = _real(0.0, "hide sources, to learn any subset of them", below=1)
    label_smoothing: float = _real(0.1, "the probability to spread over all pieces", below=1)
    average_last: int = _count(1)
    metric: str = _choice("bleu", ["bleu", "accuracy"])
    patience: int | None = _count(None, "stop after so many validations with no gain; 0 never", 0)
    seed: int = _count(1, "for the weights, the order of the data and dropout", least=0)

    validate_every: int | None = _count(None, "steps between validations (default: an epoch)")
    save_every: int = _count(1000, "steps between checkpoints")
    log_every: int = _count(50, "steps between lines of log.jsonl")

    @property
    def sizes(self) -> Any:
        """For the model's constructor."""
        return SIZES[self.arch](*(getattr(self, name) for name in SIZES[self.arch]._fields))

    @property
    def encoder_languages(self) -> list[list[str]]:
        return METHODS[self.method].encoder_languages(self.source)

    @property
    def is_pooled(self) -> bool:
        """Whether the model reads one source at a time. See multisource/pooled.py."""
        return METHODS[self.method] is pooled

    @property
    def sources_at_once(self) -> int:
        return 1 if self.is_pooled else len(self.source)

    @property
    def reads_any_subset(self) -> bool:
        """Whether each source is meant to serve alone, and not just where a row lacks another."""
        return self.is_pooled or self.source_dropout > LITTLE_SOURCE_DROPOUT


FIELDS = {each.name: each.metadata for each in fields(Settings)}
SHAPE = [name for name in FIELDS if any(name in sizes._fields for sizes in SIZES.values())]
_EITHER = [("epochs", "steps"), ("batch_size", "batch_tokens")]

_TINY = {"epochs": 10, "batch_size": 32, "learning_rate": 0.01, "warmup_steps": 50}
_TINY |= {"patience": 5, "dropout": 0.1, "embedding_size": 32}
_PAPER = {
    "vocab_size": 8000,
    "embedding_size": 620,
    "hidden_size": 1000,
    "attention_size": 500,
    "maxout_size": 500,
    "beam": 16,
    "learning_rate": 0.001,  # the paper prints 0.01, but its toolkit ran Adam at its default
    "adam_beta2": 0.999,
    "warmup_steps": 0,
    "decay_fraction": 0.0,
    "dropout": 0.0,
    "label_smoothing": 0.0,
    "patience": 0,
    "validate_every": 1000,
}
_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "luong": {
        "tiny": _TINY | {"hidden_size": 64, "attention_size": 32, "weight_decay": 0.2},
        "small": {"embedding_size": 128, "hidden_size": 128, "attention_size": 64}
        | {"weight_decay": 0.2},
        "paper": _PAPER,
    },
    "bahdanau": {
        "tiny": _TINY | {"hidden_size": 64, "attention_size": 32, "maxout_size": 32},
        "small": {"embedding_size": 128, "hidden_size": 256, "attention_size": 128}
        | {"maxout_size": 128},
        "paper": _PAPER,
    },
    "transformer": {
        "tiny": _TINY | {"feedforward_size": 64, "layers": 2, "heads": 2},
        "small": {"embedding_size": 128, "feedforward_size": 512, "layers": 3, "heads": 4}
        | {"dropout": 0.15},
        "paper": {
            "vocab_size": 32000,
            "embedding_size": 512,
            "feedforward_size": 2048,
            "layers": 6,
            "heads": 8,
            "max_words": 80,
            "max_length": 250,
            "epochs": 100,  # patience ends it sooner
            "batch_tokens": 4096,
            "accumulate": 2,
            # Noam with factor 2: 2 / sqrt(512) min(step / 8000^1.5, 1 / sqrt(step)).
            "decay": "inverse-sqrt",
            "learning_rate": 2 / (512 * 8000) ** 0.5,
            "warmup_steps": 8000,
            "adam_beta2": 0.998,
            "clip_norm": 0.0,
            "dropout": 0.1,
            "metric": "accuracy",
            "patience": 2,
        },
    },
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def label(name: str) -> str:
    """A setting as a message names it."""
    if not FIELDS[name].get("help", True):
        return name
    return f"{flag(name)} ({name})" if "_" in name else flag(name)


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


def checked_values(options: Mapping[str, Any], saved: Mapping[str, Any] = {}) -> dict[str, Any]:
    """The settings among `options`, each checked by itself."""
    given = {name: value for name, value in options.items() if name in FIELDS and value is not None}
    given["source"] = check_names("--source", given.get("source"))
    check_names("--target", [given["target"]] if "target" in given else None)
    for name, value in given.items():
        rule = FIELDS[name]
        if "choices" in rule and value not in rule["choices"]:
            raise InputError(f"{label(name)} must be {' or '.join(rule['choices'])}, not {value!r}")
        if "range" in rule:
            # A saved folder must open even if it is older than a limit, unless that is on its size.
            is_exempt = saved.get(name) == value and name not in SHAPE
            limits = rule["range"] | ({"most": math.inf} if is_exempt else {})
            check_number(label(name), value, **limits)
            given[name] = rule["type"](value)
    return given


def make_settings(options: Mapping[str, Any], inherited: Mapping[str, Any] = {}) -> Settings:
    """Checks the options, and fills in the rest from `inherited`, and then from the preset."""
    given = overlay(inherited, checked_values(options, inherited))
    arch, preset = given.get("arch", "lstm"), given.get("preset", "small")
    if given.get("combiner") == "hierarchical":
        given.setdefault("method", "multi-encoder")
    if arch == "lstm":
        given.setdefault("decoder", "bahdanau" if preset == "paper" else "luong")
    at_once = Settings(**given).sources_at_once
    defaults = _PRESETS[given["decoder"] if arch == "lstm" else arch][preset]
    if (arch, preset) == ("lstm", "paper"):
        steps, rows = {1: (10_000, 64), 2: (15_000, 16)}.get(at_once, (40_000, 8))
        defaults = defaults | {"steps": steps, "batch_size": rows}
    values = overlay(defaults, given)
    values.setdefault("jumps", LONGEST_JUMP if given.get("decoder") == "luong" else 0)
    if preset != "paper":
        values.setdefault("copy_tags", 16)
        if at_once > 1:
            values.setdefault("source_dropout", LITTLE_SOURCE_DROPOUT)
    if arch == "lstm":
        values.setdefault("maxout_size", values["embedding_size"])
        values.setdefault("encoder_size", values["hidden_size"])
    _check_together(settings := Settings(**values))
    return settings


def _check_together(settings: Settings) -> None:
    if canonical(settings.target) in map(canonical, settings.source):
        raise InputError(f"{settings.target} is the target, so it cannot be in --source too")
    own = SIZES[settings.arch]._fields
    for name in SHAPE:
        if name not in own and getattr(settings, name) is not None:
            raise InputError(f"--arch {settings.arch} has no {name}. It has {', '.join(own)}")
    if settings.jumps and settings.arch != "lstm":
        raise InputError(f"--arch {settings.arch} has no jumps. Leave out --jumps")
    if settings.heads and (settings.embedding_size or 0) % math.lcm(2, settings.heads):
        raise InputError(f"embedding_size must be even, and a multiple of heads ({settings.heads})")
    if settings.source_dropout and settings.is_pooled:
        raise InputError("--method pooled reads one source at a time: leave out --source-dropout")
    has_contexts = (settings.arch, settings.method) == ("lstm", "multi-encoder")
    if settings.combiner != "concat" and not has_contexts:
        raise InputError(f"--combiner {settings.combiner} needs --arch lstm --method multi-encoder")
