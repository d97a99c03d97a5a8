"""Pooled corpora (the second paper's "multi-source").

The bilingual corpora are put one after another, with one source vocabulary and no language tags.
An ordinary model learns from them all, and reads one language at a time. Given several sources of
one sentence, it is an ensemble with itself (Firat et al.'s late averaging).
"""

from collections.abc import Sequence

from tinymsnmt.multisource.concat import encoder_inputs, encoder_languages

__all__ = ["encoder_inputs", "encoder_languages", "separate"]


def separate(row: Sequence[str]) -> list[list[str]]:
    """A row's sources and target -> a bilingual example for each source that it has.

    A row with no source gives one empty example, so that it is counted as left out.
    """
    *sources, target = row
    return [[source, target] for source in sources if source] or [["", target]]
