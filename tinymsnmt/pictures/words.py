"""Attention between whole words, and each language's share of it.

A piece can end inside an Indic syllable, or between Arabic letters that join. Only words can be
drawn properly, or listed in a dictionary.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array
from tinymsnmt.text.subwords import END_PIECE, SPACE, UNKNOWN_PIECE
from tinymsnmt.text.tags import UNSPACED

END = "</s>"
_UNSPACED = re.compile(f"[{UNSPACED}]")  # in these scripts, pieces stand for words
ELIDED = r"([cdjlmnst]|\w*qu)['’]"  # a French word that has lost its vowel
_ELISION = re.compile(rf"{ELIDED} [aeiouhàâéèêîôœ]", re.I)  # as in l' homme


class Block(NamedTuple):
    """One source of one model."""

    language: str
    model: int
    words: list[str]
    weights: Array  # (target words, source words)
    mass: float  # the attention to its text, summed over the target pieces


class Alignment(NamedTuple):
    text: str
    words: list[str]
    blocks: list[Block]

    def label(self, block: Block) -> str:
        is_repeated = sum(other.language == block.language for other in self.blocks) > 1
        return block.language + f" ({block.model + 1})" * is_repeated


def shares(alignments: Sequence[Alignment]) -> dict[str, float]:
    """Each language's part of the attention to text. They sum to 1, if there is any."""
    masses: dict[str, float] = {}
    for alignment in alignments:
        for block in alignment.blocks:
            masses[block.language] = masses.get(block.language, 0.0) + block.mass
    return {language: mass / (sum(masses.values()) or 1) for language, mass in masses.items()}


def group_pieces(pieces: Sequence[str]) -> tuple[list[str], Array]:
    """The words, and a matrix (pieces, words) with a 1 where a piece is in a word."""
    words: list[str] = []
    index = []
    for piece in pieces:
        text = {END_PIECE: SPACE + END, UNKNOWN_PIECE: "\ufffd"}.get(piece, piece)
        if not (words and _continues(words[-1], text)):
            words.append("")
        words[-1] += text.removeprefix(SPACE)
        index.append(len(words) - 1)
    return words, np.eye(len(words))[index]


def _continues(word: str, piece: str) -> bool:
    if piece.startswith(SPACE):
        return False
    if not word or unicodedata.category(piece[0]).startswith("M"):  # a mark needs its letter
        return True
    if _UNSPACED.search(word[-1] + piece[0]) or _ELISION.fullmatch(f"{word} {piece[0]}"):
        return False
    return _is_in_words(word[-1]) == _is_in_words(piece[0])


def _is_in_words(character: str) -> bool:
    """Letters, marks, digits, and what joins them."""
    return unicodedata.category(character)[0] in "LMN" or character in "-'’\u200c\u200d\ufffd"
