"""The settings that follow from the corpus, where neither a flag nor the preset gives them."""

from collections.abc import Collection
from dataclasses import replace

from tinymsnmt.settings import Settings

ENOUGH_ROWS = 27_000
_WITH_ENOUGH = {"lstm": (10, 100), "transformer": (15, 400)}  # epochs, and steps of warm-up
_BATCH_SIZE, _PATIENCE = 64, 5
_PIECES = {"tiny": 500, "small": 4000}  # for one language


def fit_to_rows(settings: Settings, rows: int) -> Settings:
    """An eighth of the rows get twice the epochs, in batches of half the size, and so on."""
    scale = max(1, ENOUGH_ROWS / rows) ** (1 / 3)
    epochs, warmup_steps = _WITH_ENOUGH[settings.arch]
    if not (settings.epochs or settings.steps):
        settings = replace(settings, epochs=round(epochs * scale))
    if not (settings.batch_size or settings.batch_tokens):
        settings = replace(settings, batch_size=round(_BATCH_SIZE / scale))
    if settings.warmup_steps is None:
        settings = replace(settings, warmup_steps=round(warmup_steps / scale))
    if settings.patience is None:  # there is a validation in each epoch
        settings = replace(settings, patience=round(_PATIENCE * scale))
    return settings


def vocab_size(settings: Settings, languages: Collection[str], alphabet: Collection[str]) -> int:
    """A vocabulary grows with its languages, and has room for twice their characters."""
    return settings.vocab_size or max(_PIECES[settings.preset] * len(languages), 2 * len(alphabet))
