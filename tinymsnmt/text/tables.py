"""TSV and CSV: a column for each language."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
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
    lines: Iterator[tuple[int, str]] = enumerate(read_lines(path, encoding), 1)
    delimiters = ",;\t" if is_csv else "\t"
    if columns:
        header, start = (
            list(columns),
            list(islice(((n, x) for n, x in lines if x.strip()), _HEADER_WITHIN)),
        )
        delimiter, line = _delimiter_of([x for _, x in start], delimiters, len(header), path), ""
        if start and all(matches(name, _cells(start[0][1], delimiter)) for name in header):
            line = start.pop(0)[1]  # it has a header after all, which knows the order best
            header = _cells(line, delimiter)
        lines = chain(start, lines)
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


def _delimiter_of(lines: list[str], delimiters: str, width: int, path: Path) -> str:
    """The one that gives the most lines the right number of cells."""
    fits = {d: sum(len(_cells(line, d)) == width for line in lines) for d in delimiters}
    best = [d for d in delimiters if fits[d] == max(fits.values())]
    if len(best) > 1 and fits[best[0]] and width > 1:
        raise InputError(f"{path}: both {best[0]!r} and {best[1]!r} fit --columns. Add a header")
    return best[0]


def _unquote(cell: str) -> str:
    """Spreadsheets quote a TSV cell that has a quotation mark in it, and double that mark."""
    if '""' in cell and re.fullmatch(r'"([^"]|"")*"', cell := cell.strip()):
        return cell[1:-1].replace('""', '"')
    return cell


def _find_header(
    lines: Iterator[tuple[int, str]], delimiters: str, wanted: Sequence[str] | None, path: Path
) -> tuple[str, str]:
    """The first line that names all wanted languages, or else the one that comes closest."""
    best, best_found = None, 0
    widths: set[tuple[str, int]] = set()  # of the lines above, where they were full
    for number, line in lines:
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            cells = _cells(line, delimiter)
            # "Ja, Yes" looks like two codes, but not below a row of its own shape.
            languages = sum(map(is_language, cells)) * ((delimiter, len(cells)) not in widths)
            if all(cells):
                widths.add((delimiter, len(cells)))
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

    rows: Iterator[list[str]] = ([*map(_unquote, x.split(delimiter))] for x in texts())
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
