"""Opening the models of a Translator, and settling which of them reads which language."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tinymsnmt.messages import InputError, note
from tinymsnmt.models import Network
from tinymsnmt.storage.folder import load_system
from tinymsnmt.storage.system import System, Vocabularies
from tinymsnmt.text.languages import canonical, check_names, find_language

WITHOUT_SOURCE_DROPOUT = "It translates worse without. To allow that, train with --source-dropout"


class Member(NamedTuple):
    """A voice in the ensemble. A pooled model has one for each source."""

    model: int
    vocabularies: Vocabularies
    network: Network


def load_systems(folders: Sequence[Path], xp: Any) -> list[System]:
    systems = [load_system(folder, xp) for folder in folders]
    first = systems[0].vocabularies
    for folder, (other, _) in zip(folders[1:], systems[1:], strict=True):
        if other.target.pieces() != first.target.pieces():
            raise InputError(
                f"{folders[0]} and {folder} have different target pieces, so they cannot be an "
                f"ensemble. Train the second with --target-subwords {folders[0]}"
            )
    return systems


def members_for(systems: Sequence[System], source: Sequence[str]) -> list[Member]:
    members = []
    for model, (vocabularies, network) in enumerate(systems):
        if not vocabularies.is_pooled:
            members.append(Member(model, vocabularies, network))
            continue
        for language in vocabularies.languages:
            if canonical(language) in map(canonical, source):
                own = replace(vocabularies, config={**vocabularies.config, "source": [language]})
                members.append(Member(model, own, network))
    return members


def languages_of(systems: Sequence[System]) -> list[str]:
    """In the models' order, each once."""
    names: dict[str, str] = {}
    for system in systems:
        for language in system.vocabularies.languages:
            names.setdefault(canonical(language), language)
    return list(names.values())


def choose_sources(source: object, folders: list[Path], systems: list[System]) -> list[str]:
    """`--source`, in the models' spelling."""
    known = languages_of(systems)
    chosen = [find_language(name, known, "the model") for name in check_names("--source", source)]
    for folder, (vocabularies, _) in zip(folders, systems, strict=True):
        reads = vocabularies.languages
        missing = [name for name in reads if canonical(name) not in map(canonical, chosen)]
        if missing == reads:
            raise InputError(f"{folder} reads {' '.join(reads)}: add it to --source, or omit it")
        if missing and not vocabularies.reads_any_subset:
            note(
                f"warning: {folder} was trained with {' '.join(missing)}. {WITHOUT_SOURCE_DROPOUT}"
            )
    return chosen
