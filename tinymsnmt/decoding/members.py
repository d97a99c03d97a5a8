"""Opening the models of a Translator, and settling which of them reads which language."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.networks import STOCK
from tinymsnmt.system import System
from tinymsnmt.text.languages import canonical, check_names, find_language


def load_systems(folders: Sequence[Path], xp: Any, classes: Sequence[type]) -> list[System]:
    systems = [System.load(folder, xp, classes) for folder in folders]
    for folder, other in zip(folders[1:], systems[1:], strict=True):
        if other.target.pieces() != systems[0].target.pieces():
            raise InputError(
                f"{folders[0]} and {folder} have different target pieces, so they cannot be an "
                f"ensemble. Train the second with --target-subwords {folders[0]}"
            )
    classes = [kind for kind in classes if kind not in STOCK.values()]
    if classes and not any(system.kind for system in systems):
        raise InputError(f"{folders[0]} was not trained with {classes[0].__name__}. Omit --network")
    return systems


def members_of(system: System, source: Sequence[str]) -> list[System]:
    """Its voices in an ensemble. A pooled model has one for each source."""
    if not system.settings.is_pooled:
        return [system]
    reads = [name for name in system.settings.source if canonical(name) in map(canonical, source)]
    return [replace(system, settings=replace(system.settings, source=[name])) for name in reads]


def needs_every_source(system: System) -> bool:
    """Whether it never met a row that lacks one."""
    return not (system.settings.reads_any_subset or system.settings.source_dropout)


def languages_of(systems: Sequence[System]) -> list[str]:
    """In the models' order, each once."""
    names: dict[str, str] = {}
    for system in systems:
        for language in system.settings.source:
            names.setdefault(canonical(language), language)
    return list(names.values())


def choose_sources(source: object, folders: list[Path], systems: list[System]) -> list[str]:
    """`--source`, in the models' spelling."""
    known = languages_of(systems)
    chosen = [find_language(name, known, "the model") for name in check_names("--source", source)]
    for folder, system in zip(folders, systems, strict=True):
        reads = system.settings.source
        if not set(map(canonical, reads)) & set(map(canonical, chosen)):
            raise InputError(f"{folder} reads {' '.join(reads)}: add it to --source, or omit it")
    return chosen
