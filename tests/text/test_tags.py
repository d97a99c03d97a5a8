import pytest

from tests.helpers import TRAIN
from tinymsnmt import Subwords
from tinymsnmt.text.subwords import TAGS
from tinymsnmt.text.tags import rare_units, tag_source, tag_target

DE, EN = (Subwords.learn([row[x] for row in TRAIN], 500).with_tags(4) for x in ("de", "en"))


@pytest.mark.parametrize(
    ("sentence", "units"),
    [
        ("Das Kind sieht eine Uhr.", []),
        ("Okonkwo sieht 12,5 Uhr (H1N1), 12.", ["Okonkwo", "12", "5", "H1N1"]),
        (
            "Das Kind https://a.example/b?c=1. Uhr a.b@c.example.",
            ["https://a.example/b?c=1", "a.b@c.example"],
        ),
        ("Das Kind 👍🏽 हिन्दी", ["👍🏽", "हिन्दी"]),
        ("2019年北京", ["2019", "年", "北", "京"]),
    ],
)
def test_what_is_rare(sentence, units):
    known = DE.with_tags(0).knows
    found = rare_units([(sentence, DE)], EN, 16)
    assert [unit for unit in found if unit.isalnum() or len(unit) > 1 or known(unit)] == units


def test_a_long_word_gets_a_tag_only_if_the_target_could_have_it():
    greek = Subwords.learn(["καλημέρα κόσμε"], 15)
    assert rare_units([("καλημέρα", greek)], greek, 4) == ["καλημέρα"]
    assert rare_units([("καλημέρα", greek)], EN, 4) == []


def test_with_too_many_numbers_come_first_then_what_is_shared_then_capitals():
    sources = [("zzyzx Qwyjibo xyzzy 7", DE), ("xyzzy", DE)]
    kept = [rare_units(sources, EN, most) for most in range(5)]
    assert kept[:4] == [[], ["7"], ["xyzzy", "7"], ["Qwyjibo", "xyzzy", "7"]]


def test_a_target_comes_back_through_its_tags():
    units, target = ["Okonkwo", "12"], "The child sees 12 clocks. Okonkwo sees 12."
    ids = EN.encode_tagged(tag_target(target, units))
    assert [EN.tags.index(i) for i in ids if i in EN.tags] == [1, 0, 1]
    assert EN.decode(ids, units) == target
    assert tag_source("12 112 Okonkwos", units) == f"12{TAGS[1]} 112 Okonkwos"


def test_tags_change_no_other_piece_and_no_text_can_spell_one():
    plain = Subwords.learn([row["de"] for row in TRAIN], 500)
    assert DE.pieces() == [*plain.pieces(), *TAGS[:4]]
    assert DE.encode(f"Das {TAGS[0]} Kind") == plain.encode("Das Kind")
    assert DE.with_tags(6).tags == list(range(len(plain), len(plain) + 6))
