"""Finding the language that a user asked for among the names that a corpus uses."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tinymsnmt.messages import InputError

_TAG = re.compile(r"[a-z]{2,3}(-([a-z]{2}|[a-z]{4}|\d{3}))*")  # language, script and region
_NOT_SCRIPTS = re.compile(r"-(id|text|note|lang|file|name|date|type)$")  # as in de_id, de_note
_ROW_NAMES = {"id", "idx", "uid", "key", "row", "nr", "num", "url", "tag", "ref"}
NO_COLUMN = "-"  # in --columns, a column to skip


class Opened(NamedTuple):
    """A corpus of any format, before its languages are chosen."""

    where: str
    names: list[str]  # of its files, columns or keys
    languages: list[str]  # those of them that count when none is asked for
    read: Callable[[list[str]], Iterator[list[str]]]  # the rows, for some of the names
    paths: list[Path]


def canonical(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def is_language(name: str) -> bool:
    name = canonical(name)
    return bool(_TAG.fullmatch(name)) and not _NOT_SCRIPTS.search(name)


def is_row_name(name: str, with_text: Collection[str]) -> bool:
    """Whether a column only looks like a language. An `id` that holds text is Indonesian."""
    return canonical(name) in _ROW_NAMES and not (canonical(name) == "id" and name in with_text)


def languages_among(names: Iterable[str], with_text: Collection[str]) -> list[str]:
    return [name for name in names if is_language(name) and not is_row_name(name, with_text)]


def matches(language: str, names: Iterable[str]) -> list[str]:
    """The names that equal `language` but for spelling (DE), or else its variants (de-AT)."""
    wanted, names = canonical(language), list(names)
    return [name for name in names if canonical(name) == wanted] or [
        name for name in names if is_language(name) and canonical(name).startswith(wanted + "-")
    ]


def find_language(language: str, names: Iterable[str], where: str) -> str:
    names = list(names)
    found = matches(language, names)
    if len(found) > 1:
        raise InputError(
            f"{where}: {language} could be {' or '.join(found)}. Name the one that you mean"
        )
    if not found:
        has = ", ".join(name.strip() for name in names[:20]) or "none"
        raise InputError(f"{where} has no language {language} (it has {has}). Check the names")
    return found[0]


def find_languages(
    languages: Iterable[str], names: Iterable[str], where: str, optional: Collection[str] = ()
) -> dict[str, str]:
    """Each language's name. Those in `optional` may be absent, if some language is there."""
    languages, names = list(languages), list(names)
    absent = [name for name in languages if name in optional and not matches(name, names)]
    if len(absent) == len(languages):
        absent = absent[1:]
    return {name: find_language(name, names, where) for name in languages if name not in absent}


def check_names(flag: str, languages: object) -> list[str]:
    """The languages given to a flag, as a list."""
    names = [languages] if isinstance(languages, str) else languages
    if not (isinstance(names, list | tuple) and names):
        raise InputError(f"{flag} needs at least one language, such as de")
    for name in names:
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
            raise InputError(f'{flag}: {name!r} is not one name. Write de fr, or ["de", "fr"]')
    if len(set(map(canonical, names))) < len(names):
        raise InputError(f"{flag} names a language twice: {' '.join(names)}. Give each once")
    return list(names)
