"""Private. A network with its subwords and settings, and its folder (docs/model-folder.md)."""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from tinymsnmt.backend.arrays import Array
from tinymsnmt.files import replacing, write_atomically
from tinymsnmt.habits import Habits
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.migration import checksums_agree, upgraded_config
from tinymsnmt.multisource import METHODS
from tinymsnmt.networks import build_network, find_class
from tinymsnmt.nn.parameters import Rng, find_parameters
from tinymsnmt.settings import FIELDS, SIZES, Settings, checked_values, make_settings
from tinymsnmt.text.subwords import Subwords

FORMAT_VERSION = 3
CONFIG, WEIGHTS = "config.json", "model.safetensors"
CHECKPOINT, LOG = "checkpoint.safetensors", "log.jsonl"
READY = ".tinymsnmt-ready"  # the files of a new model, for the moment that they take to move in
MIN_CUT = 250  # pieces: a longer source is read in parts, unless max_length is more

# The keys of config.json that are not settings. docs/model-folder.md explains them.
_RECORD: dict[str, Any] = dict.fromkeys(["sha256", "data_sha256", "network_sha256", "habits"], dict)
_RECORD |= {"network": str | None, "target_subwords": str | None, "init": list | None}
_RECORD |= {"init_sha256": list, "given": str, "twins": str, "continued": bool}
_RECORD |= {"rows": int | None, "parameters": int | None}


@dataclass
class System:
    """Turns sentences into the network's inputs, by the method of its settings."""

    settings: Settings
    sources: list[Subwords]  # for each encoder
    target: Subwords
    record: dict[str, Any] = field(default_factory=dict)  # the rest of config.json
    kind: type | None = None  # a user's class, in place of the stock network
    network: Any = None  # until it is built or loaded

    @property
    def vocab_sizes(self) -> list[int]:
        return [len(subwords) for subwords in (*self.sources, self.target)]

    @property
    def cut(self) -> int:
        return max(MIN_CUT, self.settings.max_length)

    @property
    def habits(self) -> Habits:
        return Habits(**self.record.get("habits", {}))

    @property
    def twins(self) -> frozenset[int]:
        """The training rows, counted from 0, that are left out as twins of rows to be scored."""
        return frozenset(map(int, self.record.get("twins", "").split()))

    def build_network(self, rng: Rng = None) -> Any:
        return build_network(self.settings, self.vocab_sizes, self.kind, rng)

    def subwords_of(self, language: str) -> Subwords:
        groups = self.settings.encoder_languages
        return self.sources[[language in group for group in groups].index(True)]

    def encoder_inputs(self, rows: Sequence[Sequence[list[int]]]) -> list[list[list[int]]]:
        """[row][language] pieces -> [encoder][row] pieces."""
        method, has_tracks = METHODS[self.settings.method], self.settings.jumps > 0
        inputs = (method.encoder_inputs(row, has_tracks) for row in rows)
        return [list(side) for side in zip(*inputs, strict=True)]

    def save(self, folder: Path) -> None:
        """Writes all but the weights."""
        config = {"format_version": FORMAT_VERSION, **asdict(self.settings), **self.record}
        config["sha256"] = self._checksums()
        write_atomically(folder / CONFIG, json.dumps(config, indent=2).encode() + b"\n")
        for name, subwords in self._files().items():
            write_atomically(folder / name, subwords.proto)

    def _files(self) -> dict[str, Subwords]:
        return dict(zip(_subword_files(self.settings), (*self.sources, self.target), strict=True))

    def _checksums(self) -> dict[str, str]:
        return {name: hashlib.sha256(own.proto).hexdigest() for name, own in self._files().items()}

    def save_arrays(self, path: Path, arrays: Mapping[str, Array], **facts: Any) -> None:
        """Weights mean nothing beside other subwords, so they record whose they are."""
        save_arrays(path, arrays, facts | {"subwords": self._checksums()})

    def load_arrays(self, folder: Path, name: str) -> dict[str, Array]:
        if not (path := locate(folder, name)).exists():
            raise InputError(f"{path} does not exist. If training was stopped, go on with --resume")
        arrays, facts = load_arrays(path)
        if not checksums_agree(facts, {"subwords": self._checksums()}):
            raise damaged(path, "it belongs to a model with other subwords")
        return arrays

    @classmethod
    def open(cls, folder: Path) -> "System":
        """Reads all but the weights."""
        (settings, record), models = read_config(folder), []
        for name in _subword_files(settings):
            proto = read_file(folder, name)
            if hashlib.sha256(proto).hexdigest() != record["sha256"].get(name):
                raise damaged(folder / name, f"its checksum is not the one in {CONFIG}")
            models.append(Subwords(proto))
        return cls(settings, models[:-1], models[-1], record)

    @classmethod
    def load(cls, folder: Path, xp: Any, classes: Sequence[type] = ()) -> "System":
        """`classes` are a user's, of which the folder may name one."""
        system, path = cls.open(folder), folder / WEIGHTS
        kind = system.kind = find_class(system.record["network"], classes, folder)
        arrays = system.load_arrays(folder, WEIGHTS)
        system.network = system.build_network()
        parameters = find_parameters(system.network)
        for name in sorted(arrays.keys() | parameters.keys()):
            fits = name in arrays and name in parameters
            if not (fits and arrays[name].shape == parameters[name].value.shape):
                if kind:
                    raise InputError(
                        f"{kind.__name__} is not as it was when {folder} was trained: {name} is "
                        "new, gone or of another shape. Pass the class as it was, or train again"
                    )
                raise damaged(path, f"{name} is missing, or not of the size in {CONFIG}")
            parameters[name].value = xp.asarray(arrays[name], np.float32)
        return system


def _subword_files(settings: Settings) -> list[str]:
    encoders = range(1, len(settings.encoder_languages) + 1)
    return [*(f"source-{k}.model" for k in encoders), "target.model"]


def damaged(path: Path, reason: object) -> InputError:
    return InputError(
        f"{path} is damaged or is not from tinymsnmt ({reason}). Copy the whole folder again"
    )


def locate(folder: Path, name: str) -> Path:
    """A kill may leave some files of a new model in READY, and the old model's in their place."""
    return folder / READY / name if (folder / READY / name).exists() else folder / name


def read_file(folder: Path, name: str, size: int = -1) -> bytes:
    path = locate(folder, name)
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check its permissions") from None


def read_config(folder: Path) -> tuple[Settings, dict[str, Any]]:
    """The settings, and the other keys."""
    path = locate(folder, CONFIG)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a folder that `tinymsnmt train` wrote")
    content = read_file(folder, CONFIG)
    try:
        config = json.loads(content)
        check_number("format_version", version := config["format_version"], 1, whole=True)
        if version <= FORMAT_VERSION:
            del config["format_version"]
            config = upgraded_config(config, version, folder / LOG)
            _check_record(config)
            return _saved_settings(config), {k: v for k, v in config.items() if k not in FIELDS}
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{path} has format_version {version}, but this release reads up to {FORMAT_VERSION}. "
        "Upgrade tinymsnmt"
    )


def _check_record(config: dict[str, Any]) -> None:
    for name, kind in _RECORD.items():
        if not isinstance(config[name], kind):
            raise ValueError(f"{name} cannot be {config[name]!r}")
    if not all(isinstance(each, dict) for each in config["data_sha256"].values()):
        raise ValueError("its checksums are not listed by name")
    if config["twins"].strip("0123456789 "):
        raise ValueError("twins are not numbers")
    habits = Habits(**config["habits"])
    check_number("usual_length", habits.usual_length, 1, whole=True)
    check_number("length_ratio", habits.length_ratio, 1, most=config["max_length"] + 2)


def _saved_settings(config: dict[str, Any]) -> Settings:
    saved = checked_values(config, saved=config)
    if saved["source"] != config["source"]:
        raise ValueError("source is not a list")
    for name in ("method", *SIZES[saved["arch"]]._fields[:4]):  # no preset may stand in for these
        if name not in saved:
            raise KeyError(name)
    return make_settings(saved, saved)


def save_arrays(path: Path, arrays: Mapping[str, Array], facts: Mapping[str, Any] = {}) -> None:
    """Refuses numbers that are not finite, so that a diverged run cannot replace a good file."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(
            f"weights are not finite, so {path} stays as it was. Lower --learning-rate"
        )
    header = {"json": json.dumps({**facts, "crc32": _checksum(arrays)})}
    try:
        with replacing(path) as partial:
            safetensors.numpy.save_file(dict(arrays), partial, header)
    except SafetensorError as error:
        raise OSError(f"cannot write {path}: {error}") from None


def load_arrays(path: Path, only_facts: bool = False) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and the facts that `save_arrays` wrote."""
    read_file(path.parent, path.name, 0)  # safetensors calls any file that will not open missing
    try:
        with safe_open(path, "numpy") as file:
            facts = dict(json.loads((file.metadata() or {}).get("json", "{}")))
            arrays = {name: file.get_tensor(name) for name in ([] if only_facts else file.keys())}
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    if arrays and not checksums_agree(facts, {"crc32": _checksum(arrays)}):
        raise damaged(path, "its checksum is wrong")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise damaged(path, "it has numbers that are not finite")
    return arrays, facts


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum
