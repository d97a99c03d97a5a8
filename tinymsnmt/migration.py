"""Private. What earlier releases saved, brought up to date as it is read. No other file knows."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

# What config.json may lack in formats 1 and 2, with the values that such a model has.
_BEFORE_FORMAT_3: dict[str, Any] = {
    "jumps": 0,
    "copy_tags": 0,
    "source_dropout": 0.0,
    "network": None,
    "network_sha256": {},  # unknown, so any code of that name passes for the same
    "init": None,
    "init_sha256": [],  # likewise
    "target_subwords": None,
    "given": "",
    "twins": "",  # none were left out
    "continued": False,
    "rows": None,  # unknown
    "parameters": None,
}
_ONE_SENTENCE = 22  # target pieces; corpora with longer rows have several sentences in many


def upgraded_config(config: dict[str, Any], version: int, log: Path) -> dict[str, Any]:
    if version < 2 and config["arch"] == "lstm":
        config = {"decoder": "bahdanau"} | config  # the only one there was
    if version < 3:
        config = _BEFORE_FORMAT_3 | config
        config["habits"] = {}
        if (mean := _mean_target(config, log)) > _ONE_SENTENCE:
            config["habits"] = {"several_sentences": True, "usual_length": round(2.5 * mean)}
    return config


def _mean_target(config: dict[str, Any], log: Path) -> float:
    """In pieces, or 0 if the log cannot tell."""
    with suppress(OSError, ValueError, LookupError, TypeError, ZeroDivisionError):
        last = json.loads(log.read_bytes().split(b"\n")[-2])
        if config["rows"]:
            return float(last["target_tokens"] / (last["epoch"] * config["rows"]))
        return float(last["target_tokens"] / (last["step"] * config["batch_size"]))
    return 0.0


def upgraded_progress(progress: dict[str, Any], log: list[dict[str, Any]]) -> dict[str, Any]:
    """A checkpoint of format 1 has no epoch."""
    epochs = [entry["epoch"] for entry in log if entry["step"] == progress.get("step")]
    return {"epoch": max(epochs, default=0.0)} | progress


def checksums_agree(saved: dict[str, Any], now: dict[str, Any]) -> bool:
    """Arrays have had their own checksum since format 2, and their subwords' since format 3."""
    return all(saved.get(name, value) == value for name, value in now.items())
