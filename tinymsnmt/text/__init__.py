"""Corpora, their file formats, and subwords. Knows nothing of models."""
