"""Concatenation (Dabre, Cromieres and Kurohashi 2017, section 3).

The sources are joined into one long sentence, in a fixed order, and an ordinary one-source model
reads it. In the paper there is no delimiter: the model learns by itself where each language ends.
Jumps follow a track through each source, so with them each source ends with EOS.
"""

from collections.abc import Sequence

from tinymsnmt.models.decodable import EOS


def encoder_languages(languages: Sequence[str]) -> list[list[str]]:
    """One encoder reads all the languages, with one vocabulary."""
    return [list(languages)]


def encoder_inputs(sentences: Sequence[list[int]], has_tracks: bool = False) -> list[list[int]]:
    """No piece spans a space, so joining the pieces equals joining the text with spaces."""
    if has_tracks:
        return [[piece for sentence in sentences for piece in (*sentence, EOS)]]
    return [[piece for sentence in sentences for piece in sentence] + [EOS]]
