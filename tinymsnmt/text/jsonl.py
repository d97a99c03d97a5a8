"""JSON Lines: an object for each row, flat or under "translation"."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.text.lines import read_lines


def read_jsonl(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. Numbers stay as they were written."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        try:
            yield number, decode(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "nested too deeply")
            raise InputError(
                f'{path}, line {number}: not JSON ({reason}). Write {{"de": ..., "en": ...}} a line'
            ) from None
