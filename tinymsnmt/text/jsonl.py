"""JSON: an object for each row, one on each line or all in an array."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError
from tinymsnmt.text.lines import MAX_LINE, as_text, checked, open_bytes

_BETWEEN_ROWS = re.compile(r"[\s,\[\]\ufeff]+")


def read_json(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    """Each row's line number and value, a row at a time. Numbers stay as they were written.

    `json.load` would hold a whole array in memory, and could not stop at a row that never ends.
    """
    decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).raw_decode
    text, start, number, open_arrays = "", 0, 1, 0
    with open_bytes(path) as stream, as_text(stream, encoding) as file:
        while True:
            if len(text) - start <= MAX_LINE and (more := file.read(2 * MAX_LINE)):
                text, start = text[start:] + more, 0
            if start == len(text):
                break
            if gap := _BETWEEN_ROWS.match(text, start):
                open_arrays += gap[0].count("[") - gap[0].count("]")
                end = gap.end()
            else:
                try:
                    row, end = decode(text, start)
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", "nested too deeply")
                    end = len(text) if "Unterminated" in reason else getattr(error, "pos", 0) + 1
                    checked(text[start:end], path, number)
                    raise InputError(
                        f"{path}, line {number}: not JSON ({reason}). Mend the row"
                    ) from None
                checked(text[start:end], path, number)
                yield number, row
            number, start = number + text.count("\n", start, end), end
    if open_arrays:
        raise InputError(f"{path}, line {number}: [ and ] do not pair up. Check that it is whole")
