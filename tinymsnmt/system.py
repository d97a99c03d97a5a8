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
from tinymsnmt.multisource import METHODS
from tinymsnmt.networks import build_network, find_class
from tinymsnmt.nn.parameters import find_parameters
from tinymsnmt.settings import FIELDS, SIZES, Settings, checked_values, make_settings
from tinymsnmt.text.subwords import Subwords

FORMAT_VERSION = 3
CONFIG, WEIGHTS = "config.json", "model.safetensors"
CHECKPOINT, LOG = "checkpoint.safetensors", "log.jsonl"
MIN_CUT = 250  # pieces: a source to translate is cut here, or at max_length if that is more


@dataclass
class System:
    """Turns sentences into the network's inputs, by the method of its settings."""

    settings: Settings
    sources: list[Subwords]  # for each encoder
    target: Subwords
    record: dict[str, Any] = field(default_factory=dict)  # the rest of config.json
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
        protos = [subwords.proto for subwords in (*self.sources, self.target)]
        files = dict(zip(_subword_files(self.settings), protos, strict=True))
        checksums = {name: hashlib.sha256(proto).hexdigest() for name, proto in files.items()}
        config = {"format_version": FORMAT_VERSION, **asdict(self.settings), **self.record}
        config["sha256"] = checksums
        write_atomically(folder / CONFIG, json.dumps(config, indent=2).encode() + b"\n")
        for name, proto in files.items():
            write_atomically(folder / name, proto)

    @classmethod
    def open(cls, folder: Path) -> "System":
        """Reads all but the weights."""
        (settings, record), models = read_config(folder), []
        for name in _subword_files(settings):
            proto = _read(folder / name)
            if hashlib.sha256(proto).hexdigest() != record["sha256"].get(name):
                raise damaged(folder / name, f"its checksum is not the one in {CONFIG}")
            models.append(Subwords(proto))
        return cls(settings, models[:-1], models[-1], record)

    @classmethod
    def load(cls, folder: Path, xp: Any, classes: Sequence[type] = ()) -> "System":
        """`classes` are a user's, of which the folder may name one."""
        system, path = cls.open(folder), folder / WEIGHTS
        kind = find_class(system.record.get("network"), classes, folder)
        if not path.exists():
            raise InputError(f"{path} does not exist. If training was stopped, go on with --resume")
        arrays, _ = load_arrays(path)
        system.network = build_network(system.settings, system.vocab_sizes, kind)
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


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check its permissions") from None


def read_config(folder: Path) -> tuple[Settings, dict[str, Any]]:
    """The settings, and the other keys."""
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a folder that `tinymsnmt train` wrote")
    content = _read(path)
    try:
        config = json.loads(content)
        check_number("format_version", version := config["format_version"], 1, whole=True)
        if version <= FORMAT_VERSION:
            del config["format_version"]
            return _saved_settings(config), {k: v for k, v in config.items() if k not in FIELDS}
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{path} has format_version {version}, but this release reads up to {FORMAT_VERSION}. "
        "Upgrade tinymsnmt"
    )


def _saved_settings(config: dict[str, Any]) -> Settings:
    saved = checked_values(config, saved=config)
    if saved["source"] != config["source"]:
        raise ValueError("source is not a list")
    digests = [config["sha256"], *config.get("data_sha256", {}).values()]
    if not all(isinstance(each, dict) for each in digests):
        raise ValueError("its checksums are not listed by name")
    if not isinstance(config.get("network") or "", str):
        raise ValueError("network is not a name")
    for name in ("method", *SIZES[saved["arch"]]._fields[:4]):  # no preset may stand in for these
        if name not in saved:
            raise KeyError(name)
    if saved["arch"] == "lstm":
        saved.setdefault("decoder", "bahdanau")  # format 1 had no other, and no weight decay
    saved = {"jumps": 0, "copy_tags": 0, "source_dropout": 0.0} | saved  # before format 3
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
    _read(path, 0)  # safetensors reports any failure to open as a missing file
    try:
        with safe_open(path, "numpy") as file:
            facts = dict(json.loads((file.metadata() or {}).get("json", "{}")))
            arrays = {name: file.get_tensor(name) for name in ([] if only_facts else file.keys())}
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise damaged(path, error) from None
    checksum = facts.pop("crc32", None)  # format 1 has none
    if arrays and checksum not in (None, _checksum(arrays)):
        raise damaged(path, "its checksum is wrong")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise damaged(path, "it has numbers that are not finite")
    return arrays, facts


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum
