"""Private. Corpora, their file formats, and subwords. Knows nothing of models."""

__all__: list[str] = []
