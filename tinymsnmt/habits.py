"""Private. What a model's training rows were like, which tells a Translator what it can read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinymsnmt.backend.arrays import Array

SPARE_PIECES = 10  # in the length limit of a translation, its EOS included
_OFTEN = 0.1  # of the rows


class Habits(NamedTuple):
    usual_length: int = 250  # 99% of the sources have at most this many pieces
    several_sentences: bool = False  # whether a row often has more than one
    length_ratio: float = 2.0  # hardly a target is longer than this times its source, and the spare

    @classmethod
    def of(cls, lengths: Array, sentences: Sequence[int]) -> "Habits":
        """From each row's lengths, the target's last, and the sentences in some of the rows."""
        source, target = lengths[:, :-1].max(axis=1), lengths[:, -1]
        ratio = np.quantile((target - SPARE_PIECES / 2) / source, 0.999, method="higher")
        return cls(
            int(np.quantile(source, 0.99, method="higher")),
            bool(np.mean(np.array(sentences) > 1) >= _OFTEN),
            round(max(2.0, float(ratio)), 2),
        )

    def widened(self, others: Sequence["Habits"]) -> "Habits":
        """For a model that has trained on the `others`' rows too."""
        return self._replace(
            usual_length=max(each.usual_length for each in (self, *others)),
            length_ratio=max(each.length_ratio for each in (self, *others)),
        )

    def output_limit(self, source_length: int) -> int:
        return int(self.length_ratio * source_length) + SPARE_PIECES
