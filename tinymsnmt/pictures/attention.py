"""Where each piece of a translation looked, and the same between whole words."""

from dataclasses import dataclass

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.pictures.page import picture
from tinymsnmt.pictures.words import Alignment, Block, group_pieces
from tinymsnmt.text.subwords import END_PIECE


@dataclass(frozen=True)
class SourceAttention:
    language: str
    model: int  # which member of an ensemble, from 0
    pieces: list[str]
    weights: Array  # (target pieces, source pieces)


@dataclass(frozen=True)
class Attention:
    """A translation, and where each of its pieces looked. An encoder's weights sum to 1 a row."""

    text: str
    pieces: list[str]
    sources: list[SourceAttention]

    @property
    def sources_compete(self) -> bool:
        """Whether the languages share one attention, so that their shares of it mean something."""
        total = sum(source.weights.sum() for source in self.sources) / len(self.pieces)
        return bool(total < 1.5) or len({source.language for source in self.sources}) == 1

    def _repr_html_(self) -> str:
        """A heat map, in a notebook."""
        return picture(align_words(self), self.sources_compete)


def align_words(attention: Attention) -> Alignment:
    """A source word gets the sum over its pieces, and a target word the mean."""
    words, to_target = group_pieces(attention.pieces)
    to_target /= to_target.sum(axis=0)
    blocks = []
    for source in attention.sources:
        own, to_source = group_pieces(source.pieces)
        # The end of a source belongs to no language: concat has one for all of them.
        is_text = np.array([piece != END_PIECE for piece in source.pieces], bool)
        mass = float(source.weights[:, is_text].sum())
        weights = to_target.T @ source.weights @ to_source
        blocks.append(Block(source.language, source.model, own, weights, mass))
    return Alignment(attention.text, words, blocks)
