"""Checks the rows that a caller hands to a Translator."""

from collections.abc import Iterable, Mapping

from tinymsnmt.messages import InputError
from tinymsnmt.text.arguments import in_order
from tinymsnmt.text.corpus import Row
from tinymsnmt.text.languages import find_languages
from tinymsnmt.text.normalize import normalize


def sentences_of(
    rows: Iterable[Row | str], languages: list[str], optional: list[str]
) -> list[list[str]]:
    """[row][language], normalised. An `optional` language that a row lacks is empty."""
    example = "{" + ", ".join(f'"{language}": ...' for language in languages) + "}"
    sentences = []
    for number, row in enumerate(in_order(rows, "rows"), 1):
        if isinstance(row, str) and len(languages) == 1:
            row = {languages[0]: row}
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} must be like {example}")
        keys = find_languages(languages, map(str, row), f"row {number}", optional)
        cells = [row[keys[name]] if name in keys else None for name in languages]
        cells = [None if cell != cell else cell for cell in cells]  # a data frame's NaN
        if not all(isinstance(cell, str | None) for cell in cells):
            raise InputError(f"row {number}: each sentence must be a string or None")
        sentences.append([normalize(cell or "") for cell in cells])
    return sentences
