"""Private. The ways to translate from several sources, one module each."""

from tinymsnmt.multisource import concat, multi_encoder

__all__: list[str] = []

METHODS = {"concat": concat, "multi-encoder": multi_encoder}  # an ensemble needs no training
