"""Which line of a table is its header, and which delimiter parts its cells."""

import re
from collections.abc import Sequence
from pathlib import Path

from tinymsnmt.messages import InputError, note
from tinymsnmt.text.languages import NO_COLUMN, is_language, matches

HEADER_WITHIN = 20  # lines: a title may stand above the header
_LABEL = re.compile(r"[^\W\d][\w-]*( text| sentence| \(.*\))?", re.I)  # German, Hindi (India)
_COMMON_LABEL = re.compile(r"english|source|target|translation", re.I)

Readings = dict[str, list[list[str]]]  # the cells of the first lines, by each possible delimiter
Header = tuple[str, int, list[str]]  # the delimiter, the line's number (0: none), and the names


def find_header(readings: Readings, wanted: Sequence[str] | None, path: Path) -> Header:
    """The first line that names the most wanted languages. The caller reports any it lacks."""
    candidates = []
    for delimiter, rows in readings.items():
        for above, cells in enumerate(rows):
            # "Ja, Yes" looks like two codes, but not below a row of its own shape.
            is_first = not any(len(row) == len(cells) and all(row) for row in rows[:above])
            has_codes = is_first and sum(map(is_language, cells)) >= 2
            named = sum(bool(matches(language, cells)) for language in wanted or [])
            if (named or has_codes) and not _is_data(cells, rows):
                candidates.append((-named, above, -len(cells), delimiter))
    if not candidates:
        first = max((next(filter(any, rows), []) for rows in readings.values()), key=len)
        codes = " ".join(wanted or ["de", "en"])
        raise InputError(
            f"{path} has no header that names its languages: it starts with {first!s:.80}. "
            f"Write codes such as {codes} above the sentences, in place of any other names, with "
            f"{' or '.join(map(repr, readings))} between them. Or, with no header, name the "
            f"columns in order, like --columns {codes}, where {NO_COLUMN} skips a column"
        )
    _, above, _, delimiter = min(candidates)
    if any("".join(row).strip() for row in readings[delimiter][:above]):
        note(f"{path}: line {above + 1} is taken as the header, and what is above it is left out")
    return delimiter, above + 1, readings[delimiter][above]


def _is_data(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether its codes are in columns of codes, like "de,en,Hund" under "from,to,term"."""
    others = [row for row in rows if len(row) == len(cells) and row != cells]
    return any(
        is_language(name) and name in column and sum(not is_language(x) for x in column) <= 1
        for name, *column in zip(cells, *others, strict=True)
    )


def fit_columns(readings: Readings, columns: Sequence[str], path: Path) -> Header:
    """Takes the delimiter that gives the most lines a cell for each of `columns`."""
    fits = {d: sum(len(row) == len(columns) for row in rows) for d, rows in readings.items()}
    delimiter, *tied = [d for d in fits if fits[d] == max(fits.values())]
    if tied and fits[delimiter] and len(columns) > 1:
        raise InputError(f"{path}: both {delimiter!r} and {tied[0]!r} fit --columns. Add a header")
    rows = [(n, row) for n, row in enumerate(readings[delimiter], 1) if "".join(row).strip()]
    (number, first), *rest = rows or [(0, [])]
    named = [name for name in columns if name != NO_COLUMN]
    if all(matches(x, first) for x in named) and not _is_data(first, readings[delimiter]):
        if not all(x == NO_COLUMN or matches(x, first[k : k + 1]) for k, x in enumerate(columns)):
            note(f"{path}: its header gives the order of the columns, and --columns does not")
        return delimiter, number, first

    def is_labels(row: list[str]) -> bool:
        cells = zip(columns, row, strict=False)
        return all(_LABEL.fullmatch(cell.strip()) for name, cell in cells if name != NO_COLUMN)

    stands_out = rest and not any(is_labels(row) for _, row in rest)
    if is_labels(first) and (stands_out or any(map(_COMMON_LABEL.match, first))):
        note(
            f"warning: {path}, line {number} looks like a header, but is read as a row. "
            f"If it is one, remove it, or write {' and '.join(named)} in it"
        )
    return delimiter, 0, list(columns)
