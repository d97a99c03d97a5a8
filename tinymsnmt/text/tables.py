"""TSV and CSV: a column for each language."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat, tee
from pathlib import Path

from tinymsnmt.messages import InputError
from tinymsnmt.text.header import HEADER_WITHIN, find_header, fit_columns
from tinymsnmt.text.languages import NO_COLUMN, Opened, is_language, is_row_name, languages_among
from tinymsnmt.text.lines import read_lines
from tinymsnmt.text.sentences import EXPORT, XML_START

_Lines = Iterator[tuple[int, str]]  # with their numbers
_Rows = Iterator[tuple[int, list[str]]]


def open_table(
    path: Path,
    delimiters: str,
    wanted: Sequence[str] | None,
    encoding: str | None,
    columns: Sequence[str] | None,
) -> Opened:
    lines = enumerate((x.replace("\r", " ") + "\n" for x in read_lines(path, encoding)), 1)
    start = []
    for number, line in islice(lines, HEADER_WITHIN):
        start.append((number, line))
        if not (columns or path.is_file()) and sum(map(is_language, re.split('[\t,;"]', line))) > 1:
            break  # rows on a pipe must not wait for later ones
    first = next((line for _, line in start if line.strip()), "")
    if not (first or columns):
        raise InputError(f"{path} is empty. Check the file")
    if XML_START.match(first):
        raise InputError(f"{path} is XML, such as XLIFF, and not a table. {EXPORT}")
    has_tabs = any("\t" in line for _, line in start)
    if delimiters == "\t" and not (has_tabs or columns) and re.search("[,;]", first):
        delimiters = ",;\t"  # a CSV file under another name, if its header says so
    readings = {d: [_cells([x[: csv.field_size_limit()]], d) for _, x in start] for d in delimiters}
    delimiter, header_line, header = (
        fit_columns(readings, columns, path) if columns else find_header(readings, wanted, path)
    )
    body = chain(start[header_line:], lines)
    # In TSV a quotation mark is text, unless even the header is quoted.
    if delimiters != "\t" or (header_line and start[header_line - 1][1].startswith('"')):
        rows = _csv_rows(body, header_line, delimiter, path)
    else:
        rows = _tsv_rows(body, len(header))

    def read(names: list[str]) -> Iterator[list[str]]:
        picks = [header.index(name) for name in names]
        pending = 0  # empty rows, held back because those at the end do not count
        for number, cells in rows:
            if not "".join(cells).strip() or (header_line and len(cells) > 1 and cells == header):
                pending += 1
                continue
            if len(cells) != len(header):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells in a table of {len(header)} "
                    f"columns. Look for a missing or extra {delimiter!r}"
                )
            yield from repeat([], pending)
            yield [cells[pick] for pick in picks]
            pending = 0

    examples = (zip(header, row, strict=False) for row in readings[delimiter][header_line:])
    with_text = {name for row in examples for name, cell in row if " " in cell.strip()}
    named = [name for name in header if name != NO_COLUMN and not is_row_name(name, with_text)]
    languages = named if columns else languages_among(header, with_text)
    return Opened(str(path), header, languages, read, [path])


def _cells(lines: Iterable[str], delimiter: str, strict: bool = False) -> list[str]:
    """Of the first row, as a spreadsheet reads it."""
    return next(csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True))


def _csv_rows(lines: _Lines, above: int, delimiter: str, path: Path) -> _Rows:
    texts, number = (line for _, line in lines), above + 1
    reader = csv.reader(texts, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            yield number, cells
            number = above + reader.line_num + 1
    except csv.Error as error:
        problem = f'{error}. Close each quoted cell, and write " in it as ""'
        if "field limit" in str(error):
            problem = f"a cell is over the limit of {csv.field_size_limit():,} characters. "
            problem += "Split it, or close its quotation mark"
        raise InputError(f"{path}, line {number}: {problem}") from None


def _tsv_rows(lines: _Lines, width: int) -> _Rows:
    while numbered := next(lines, None):
        number, line = numbered
        cells = [_unquote(cell) for cell in line.removesuffix("\n").split("\t")]
        if width > 1 and (len(cells) != width or cells[-1].startswith('"')):
            # A quoted cell may hold tabs or line breaks. With both, it has swallowed rows.
            lines, ahead = tee(lines)
            with suppress(csv.Error):
                quoted = _cells(chain([line], (text for _, text in ahead)), "\t", strict=True)
                if len(quoted) == width and len({"\t", "\n"} & set("".join(quoted))) == 1:
                    cells, lines = quoted, ahead
            del ahead  # or it would keep every later line in memory
        yield number, cells


def _unquote(cell: str) -> str:
    """Spreadsheets quote a TSV cell that has a quotation mark in it, and double that mark."""
    if '""' in cell and re.fullmatch(r'"([^"]|"")*"', cell := cell.strip()):
        return cell[1:-1].replace('""', '"')
    return cell
