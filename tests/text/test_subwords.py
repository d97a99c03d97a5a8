import random
import re

import numpy as np
import pytest

from tinymsnmt import InputError
from tinymsnmt.models.decodable import BOS, EOS, UNK
from tinymsnmt.text.normalize import normalize
from tinymsnmt.text.shifts import first_suspect_row
from tinymsnmt.text.subwords import Subwords

AWKWARD = ["use </s> or <unk> here", "<s> a▁b ▁ ▅", "… ² ， ﬁ", "می\u200cخواهم क्\u200dष", "5\xa0km"]


def test_awkward_text_is_ordinary_text():
    subwords = Subwords.learn(AWKWARD, 100)
    assert subwords.pieces([UNK, BOS, EOS]) == [
        "<unknown piece>",
        "<sentence start>",
        "<sentence end>",
    ]
    for sentence in AWKWARD:
        assert normalize(sentence) == sentence
        assert min(subwords.encode(sentence)) > EOS
        assert subwords.decode([*subwords.encode(sentence), EOS]) == sentence


@pytest.mark.parametrize("seed", range(10))
def test_any_normalised_text_survives_the_round_trip(seed):
    rng = random.Random(seed)
    ranges = [(0, 0x400), (0x900, 0x980), (0x2000, 0x2070), (0x2580, 0x2588), (0x1F400, 0x1F410)]
    alphabet = [chr(rng.randrange(*rng.choice(ranges))) for _ in range(150)] + [" "] * 20
    sentences = [normalize("".join(rng.choices(alphabet, k=rng.randrange(40)))) for _ in range(60)]
    subwords = Subwords.learn(sentences[:30], 400, characters="".join(sentences))
    assert [normalize(sentence) for sentence in sentences] == sentences
    assert [subwords.decode(subwords.encode(sentence)) for sentence in sentences] == sentences


def test_characters_of_very_long_lines_are_kept():
    long = "ஒரு நாய் " * 400 + "ஃ"
    subwords = Subwords.learn([long], 50)
    assert subwords.decode(subwords.encode(long)) == long


def test_too_small_a_size_names_the_smallest_that_works():
    chinese = ["".join(map(chr, range(0x4E00 + n, 0x4E0A + n))) for n in range(0, 300, 10)]
    with pytest.raises(InputError) as error:
        Subwords.learn(chinese, 100)
    smallest = int(re.search(r"works is (\d+)", str(error.value))[1])
    assert len(Subwords.learn(chinese, smallest)) == smallest
    with pytest.raises(InputError):
        Subwords.learn(chinese, smallest - 1)


@pytest.mark.parametrize(("rows", "start", "shift"), [(60, 0, 1), (3000, 1700, -2), (900, 300, 40)])
def test_a_shift_is_found_and_placed(rows, start, shift):
    rng = np.random.default_rng(0)
    a = rng.lognormal(4, 0.4, rows)
    b = a * rng.lognormal(0, 0.15, rows)
    assert first_suspect_row(a, b) is None
    b[start:] = np.roll(b[start:], shift)
    assert first_suspect_row(a, b) == pytest.approx(start, abs=110)


def test_too_little_evidence_is_no_shift():
    assert first_suspect_row([3, 50, 4], [50, 4, 3]) is None
    assert first_suspect_row([7] * 500, [9] * 500) is None
