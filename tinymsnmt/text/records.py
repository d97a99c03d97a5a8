"""Rows that each name their own languages: from JSON, TMX or Python."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError, note
from tinymsnmt.text.languages import Opened, canonical, is_language, languages_among
from tinymsnmt.text.spool import Spool


def open_records(records: Iterable[tuple[int, Any]], path: Path | None = None) -> Opened:
    """Reads them all, since only the last one settles which languages there are."""
    where = str(path or "the corpus")
    place = f"{where}, {'line' if path else 'row'}"
    names: dict[str, str] = {}  # canonical name -> as first written
    shapes: set[frozenset[str]] = set()  # the names that occur in one row
    with_text: set[str] = set()

    def checked() -> Iterator[tuple[int, dict[str, str | None]]]:
        for number, record in records:
            if not isinstance(record, Mapping):
                raise InputError(f'{place} {number}: a row is like {{"de": "Ein Hund."}}')
            is_nested = isinstance(record.get("translation"), Mapping)
            cells: dict[str, str | None] = {}  # None: not text, which matters only if it is read
            for key, cell in (record["translation"] if is_nested else record).items():
                written = names.setdefault(name := canonical(str(key)), str(key))
                cells.setdefault(name, _text_of(cell))
                if is_nested or " " in (cells[name] or ""):
                    with_text.add(written)
            shapes.add(frozenset(cells))
            yield number, cells

    spool = Spool(checked())
    if not shapes:
        raise InputError(f"{where} is empty: it has no rows. Check the file")
    variants = defaultdict[str, list[str]](list)
    for name in filter(is_language, names):
        variants[name.partition("-")[0]].append(name)
    # en, en-US and en-GB are one language, unless a row tells them apart.
    merged = {
        language: own
        for language, own in variants.items()
        if len(own) > 1 and all(len(shape.intersection(own)) < 2 for shape in shapes)
    }
    merged_into = {names[x]: names.get(base, base) for base, own in merged.items() for x in own}

    def read(chosen: list[str]) -> Iterator[list[str]]:
        keys = list(map(canonical, chosen))
        groups = [[x for x in merged.get(key, [key]) if x == key or x not in keys] for key in keys]
        for key, group in zip(keys, groups, strict=True):
            others = set(variants.get(key, [])).difference(keys)
            if len(group) > 1:
                note(f"{where}: reading {', '.join(names[x] for x in group)} as {key}")
            elif any(key not in shape and shape & others for shape in shapes):
                note(f"{where}: rows with only a variant of {key} count as having no {key}")
        for number, cells in spool:
            row = [next((cells[key] for key in group if key in cells), "") for group in groups]
            if None in row:
                name = chosen[row.index(None)]
                raise InputError(
                    f"{place} {number}: {name} must be a string or null. If it is a whole column, "
                    'save the table by rows, as pandas does with to_json(orient="records")'
                )
            yield row

    languages = [merged_into.get(x, x) for x in languages_among(names.values(), with_text)]
    all_names = [*names.values(), *(merged.keys() - names.keys())]
    return Opened(where, all_names, list(dict.fromkeys(languages)), read, [path] if path else [])


def _text_of(cell: object) -> str | None:
    """None if it is not text. A data frame's rows have NaN for an empty cell."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return str(cell) if isinstance(cell, str) else None
