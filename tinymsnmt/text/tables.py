"""TSV and CSV: a column for each language."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from tinymsnmt.messages import InputError
from tinymsnmt.text.languages import is_language, matches
from tinymsnmt.text.lines import read_lines

_HEADER_WITHIN = 20  # lines: a title may stand above the header


def read_table(
    path: Path,
    is_csv: bool,
    wanted: Sequence[str] | None,
    encoding: str | None,
    columns: Sequence[str] | None,
) -> tuple[list[str], Iterator[list[str]]]:
    """The names of the columns, and the rows."""
    lines = enumerate(read_lines(path, encoding), 1)
    delimiters = ",;\t" if is_csv else "\t"
    if columns:
        header = list(columns)
        number, line = next(((n, text) for n, text in lines if text.strip()), (0, ""))
        delimiter = min(delimiters, key=lambda d: len(_cells(line, d)) != len(header))
        cells = _cells(line, delimiter)
        if not all(matches(name, cells) for name in header):  # else it has a header after all
            lines, line = chain([(number, line)], lines), ""  # type: ignore[assignment]
    else:
        line, delimiter = _find_header(lines, delimiters, wanted, path)
        header = _cells(line, delimiter)
    # In TSV a quotation mark is text, unless even the header is quoted.
    quoted = is_csv or line.startswith('"')
    return header, _rows(lines, delimiter, quoted, len(header), path)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.replace("\r", "")], delimiter=delimiter))
    except csv.Error:
        return []


def _find_header(
    lines: Iterator[tuple[int, str]], delimiters: str, wanted: Sequence[str] | None, path: Path
) -> tuple[str, str]:
    """The first line that names all wanted languages, or else the one that comes closest."""
    best, best_found = None, 0
    for number, line in lines:
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            cells = _cells(line, delimiter)
            languages = sum(map(is_language, cells))
            named = sum(bool(matches(language, cells)) for language in wanted or [])
            if named == len(wanted) if wanted else languages >= 2:
                return line, delimiter
            if (found := max(named, languages >= 2)) > best_found:
                best, best_found = (line, delimiter), found
        if number >= _HEADER_WITHIN:
            break
    if best is None:
        raise InputError(
            f"{path} has no header that names its languages. Add one, "
            f"or name the columns in order, like --columns {' '.join(wanted or ['de', 'fr', 'en'])}"
        )
    return best  # the caller reports the language that it lacks


def _rows(
    lines: Iterable[tuple[int, str]], delimiter: str, quoted: bool, width: int, path: Path
) -> Iterator[list[str]]:
    numbers: list[int] = []  # of the lines that make up the current row

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line.removesuffix("\r").replace("\r", " ") + "\n"

    rows: Iterator[list[str]] = (text.split(delimiter) for text in texts())
    if quoted:
        rows = csv.reader(texts(), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in rows:
            if any(cell.strip() for cell in cells):
                if len(cells) != width:
                    raise InputError(
                        f"{path}, line {numbers[0]}: {len(cells)} cells in a table of {width} "
                        f"columns. Look for a missing or extra {delimiter!r}"
                    )
                yield cells
            numbers.clear()
    except csv.Error as error:
        raise InputError(
            f'{path}, line {numbers[0]}: {error}. Close each quoted cell, and write " in it as ""'
        ) from None
