"""What a search needs from a model. An ensemble offers the same, so there is one beam search."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace
from tinymsnmt.nn.packing import Ids

UNK, BOS, EOS = 0, 1, 2  # unknown, beginning and end of sentence, in every vocabulary
MAX_BEAM = 1000

Sources = Sequence[Sequence[Ids]]  # [encoder][sentence]; each sentence ends with EOS
Targets = Sequence[Sequence[int]]  # [sentence], likewise


def has_text(side: Sequence[Ids]) -> Array:
    """(B,) on the host: which sentences are more than EOS."""
    return np.array([any(piece != EOS for piece in ids) for ids in side])


def silence_empty(values: Array, side: Sequence[Ids]) -> None:
    """Zeroes the values (B, S, .) of empty sources, or a model new to them would read "stop"."""
    if len(empty := np.flatnonzero(~has_text(side))):
        values[namespace(values).asarray(empty)] = 0


class Decodable(Protocol):
    """A state has a row for each hypothesis. The rows of one sentence stay together, in order."""

    encoder_count: int

    def start(self, sources: Sources) -> Any:
        """Encodes the sources. The state has one row for each sentence."""

    def step(self, state: Any, previous: Array) -> tuple[Array, Any]:
        """Feeds each row its previous piece. Returns log-probabilities (rows, V) and a state.

        The state's `attention` lists the step's weights (rows, S) for each encoder.
        """

    def reorder(self, state: Any, rows: Array) -> Any:
        """The state of these rows. A row may be repeated or left out."""
