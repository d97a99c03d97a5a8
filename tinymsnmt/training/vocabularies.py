"""From the training text to a System with its subwords, which has no network yet."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from tinymsnmt.messages import note
from tinymsnmt.settings import Settings
from tinymsnmt.system import System
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training import recipe
from tinymsnmt.training.data import Data, Text

SUBWORD_SAMPLE = 100_000  # rows; subwords are learned from at most this many, evenly spaced


def fit_settings(settings: Settings, data: Data) -> Settings:
    """Fills in what the preset leaves to the corpus. Borrowed pieces may have fewer tags."""
    if data.target:
        settings = replace(settings, copy_tags=min(settings.copy_tags, len(data.target.tags)))
    return recipe.fit_to_rows(settings, len(data.train))


def learn_system(text: Text, settings: Settings, kept: Sequence[Subwords | None] = ()) -> System:
    """`kept` has, for each encoder and for the target, the subwords that need no learning."""
    groups = [*settings.encoder_languages, [settings.target]]
    subwords: list[Any] = list(kept or [None] * len(groups))
    # The largest alphabet goes first, so that an error gives a size that works for all.
    for k in sorted(range(len(groups)), key=lambda k: -len(text.alphabet(groups[k]))):
        if subwords[k] is None:
            subwords[k] = _learn_subwords(text, groups[k], settings)
        elif unknown := subwords[k].lacks(text.alphabet(groups[k])):
            note(
                f"warning: the pieces of --target-subwords lack {len(unknown)} characters of "
                f"{text.name}, so the model cannot write them: {' '.join(unknown[:20])}"
            )
    return System(settings, subwords[:-1], subwords[-1])


def _learn_subwords(text: Text, languages: list[str], settings: Settings) -> Subwords:
    """Uses rows that training will leave out too, so no other language affects the result."""
    size = recipe.vocab_size(settings, languages, text.alphabet(languages))
    rows = islice(text.only(languages), 0, None, -(-len(text) // SUBWORD_SAMPLE))
    subwords = Subwords.learn((x for row in rows for x in row), size, text.alphabet(languages))
    if settings.vocab_size and len(subwords) < size:
        note(f"the {'+'.join(languages)} text gives only {len(subwords):,} pieces, not {size:,}")
    return subwords.with_tags(settings.copy_tags)
