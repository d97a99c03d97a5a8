"""What `--resume` requires to be the same as before."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.storage.system import Vocabularies
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.settings import Settings, flag, make_settings, overlay

MAY_CHANGE = {"epochs", "steps", "patience", "validate_every", "save_every", "log_every", "beam"}


def resumed_settings(
    options: Mapping[str, Any], saved: Mapping[str, Any], folder: Path
) -> Settings:
    """What is not given again stays as it was."""
    before = asdict(make_settings(saved))
    if options.get("arch", before["arch"]) != before["arch"]:  # then the saved sizes make no sense
        settings = make_settings(options)
    else:
        settings = make_settings(overlay(before, options))
    differences = [
        f"{flag(name)} ({name}) was {before[name]} and is now {value}"
        for name, value in asdict(settings).items()
        if name not in MAY_CHANGE and value != before[name]
    ]
    if differences:
        raise InputError(
            f"cannot resume {folder}: {'; '.join(differences)}. Change it back, or change --out"
        )
    return settings


def check_same_data(
    saved: Vocabularies, data: dict[str, dict[str, str]], target: Subwords | None, folder: Path
) -> None:
    differences = [
        f"the {language} text of --{name}"
        for name, digests in data.items()
        for language, digest in digests.items()
        if saved.config.get("data_sha256", {}).get(name, {}).get(language) != digest
    ]
    if target and target.pieces() != saved.target.pieces():
        differences.append("--target-subwords")
    if differences:
        raise InputError(
            f"cannot resume {folder} with other data. What differs: {', '.join(differences)}. "
            "Give the same data, or change --out"
        )
