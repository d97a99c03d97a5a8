"""Python values that a loop would misread are refused, and the natural ones are read."""

from pathlib import Path

import numpy as np
import pytest

import tinymsnmt
from tinymsnmt import InputError

LINES = ["a dog runs over the hill", "two cats sleep in the sun"]
ROWS = [{"de": "Hund", "en": LINES[0]}, {"de": "Katzen", "en": LINES[1]}]


class Frame:
    """Like a data frame, it yields the names of its columns."""

    columns = ("de", "en")

    def __iter__(self):
        return iter(self.columns)


MISREAD = [Frame(), dict(enumerate(LINES)), set(LINES), None, 3, b"ab", np.array("ab")]


@pytest.mark.parametrize("given", [*MISREAD, Path("ref.txt"), "ab"], ids=lambda x: type(x).__name__)
def test_score_refuses(given):
    for arguments in (given, given), (given, LINES), (LINES, given), ([LINES, given], LINES):
        with pytest.raises(InputError, match=r"give a list of sentences|list of strings"):
            tinymsnmt.score(*arguments)


@pytest.mark.parametrize("kind", [tuple, iter, np.array, lambda x: dict(enumerate(x)).values()])
def test_score_reads_anything_in_order(kind):
    assert tinymsnmt.score(kind(LINES), kind(LINES))[0].chrf == 100


@pytest.mark.parametrize("given", [*MISREAD, {"de": LINES}, LINES], ids=lambda x: type(x).__name__)
def test_a_corpus_is_refused(given, tmp_path):
    cause = r'to_dict\("records"\)' if isinstance(given, Frame) else "rows?|name|--train"
    with pytest.raises(InputError, match=cause):
        tinymsnmt.read_corpus(given)
    with pytest.raises(InputError, match=cause):
        tinymsnmt.train(given, source=["de"], target="en", out=tmp_path / "model")


def test_the_rows_of_a_data_frame_may_have_gaps():
    rows = [ROWS[0] | {"de": np.nan}, {key: np.str_(text) for key, text in ROWS[1].items()}]
    assert list(tinymsnmt.read_corpus(rows)) == [ROWS[0] | {"de": ""}, ROWS[1]]
