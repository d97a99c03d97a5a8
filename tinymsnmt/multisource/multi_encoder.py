"""The multi-encoder method (Zoph and Knight 2016; section 3.1.1 of Dabre et al.).

Each source has its own vocabulary, encoder and attention, and the decoder sees their contexts side
by side. In the Transformer, each decoder layer attends to the sources in turn. Both models take
any number of encoders; this file feeds them.
"""

from collections.abc import Sequence

from tinymsnmt.models.decodable import EOS


def encoder_languages(languages: Sequence[str]) -> list[list[str]]:
    return [[language] for language in languages]


def encoder_inputs(sentences: Sequence[list[int]], has_tracks: bool = False) -> list[list[int]]:
    return [[*sentence, EOS] for sentence in sentences]
