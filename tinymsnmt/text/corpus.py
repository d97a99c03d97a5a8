"""The one way in for parallel text: any form of CORPUS becomes rows of normalised sentences."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tinymsnmt.messages import InputError, note
from tinymsnmt.text.arguments import in_order
from tinymsnmt.text.header import HEADER_WITHIN
from tinymsnmt.text.jsonl import read_json
from tinymsnmt.text.language_files import open_files, open_prefix
from tinymsnmt.text.languages import (
    NO_COLUMN,
    Opened,
    check_names,
    find_language,
    find_languages,
    is_language,
    matches,
)
from tinymsnmt.text.lines import PACKED, open_bytes, read_lines
from tinymsnmt.text.normalize import normalize
from tinymsnmt.text.records import open_records
from tinymsnmt.text.sentences import refuse_other_formats, warn_if_table
from tinymsnmt.text.tables import open_table
from tinymsnmt.text.tmx import read_tmx

_FORMATS = {"tsv": "TSV", "tab": "TSV", "csv": "CSV", "tmx": "TMX"}  # by the name's ending
_FORMATS |= dict.fromkeys(["jsonl", "ndjson", "json"], "JSON")

PathLike: TypeAlias = str | os.PathLike[str]
Row: TypeAlias = Mapping[str, str | None]
# A prefix or one file; ["de=a.txt", "en=b.txt"] or {"de": "a.txt", ...}; or the rows themselves.
CorpusLike: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, PathLike] | Iterable[Row]


class Corpus(NamedTuple):
    languages: list[str]
    rows: Iterator[list[str]]  # a sentence for each language; "" where there is none
    paths: Sequence[Path] = ()  # all its files, read or not
    absent: Sequence[str] = ()  # the optional languages that it lacks

    @property
    def is_piped(self) -> bool:
        """Then rows may arrive slowly, and never end."""
        return not (self.paths and all(path.is_file() for path in self.paths))


def read_corpus(
    corpus: CorpusLike,
    languages: Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
) -> Iterator[dict[str, str]]:
    """A dict for each row of any CORPUS, from each language to its sentence, or "" if it has none.

    Without `languages`, all that the corpus has are read.
    """
    languages = None if languages is None else check_names("languages", languages)
    opened = open_corpus(corpus, languages, encoding, columns)
    return (dict(zip(opened.languages, row, strict=True)) for row in opened.rows)


def open_corpus(
    corpus: CorpusLike,
    languages: Sequence[str] | None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    as_written: bool = False,
    keep_empty: bool = False,
) -> Corpus:
    """Opens a corpus, for these languages in this order (None: for all that it has).

    It may lack some of the `optional` ones, whose sentences are then empty. Sentences are
    normalised, unless they are wanted `as_written`. A table's empty rows are left out, unless
    output has to line up with the table, and so to `keep_empty` ones.
    """
    if isinstance(columns, list | tuple):
        check_names("--columns", [name for name in columns if name != NO_COLUMN])
    elif columns is not None:
        columns = check_names("--columns", columns)
    opened = _open(corpus, languages, encoding, columns, optional)
    wanted = list(languages or (name.strip() for name in opened.languages))
    if not wanted:
        raise InputError(f"found no language codes in {opened.where}. Name them with --source")
    if not languages and len(wanted) == 1 and matches("id", set(opened.names) - set(wanted)):
        note(f"{opened.where}: id is not taken for a language. If it is one, name it with --source")
    found = find_languages(wanted, opened.names, opened.where, optional)
    rows = opened.read(list(found.values()))
    rows = _fill_gaps(rows, len(found) if keep_empty else 0, opened.where)
    if not as_written:
        rows = (list(map(normalize, row)) for row in rows)
    if len(found) < len(wanted):
        cells = (dict(zip(found, row, strict=True)) for row in rows)
        rows = ([row.get(language, "") for language in wanted] for row in cells)
    return Corpus(wanted, rows, opened.paths, [name for name in wanted if name not in found])


def _fill_gaps(rows: Iterator[list[str]], width: int, where: str) -> Iterator[list[str]]:
    """A table gives [] for an empty row. It gets `width` empty cells, or with 0 is left out."""
    left_out = 0
    for row in rows:
        if row or width:
            yield row or [""] * width
        else:
            left_out += 1
    if left_out:
        note(f"{where}: left out {left_out:,} of its rows, as empty or a copy of the header")


def _open(
    corpus: Any,
    languages: Sequence[str] | None,
    encoding: str | None,
    columns: Sequence[str] | None,
    optional: Sequence[str],
) -> Opened:
    if isinstance(corpus, Mapping) and all(map(_is_path, corpus.values())):
        names = check_names("the corpus", list(corpus))
        files = {name: Path(corpus[name]).expanduser() for name in names}
        return open_files(files, "the corpus", encoding)
    if isinstance(corpus, Mapping):
        raise InputError('a corpus is a path, files like {"de": "a.txt"}, or a list of rows')
    items = in_order([corpus] if _is_path(corpus) else corpus, "rows (or a path) as the corpus")
    if (first := next(items, None)) is None:
        raise InputError("the corpus is empty: give it at least one row")
    if not _is_path(first):
        return open_records(enumerate(chain([first], items), 1))

    words = [str(word) for word in chain([first], items)]
    if all(labels := [_file_label(word) for word in words]):
        paths = [Path(word.partition("=")[2]).expanduser() for word in words]
        files = dict(zip(check_names("the corpus", labels), paths, strict=True))
        return open_files(files, " ".join(words), encoding)
    if len(words) > 1:
        raise InputError(
            f"{' '.join(words)[:200]}: give one prefix, one table, or files named like "
            'de=a.txt en=b.txt. In Python, a row is like {"de": "Ein Hund."}'
        )
    path = Path(words[0]).expanduser()
    needed = [name for name in languages or [] if name not in optional]
    if not path.exists() or path.is_dir():
        return open_prefix(path, needed, encoding)
    return _open_file(path, languages, needed, encoding, columns)


def _open_file(
    path: Path,
    languages: Sequence[str] | None,
    needed: list[str],
    encoding: str | None,
    columns: Sequence[str] | None,
) -> Opened:
    ending = _ending(path)
    refuse_other_formats(path, languages or [])
    if ending.lower() not in _FORMATS and not columns:
        if named := [name for name in languages or [] if matches(name, [ending])]:
            if set(needed) - {named[0]}:
                prefix = str(path).rpartition(f".{ending}")[0]
                raise InputError(
                    f"{path} has only {named[0]}. Give the prefix, {prefix}, which stands for "
                    f"the files of {' '.join(needed)}"
                )
            return open_files({named[0]: path}, f"{path} (one file, not a prefix)", encoding)
        if len(ending) == 2 and ending.isalpha():
            raise InputError(
                f"{path} looks like {ending} text. Give the prefix that the files share, "
                "or name each one's language, like de=a.txt en=b.txt"
            )
    kind = format_of(path, languages, encoding)
    if not (kind or columns) and languages and len(languages) == 1:
        return open_files({languages[0]: path}, str(path), encoding)
    if kind and ending.lower() not in _FORMATS:
        note(f"{path} is read as {kind}, going by its first lines")
    if kind == "JSON":
        return open_records(read_json(path, encoding), path)
    if kind == "TMX":  # "translation" says that every name is a language, even id
        return open_records(((n, {"translation": x}) for n, x in read_tmx(path, encoding)), path)
    return open_table(path, ",;\t" if kind == "CSV" else "\t", languages, encoding, columns)


def format_of(path: Path, languages: Sequence[str] | None, encoding: str | None) -> str:
    """TSV, CSV, JSON or TMX by the name, or else by a header with one of `languages`, or ""."""
    if (kind := _FORMATS.get(_ending(path).lower(), "")) or not path.is_file():
        return kind  # a pipe cannot be read twice
    for number, line in enumerate(islice(read_lines(path, encoding), HEADER_WITHIN), 1):
        cells = [cell.strip('" ') for cell in re.split("\t" if "\t" in line else "[,;]", line)]
        if len(cells) > 1 and any(matches(language, cells) for language in languages or []):
            if "\t" in line and (number == 1 or sum(map(is_language, cells)) > 1):
                return "TSV"
            if number == 1 and all(map(is_language, cells)):
                return "CSV"
    return ""


def _ending(path: Path) -> str:
    name = path.name
    if name.lower().endswith(".zip") and path.is_file():
        with open_bytes(path) as member:
            name = member.name
    return re.sub(rf"{PACKED}$", "", name).rpartition(".")[2]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _file_label(word: str) -> str:
    """The de of de=a.txt, or else nothing."""
    match = re.fullmatch(r"(\w[\w-]*)=.+", word, re.S)
    return match[1] if match and not os.path.exists(word) else ""


def split_corpora(corpora: Any, shared: str) -> list[Any]:
    """Several corpora that all have the language `shared`. Their named files go in pairs."""
    if not isinstance(corpora, list | tuple) or not corpora or isinstance(corpora[0], Mapping):
        return [corpora]
    if not all(map(_is_path, corpora)):
        return list(corpora)
    groups, rest = [], list(map(str, corpora))
    if all(map(_file_label, rest)) and len(matches(shared, map(_file_label, rest))) == 1:
        return [rest]
    while rest:
        size = 2 if _file_label(rest[0]) else 1
        group, rest = rest[:size], rest[size:]
        if size == 2 and not matches(shared, map(_file_label, group)):
            raise InputError(
                f"{' '.join(group)}: name files in pairs, like de=a.txt {shared}=b.txt"
            )
        groups.append(group)
    return groups


def read_standard_input(
    languages: Sequence[str], encoding: str | None = None, columns: Sequence[str] | None = None
) -> Corpus:
    """A row a line, with tabs between the languages. With one, the whole line is its sentence."""
    names = list(columns or languages)
    picks = [names.index(find_language(name, names, "--columns")) for name in languages]

    def rows() -> Iterator[list[str]]:
        lines = read_lines(None, encoding)
        if len(names) == 1:
            lines = warn_if_table(lines, "standard input")
        for number, line in enumerate(lines, 1):
            cells = line.split("\t") if len(names) > 1 else [line]
            if not line.strip():
                cells = [""] * len(names)
            if len(cells) != len(names):
                raise InputError(
                    f"standard input, line {number}: {len(cells)} cell{'s' * (len(cells) > 1)} for "
                    f"{len(names)} languages. Give {', '.join(names)} with a tab between them, "
                    "or choose with --source"
                )
            yield [normalize(cells[pick]) for pick in picks]

    return Corpus(list(languages), rows())
