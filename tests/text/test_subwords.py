import random
import re
import unicodedata

import numpy as np
import pytest

from tinymsnmt import InputError
from tinymsnmt.models.decodable import BOS, EOS, UNK
from tinymsnmt.text.normalize import normalize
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


def test_raw_text_is_normalised():
    subwords = Subwords.learn(iter(["Gru\u0308n\tist\0 gut\n", "", "a\ud800"]), 50)
    ids = subwords.encode(" Gru\u0308n\nist ")
    assert ids == subwords.encode("Grün ist")
    assert UNK not in ids
    assert Subwords(subwords.proto).decode(np.array(ids)) == "Grün ist"
    assert (subwords.encode(""), subwords.decode([])) == ([], "")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Subwords.learn([], 50),
        lambda: Subwords.learn([" ", "\n"], 50),
        lambda: Subwords.learn("one sentence", 50),
        lambda: Subwords.learn([None], 50),
        lambda: Subwords.learn(["a"], 50.5),
        lambda: Subwords.learn(["a"], 50).encode(["a"]),
        lambda: Subwords.learn(["a"], 50).decode([50]),
        lambda: Subwords.learn(["a"], 50).pieces([-1]),
        lambda: Subwords(b"not a model"),
        lambda: Subwords(b""),
    ],
)
def test_mistakes_are_input_errors(mistake):
    with pytest.raises(InputError):
        mistake()


def test_only_a_line_that_shows_nothing_loses_its_invisible_characters():
    assert {normalize(x) for x in ["\u200b", "\u200e \u2060\xa0", "\xad\ufe0f", "\u3164"]} == {""}
    assert normalize("\u200ea\u200b") == "\u200ea\u200b"


def test_long_runs_of_accents_are_composed_as_short_ones_are():
    text = "".join(random.Random(0).choices("ao한\u0301\u0316\u0323\u0344\u0f73\u0f71", k=3000))
    assert normalize(text) == unicodedata.normalize("NFC", text)
    run = normalize("a" + "\u0301\u0316" * 40_000)
    assert run == "á" + "\u0316" * 40_000 + "\u0301" * 39_999
