"""Opens each form of CORPUS: a prefix, named files, one table, or rows."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tinymsnmt.messages import InputError
from tinymsnmt.text.jsonl import read_jsonl
from tinymsnmt.text.languages import (
    canonical,
    check_names,
    is_language,
    matches,
)
from tinymsnmt.text.normalize import normalize
from tinymsnmt.text.parallel import read_parallel
from tinymsnmt.text.spool import Spool
from tinymsnmt.text.tables import read_table
from tinymsnmt.text.tmx import read_tmx

PathLike: TypeAlias = str | os.PathLike[str]

_PACKED = r"(?:\.gz|\.xz|\.bz2)?"
_AFTER_PREFIX = re.compile(rf"\.([\w-]+)(?:\.txt|\.xml|\.sgm)?{_PACKED}")
# These look like language codes, and count as one only when asked for by name.
_NOT_ENDINGS = {"tsv", "csv", "tmx", "txt", "xml", "gz", "xz", "zip", "tar", "ids", "log", "md"}
_NOT_ENDINGS |= {"py", "sh", "bak", "old", "tmp", "out"}
_NOT_COLUMNS = {"id", "idx", "uid", "key", "row", "nr", "num", "url", "tag", "ref"}


class Opened(NamedTuple):
    """A corpus before its languages are chosen."""

    where: str
    names: list[str]  # of its files, columns or keys
    languages: list[str]  # those of them that count when none is asked for
    read: Callable[[list[str]], tuple[Iterator[list[str]], list[Path]]]  # rows and paths, by names


def file_label(word: str) -> str:
    """The de of de=a.txt, or else nothing."""
    match = re.fullmatch(r"(\w[\w-]*)=.+", word, re.S)
    return match[1] if match and not os.path.exists(word) else ""


def open_corpus(
    corpus: Any,
    languages: Sequence[str] | None,
    encoding: str | None,
    columns: Sequence[str] | None,
    optional: Sequence[str],
) -> Opened:
    if isinstance(corpus, Mapping) and all(
        isinstance(x, str | os.PathLike) for x in corpus.values()
    ):
        return _files(dict(corpus), "the corpus", encoding)
    if isinstance(corpus, Mapping) or not isinstance(corpus, str | os.PathLike | Iterable):
        raise InputError('a corpus is a path, files like {"de": "a.txt"}, or a list of rows')
    items: Iterator[Any] = iter([corpus] if isinstance(corpus, str | os.PathLike) else corpus)
    first = next(items, None)
    if first is None:
        raise InputError("the corpus is empty: give it at least one row")
    if not isinstance(first, str | os.PathLike):
        return _records(enumerate(chain([first], items), 1), None)

    words = [str(word) for word in chain([first], items)]
    if all(names := [file_label(word) for word in words]):
        paths = [word.partition("=")[2] for word in words]
        return _files(
            dict(zip(check_names("the corpus", names), paths, strict=True)),
            " ".join(words),
            encoding,
        )
    if len(words) > 1:
        raise InputError(
            f"{' '.join(words)}: give one prefix, one table, or files named like de=a.txt en=b.txt"
        )
    path = Path(words[0]).expanduser()
    if not path.exists() or path.is_dir():
        return _prefix(path, [name for name in languages or [] if name not in optional], encoding)
    return _one_file(path, languages, encoding, columns)


def _one_file(
    path: Path, languages: Sequence[str] | None, encoding: str | None, columns: Sequence[str] | None
) -> Opened:
    ending = re.sub(rf"{_PACKED}$", "", path.name).rpartition(".")[2]
    kind = ending.lower()
    if kind in ("jsonl", "ndjson", "json", "tmx"):
        return _records((read_tmx if kind == "tmx" else read_jsonl)(path, encoding), path)
    if kind not in ("tsv", "tab", "csv") and not columns:
        if languages and (named := [name for name in languages if matches(name, [ending])]):
            return _files({named[0]: path}, f"{path} (one file, not a prefix)", encoding)
        if len(ending) == 2 and ending.isalpha():
            raise InputError(
                f"{path} looks like {ending} text. Give the prefix that the files share, "
                "or name each one's language, like de=a.txt en=b.txt"
            )
        if languages and len(languages) == 1:
            return _files({languages[0]: path}, str(path), encoding)
    header, rows = read_table(path, kind == "csv", languages, encoding, columns)

    def read(names: list[str]) -> tuple[Iterator[list[str]], list[Path]]:
        picks = [header.index(name) for name in names]
        return ([normalize(cells[pick]) for pick in picks] for cells in rows), [path]

    return Opened(str(path), header, header if columns else _languages_among(header), read)


def _prefix(prefix: Path, needed: Sequence[str], encoding: str | None) -> Opened:
    files: dict[str, PathLike] = {}
    beside = prefix.parent.iterdir() if prefix.parent.is_dir() else []
    for path in sorted(beside, key=lambda path: (len(path.name), path)):  # train.de before .de.gz
        ending = _AFTER_PREFIX.fullmatch(path.name, len(prefix.name))
        if ending and path.name.startswith(prefix.name):
            files.setdefault(ending[1], path)
    for language in needed or ([] if files else ["LANGUAGE"]):
        if not matches(language, files):
            raise InputError(
                f"found neither the file {prefix} nor {prefix}.{language} (which may end in .gz, "
                f".xz, .bz2 or .txt). Check the path, or name the file, like {language}=FILE"
            )
    languages = [name for name in files if is_language(name) and name not in _NOT_ENDINGS]
    return _files(files, str(prefix), encoding)._replace(languages=languages)


def _files(files: dict[str, PathLike], where: str, encoding: str | None) -> Opened:
    def read(names: list[str]) -> tuple[Iterator[list[str]], list[Path]]:
        paths = [Path(files[name]).expanduser() for name in names]
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} does not exist. Check the path")
        return read_parallel(paths, encoding), [
            *paths,
            *filter(Path.is_file, map(Path, files.values())),
        ]

    return Opened(where, list(files), list(files), read)


def _records(records: Iterable[tuple[int, Any]], path: Path | None) -> Opened:
    """Records each name their own languages, so only the last one settles which there are."""
    place = f"{path}, line" if path else "the corpus, row"
    names: dict[str, str] = {}  # canonical name -> as first written

    def checked() -> Iterator[tuple[int, dict[str, str | bool]]]:
        for number, record in records:
            if not isinstance(record, Mapping):
                raise InputError(f'{place} {number}: a row is like {{"de": "Ein Hund."}}')
            if isinstance(record.get("translation"), Mapping):
                record = record["translation"]
            cells: dict[str, str | bool] = {}
            for key, cell in record.items():
                names.setdefault(name := canonical(str(key)), str(key))
                cells[name] = cell if isinstance(cell, str) else "" if cell is None else False
            yield number, cells

    spool = Spool(checked())

    def rows(keys: list[str]) -> Iterator[list[str]]:
        for number, cells in spool:
            for key in keys:
                if cells.get(key) is False:
                    raise InputError(f"{place} {number}: {key} must be a string or null")
            yield [normalize(cells.get(key, "")) for key in keys]

    def read(chosen: list[str]) -> tuple[Iterator[list[str]], list[Path]]:
        return rows(list(map(canonical, chosen))), [path] if path else []

    written = list(names.values())
    return Opened(str(path or "the corpus"), written, _languages_among(written), read)


def _languages_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if is_language(name) and canonical(name) not in _NOT_COLUMNS]
