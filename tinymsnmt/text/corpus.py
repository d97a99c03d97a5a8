"""The one way in for parallel text: any form of CORPUS becomes rows of normalised sentences."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tinymsnmt.messages import InputError
from tinymsnmt.text.forms import PathLike as PathLike
from tinymsnmt.text.forms import file_label, open_corpus
from tinymsnmt.text.languages import (
    check_names,
    find_language,
    find_languages,
    matches,
)
from tinymsnmt.text.lines import read_lines
from tinymsnmt.text.normalize import normalize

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
    languages: Sequence[str] | None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    optional: Sequence[str] = (),
) -> Corpus:
    """Opens a corpus, for these languages in this order (None: for all that it has).

    It may lack some of the `optional` ones, whose sentences are then empty.
    """
    columns = None if columns is None else check_names("--columns", columns)
    opened = open_corpus(corpus, languages, encoding, columns, optional)
    wanted = list(languages or (name.strip() for name in opened.languages))
    if not wanted:
        raise InputError(f"found no language codes in {opened.where}. Name them with --source")
    found = find_languages(wanted, opened.names, opened.where, optional)
    rows, paths = opened.read(list(found.values()))
    if len(found) < len(wanted):
        cells = (dict(zip(found, row, strict=True)) for row in rows)
        rows = ([row.get(language, "") for language in wanted] for row in cells)
    return Corpus(wanted, rows, paths, [name for name in wanted if name not in found])


def split_corpora(corpora: Any, shared: str) -> list[Any]:
    """Several corpora that all have the language `shared`. Their named files go in pairs."""
    if not isinstance(corpora, list | tuple) or not corpora or isinstance(corpora[0], Mapping):
        return [corpora]
    if not all(isinstance(word, str | os.PathLike) for word in corpora):
        return list(corpora)
    groups, rest = [], list(map(str, corpora))
    if all(map(file_label, rest)) and len(matches(shared, map(file_label, rest))) == 1:
        return [rest]
    while rest:
        size = 2 if file_label(rest[0]) else 1
        group, rest = rest[:size], rest[size:]
        if size == 2 and not matches(shared, map(file_label, group)):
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
        for number, line in enumerate(read_lines(None, encoding), 1):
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
