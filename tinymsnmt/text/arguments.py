"""What a caller gave as a list, checked so that looping over it cannot misread it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tinymsnmt.messages import InputError


def in_order(given: Any, what: str) -> Iterator[Any]:
    """The items of a list, array, generator or the like. `what` names them, as in "sentences".

    A loop would give a data frame's column names, a dict's keys, a string's letters, and a set's
    items in any order. So those are refused.
    """
    if hasattr(given, "columns"):
        raise InputError(
            f"give a list of {what}, not a data frame. Its rows are "
            'frame.to_dict("records"), and the sentences of one language are list(frame["en"])'
        )
    if not isinstance(given, Mapping | set | frozenset | str | bytes):
        with suppress(TypeError):
            return iter(given)
    kind = "None" if given is None else f"a value of type {type(given).__name__}"
    raise InputError(f"give a list of {what}, in order, not {kind}")
