"""The one way in for parallel text: any form of CORPUS becomes rows of normalised sentences."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tinymsnmt.messages import InputError
from tinymsnmt.text.jsonl import read_jsonl
from tinymsnmt.text.languages import canonical, check_names, find_language, is_language, matches
from tinymsnmt.text.lines import read_lines
from tinymsnmt.text.normalize import normalize
from tinymsnmt.text.parallel import read_parallel
from tinymsnmt.text.spool import Spool
from tinymsnmt.text.tables import read_table
from tinymsnmt.text.tmx import read_tmx

PathLike: TypeAlias = str | os.PathLike[str]
Row: TypeAlias = Mapping[str, str | None]
# A prefix or one file; ["de=a.txt", "en=b.txt"] or {"de": "a.txt", ...}; or the rows themselves.
CorpusLike: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, PathLike] | Iterable[Row]

_PACKED = r"(?:\.gz|\.xz|\.bz2)?"
_ONE_FILE = re.compile(rf".*\.(tsv|csv|jsonl|ndjson|json|tmx){_PACKED}", re.I)
_AFTER_PREFIX = re.compile(rf"\.([\w-]+)(?:\.txt|\.xml|\.sgm)?{_PACKED}")
NAMED_FILE = re.compile(r"(\w[\w-]*)=(.+)", re.S)
# These look like language codes, and count as one only when asked for by name.
_NOT_ENDINGS = {"tsv", "csv", "tmx", "txt", "xml", "gz", "xz", "zip", "tar", "ids", "log", "md"}
_NOT_COLUMNS = {"id", "idx", "uid", "key", "row", "nr", "num", "url", "tag"}


class Corpus(NamedTuple):
    languages: list[str]
    rows: Iterator[list[str]]  # a sentence for each language; "" where there is none
    paths: Sequence[Path] = ()

    @property
    def is_piped(self) -> bool:
        """Then rows may arrive slowly, and never end."""
        return not (self.paths and all(path.is_file() for path in self.paths))


def read_corpus(
    corpus: CorpusLike,
    languages: Sequence[str] | None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
) -> Corpus:
    """Opens a corpus, for these languages in this order (None: for all that it has)."""
    columns = None if columns is None else check_names("--columns", columns)
    if isinstance(corpus, Mapping):
        return _from_files(dict(corpus), "the corpus", languages, encoding)
    if not isinstance(corpus, str | os.PathLike | Iterable):
        raise InputError(f"a corpus is a path, a list of LANG=FILE or a list of rows, not {corpus}")
    items: Iterator[Any] = iter([corpus] if isinstance(corpus, str | os.PathLike) else corpus)
    first = next(items, None)
    if first is None:
        raise InputError("the corpus is empty: give it at least one row")
    if not isinstance(first, str | os.PathLike):
        return _from_records(enumerate(chain([first], items), 1), "the corpus", "row", languages)

    words = [str(word) for word in chain([first], items)]
    if len(words) == 1 and (os.path.exists(words[0]) or not NAMED_FILE.fullmatch(words[0])):
        return _from_path(Path(words[0]).expanduser(), languages, encoding, columns)
    named = [(match[1], match[2]) for word in words if (match := NAMED_FILE.fullmatch(word))]
    if len(named) < len(words):
        raise InputError(
            f"{' '.join(words)}: give one prefix, one table, or files named like de=a.txt en=b.txt"
        )
    check_names("the corpus", [language for language, _ in named])
    return _from_files(dict(named), " ".join(words), languages, encoding)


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
                    f"standard input, line {number}: {len(cells)} cells for {len(names)} languages."
                    f" Give {', '.join(names)} with a tab between them, or choose with --source"
                )
            yield [normalize(cells[pick]) for pick in picks]

    return Corpus(list(languages), rows())


def _from_path(
    path: Path, languages: Sequence[str] | None, encoding: str | None, columns: Sequence[str] | None
) -> Corpus:
    if not path.exists() or path.is_dir():
        return _from_prefix(path, languages, encoding)
    kind = match[1].lower() if (match := _ONE_FILE.fullmatch(path.name)) else None
    if kind in ("jsonl", "ndjson", "json", "tmx"):
        records = read_tmx(path, encoding) if kind == "tmx" else read_jsonl(path, encoding)
        return _from_records(records, str(path), "line", languages)._replace(paths=[path])
    if not kind and not columns and languages and len(languages) == 1:
        return _from_files({languages[0]: path}, str(path), languages, encoding)
    if not kind and not columns and is_language(path.suffix[1:]) and path.suffix != ".txt":
        raise InputError(
            f"{path} is one file, but several languages are needed. "
            "Give the prefix that their files share, or name each, like de=a.txt en=b.txt"
        )
    header, rows = read_table(path, kind == "csv", languages, encoding, columns)
    languages = languages or _languages_among(header, set() if columns else _NOT_COLUMNS, path)
    picks = [header.index(find_language(name, header, str(path))) for name in languages]
    picked = ([normalize(cells[pick]) for pick in picks] for cells in rows)
    return Corpus(list(languages), picked, [path])


def _from_prefix(prefix: Path, languages: Sequence[str] | None, encoding: str | None) -> Corpus:
    files: dict[str, PathLike] = {}
    beside = prefix.parent.iterdir() if prefix.parent.is_dir() else []
    for path in sorted(beside, key=lambda path: (len(path.name), path)):  # train.de before .de.gz
        ending = _AFTER_PREFIX.fullmatch(path.name, len(prefix.name))
        if ending and path.name.startswith(prefix.name):
            files.setdefault(ending[1], path)
    for language in languages or ([] if files else ["LANGUAGE"]):
        if not matches(language, files):
            raise InputError(
                f"found neither the file {prefix} nor {prefix}.{language} (which may end in .gz, "
                f".xz, .bz2 or .txt). Check the path, or name the file, like {language}=FILE"
            )
    languages = languages or _languages_among(files, _NOT_ENDINGS, prefix)
    return _from_files(files, str(prefix), languages, encoding)


def _from_files(
    files: dict[str, PathLike], where: str, languages: Sequence[str] | None, encoding: str | None
) -> Corpus:
    languages = list(languages or files)
    paths = [Path(files[find_language(name, files, where)]).expanduser() for name in languages]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path")
    return Corpus(languages, read_parallel(paths, encoding), paths)


def _from_records(
    records: Iterable[tuple[int, Any]], where: str, unit: str, languages: Sequence[str] | None
) -> Corpus:
    """Records each name their own languages, so only the last one settles which there are."""
    names: dict[str, str] = {}  # canonical name -> as first written

    def checked() -> Iterator[tuple[int, dict[str, str | bool]]]:
        for number, record in records:
            if not isinstance(record, Mapping):
                raise InputError(f'{where}, {unit} {number}: a row is like {{"de": "Ein Hund."}}')
            if isinstance(record.get("translation"), Mapping):
                record = record["translation"]
            cells: dict[str, str | bool] = {}
            for key, cell in record.items():
                names.setdefault(name := canonical(str(key)), str(key))
                cells[name] = cell if isinstance(cell, str) else "" if cell is None else False
            yield number, cells

    spool = Spool(checked())
    languages = languages or _languages_among(names.values(), _NOT_COLUMNS, where)
    keys = [canonical(find_language(name, names.values(), where)) for name in languages]

    def rows() -> Iterator[list[str]]:
        for number, cells in spool:
            for key in keys:
                if cells.get(key) is False:
                    raise InputError(f"{where}, {unit} {number}: {key} must be a string or null")
            yield [normalize(cells.get(key, "")) for key in keys]

    return Corpus(list(languages), rows())


def _languages_among(names: Iterable[str], except_for: set[str], where: object) -> list[str]:
    found = [n.strip() for n in names if is_language(n) and canonical(n) not in except_for]
    if not found:
        raise InputError(f"found no language codes in {where}. Name the languages with --source")
    return found
