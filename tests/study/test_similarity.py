import json
import random
from functools import cache

from tests.helpers import write_corpus
from tinymsnmt.study.similarity import common_subsequence, similarities


def test_the_bit_trick_equals_the_definition():
    @cache
    def longest(a, b):
        if not (a and b):
            return 0
        return (
            longest(a[1:], b[1:]) + 1 if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))
        )

    rng = random.Random(0)
    for _ in range(60):
        a, b = ("".join(rng.choices("abc é", k=rng.randrange(80))) for _ in range(2))
        assert common_subsequence(a, b) == longest(a, b)


def test_indic_scripts_are_one():
    table = similarities(["hi", "bn", "te", "en"], [["कमल", "কমল", "కమల", "kamal"]])
    assert table["hi"] == {"bn": 1, "te": 1, "en": 0}


def test_the_command_takes_the_mean_over_rows_that_have_both(cli, tmp_path):
    rows = [("Hund", "hound", ""), ("Haus", "Haus", ""), ("", "cat", "kat")]
    corpus = write_corpus(
        tmp_path / "a", [dict(zip(["de", "en", "nl"], r, strict=True)) for r in rows]
    )
    table = json.loads("".join(cli("corpus", "similarity", corpus, "--json").lines))
    assert table["de"] == {"en": (3 / 5 + 1) / 2, "nl": None}
    assert cli("corpus", "similarity", corpus).lines[2] == "en\t0.800\t-\t0.667"
    assert cli("corpus", "similarity", corpus, "--source", "de").status == 2


def test_rows_over_the_limit_are_left_out_and_counted(capsys):
    table = similarities(["de", "en"], [["a" * 10_001, "b"], ["a" * 10_000, "a" * 5000]])
    assert table["de"] == {"en": 0.5}
    assert "leaves out 1 of the rows" in capsys.readouterr().err
