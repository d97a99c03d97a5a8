"""Reading and writing a model folder. docs/model-folder.md describes the format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from tinymsnmt.backend.arrays import Array
from tinymsnmt.messages import InputError, check_number
from tinymsnmt.models import SIZES
from tinymsnmt.multisource import METHODS
from tinymsnmt.storage.files import replacing, write_atomically
from tinymsnmt.storage.system import System, Vocabularies
from tinymsnmt.text.languages import check_names
from tinymsnmt.text.subwords import Subwords

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"
CHECKPOINT, LOG = "checkpoint.safetensors", "log.jsonl"


def subword_files(encoders: int) -> list[str]:
    return [*(f"source-{k}.model" for k in range(1, encoders + 1)), "target.model"]


def damaged(path: Path, reason: object) -> InputError:
    return InputError(
        f"{path} is damaged or is not from tinymsnmt ({reason}). Copy the whole folder again"
    )


def save_vocabularies(folder: Path, vocabularies: Vocabularies) -> None:
    """Writes the configuration and the subword models."""
    protos = [subwords.proto for subwords in (*vocabularies.sources, vocabularies.target)]
    files = dict(zip(subword_files(len(vocabularies.sources)), protos, strict=True))
    checksums = {name: hashlib.sha256(proto).hexdigest() for name, proto in files.items()}
    config = {"format_version": FORMAT_VERSION, **vocabularies.config, "sha256": checksums}
    write_atomically(folder / CONFIG, json.dumps(config, indent=2).encode() + b"\n")
    for name, proto in files.items():
        write_atomically(folder / name, proto)


def load_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a folder that `tinymsnmt train` wrote")
    try:
        config = json.loads(path.read_bytes())
        check_number("format_version", config["format_version"], 1, whole=True)
        if config["format_version"] <= FORMAT_VERSION:
            if check_names("source", config["source"]) != config["source"]:
                raise ValueError("source is not a list")
            check_names("target", [config["target"]])
            if config["method"] not in METHODS or config["arch"] not in SIZES:
                raise ValueError("unknown method or architecture")
            for name in (*SIZES[config["arch"]]._fields, "max_length", "beam"):
                check_number(name, config[name], 1, whole=True)
            check_number("source_dropout", config.get("source_dropout", 0), 0, 1)
            if not isinstance(config["sha256"], dict):
                raise ValueError("no checksums")
            return config
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{path} has format_version {config['format_version']}, "
        f"but this release reads up to {FORMAT_VERSION}. Upgrade tinymsnmt"
    )


def load_vocabularies(folder: Path) -> Vocabularies:
    config, models = load_config(folder), []
    for name in subword_files(len(METHODS[config["method"]].encoder_languages(config["source"]))):
        path = folder / name
        if not path.is_file():
            raise damaged(path, "it is missing")
        proto = path.read_bytes()
        if hashlib.sha256(proto).hexdigest() != config["sha256"].get(name):
            raise damaged(path, f"its checksum is not the one in {CONFIG}")
        models.append(Subwords(proto))
    return Vocabularies(config, models[:-1], models[-1])


def save_arrays(path: Path, arrays: Mapping[str, Array], metadata: object = None) -> None:
    """Refuses numbers that are not finite, so that a diverged run cannot replace a good file."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(
            f"weights are not finite, so {path} stays as it was. Lower --learning-rate"
        )
    header = None if metadata is None else {"json": json.dumps(metadata)}
    try:
        with replacing(path) as partial:
            safetensors.numpy.save_file(dict(arrays), partial, header)
    except SafetensorError as error:
        raise OSError(f"cannot write {path}: {error}") from None


def load_arrays(path: Path) -> tuple[dict[str, Array], Any]:
    """The arrays and the metadata that `save_arrays` wrote."""
    try:
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return arrays, json.loads((file.metadata() or {}).get("json", "null"))
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise damaged(path, error) from None


def load_system(folder: Path, xp: Any) -> System:
    vocabularies, path = load_vocabularies(folder), folder / WEIGHTS
    if not path.exists():
        raise InputError(f"{path} does not exist. If training was stopped, go on with --resume")
    network, (arrays, _) = vocabularies.blueprint().build(), load_arrays(path)
    for name, parameter in network.parameters().items():
        array = arrays.pop(name, None)
        if array is None or array.shape != parameter.value.shape or not np.isfinite(array).all():
            raise damaged(path, f"{name} is missing, not finite or not of the size in {CONFIG}")
        parameter.value = xp.asarray(array, np.float32)
    if arrays:
        raise damaged(path, f"{CONFIG} has no place for {min(arrays)}")
    return System(vocabularies, network)
