"""Text as people have it: several sentences, capitals, invisible marks, names and numbers."""

import json
import random
import re
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from scripts import copying
from tests.helpers import DEV, STILL, TEST, TRAIN, quick_train, write_corpus
from tinymsnmt import InputError, Subwords, Translator
from tinymsnmt.decoding.batches import in_batches
from tinymsnmt.system import System
from tinymsnmt.text.spelling import (
    in_capitals,
    is_in_capitals,
    out_of_capitals,
    without_unseen_marks,
)
from tinymsnmt.text.subwords import TAGS

GERMAN = [row["de"] for row in TEST]


def joined(rows):
    return {language: " ".join(row[language] for row in rows) for language in rows[0]}


def numbered(rows, seed=0):
    rng = random.Random(seed)
    ends = [f" {rng.randrange(1000)}." for _ in rows]
    return [{k: x[:-1] + end for k, x in row.items()} for row, end in zip(rows, ends, strict=True)]


@pytest.fixture(scope="module")
def copiers(tmp_path_factory):
    """A German and a French model, half of whose rows end in a number."""
    root, rows = tmp_path_factory.mktemp("copiers"), TRAIN[:150] + numbered(TRAIN[150:300])
    options = {"steps": 150, "batch_size": 16, "validate_every": 150}
    return [quick_train(root / name, rows, source=name, **options) for name in ("de", "fr")]


@pytest.mark.parametrize("members", [1, 2])
def test_new_numbers_are_copied_also_by_an_ensemble(copiers, members):
    translator = Translator.load(*copiers[:members])
    found = copying.arrivals(translator, numbered(TEST), copying.NUMBER, copying.new_number)
    assert (len(found), sum(found) >= 18) == (20, True)
    assert not any(re.search(rf"[\d{TAGS}]", text) for text in translator.translate(TEST))


def test_scores_and_attention_show_words_and_no_tags(copiers):
    translator, row = Translator.load(copiers[0]), {"de": GERMAN[0][:-1] + " 48213."}
    (best,), (looked,) = translator.search([row], length_penalty=0)[0], translator.attention([row])
    assert translator.rescore([row | {"en": best.text}]) == pytest.approx([best.score], abs=1e-4)
    assert "48213" in looked.pieces
    assert "".join(looked.sources[0].pieces[:-1]).replace("▁", " ").strip() == row["de"]
    np.testing.assert_allclose(looked.sources[0].weights.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("name", ["de", "concat"])
def test_each_sentence_of_a_line_is_translated(models, name):
    translator = Translator.load(getattr(models, name))
    alone = translator.search(TEST, nbest=2, length_penalty=0)
    (together,) = translator.search([joined(TEST)], nbest=2, length_penalty=0)
    for k, hypothesis in enumerate(together):
        assert hypothesis.text == " ".join(own[k].text for own in alone)
        assert hypothesis.score == pytest.approx(sum(own[k].score for own in alone), abs=1e-3)
    assert translator.rescore([joined(TEST)]) == pytest.approx([sum(translator.rescore(TEST))])

    (both,), (first, _) = translator.attention([joined(TEST[:2])]), translator.attention(TEST[:2])
    T, S = first.sources[0].weights.shape
    np.testing.assert_allclose(both.sources[0].weights[:T, :S], first.sources[0].weights, atol=1e-5)
    assert not both.sources[0].weights[:T, S:].any()


def test_a_model_that_trained_on_several_sentences_reads_them_whole(tmp_path):
    pairs = [joined(TRAIN[i : i + 2]) for i in range(60)]
    translator = Translator.load(quick_train(tmp_path, pairs, source="de"))
    short, long = translator.attention([pairs[0], joined(TEST[:6])], forced=True)
    assert [each.pieces.count("<sentence end>") for each in (short, long)] == [1, 6]


def test_a_very_long_sentence_is_read_in_parts_and_nothing_is_dropped(models):
    line = " ".join(text[:-1] for text in GERMAN)
    translator = Translator.load(models.de)
    (looked,) = translator.attention([line], beam=1)
    read = "".join(piece for piece in looked.sources[0].pieces if piece != "<sentence end>")
    assert read.replace("▁", " ").strip() == line
    assert "long-sentence" in translator.search([line], beam=1)[0][0].warnings


def test_a_line_in_capitals_gives_the_ordinary_translation_in_capitals(models):
    translator = Translator.load(models.multi)
    capitals = [{language: text.upper() for language, text in row.items()} for row in TEST]
    assert translator.translate(capitals) == [text.upper() for text in translator.translate(TEST)]


def test_what_counts_as_capitals(models):
    translator, url = Translator.load(models.de), "www.example.com/a"
    assert is_in_capitals("EIN MANN LÄUFT 5 km ÜBER DIE GROßE WIESE.")
    assert not is_in_capitals("Siehe auch: PROGNOSE.ETS.ADD, PROGNOSE.ETS.MULT, PROGNOSE.LINEAR")
    assert not is_in_capitals("हमारे कुछ NYC सहकर्मी")
    assert translator.translate([f"{GERMAN[0].upper()} {url}"])[0].isupper()
    assert in_capitals(f"see {url}") == f"SEE {url}"
    capitals = {language: text.upper() for language, text in TEST[0].items()}
    assert translator.rescore([capitals]) == translator.rescore(TEST[:1])


def test_a_line_may_have_any_number_of_sentences_but_a_picture_may_not(models):
    translator, lines = Translator.load(models.de), ["Uhr", "Das Kind. " * 2001]
    assert translator.translate(lines, beam=1, max_output=1)[1].count(" ") == 2000
    with pytest.raises(InputError, match="row 2: a side of its picture"):
        translator.attention(lines)


def test_sentences_that_cannot_be_matched_are_owned_up_to(models):
    row = joined(TEST[:4])
    row["fr"] = row["fr"].replace(". ", ", ")
    ((found,),) = Translator.load(models.concat).search([row])
    assert ("unmatched" in found.warnings, found.text.count(".") >= 4) == (True, True)


def test_a_child_reads_sentences_as_long_as_its_parents(models, tmp_path):
    words = [{"de": row["de"].split()[1], "en": row["en"].split()[1]} for row in TRAIN[:30]]
    child = quick_train(tmp_path, words, words, source="de", init=models.de, **STILL)
    assert System.open(child).habits == System.open(models.de).habits


def test_capitals_that_training_saw_stay():
    subwords = Subwords.learn(["Die NATO ist groß", "die NATO"] * 9, 60)
    assert out_of_capitals("DIE NATO IST GROSS", subwords) == "Die NATO ist groß"
    assert (
        out_of_capitals("IST DIE NATO", Subwords.learn(["Die NATO"] * 9 + ["Ist die"], 60))
        == "Ist die NATO"
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("e", "e\xad"), ("n", "\u200dn"), ("D", "\u200eD"), (" ", "\xa0"), (" ", "\u2009")],
)
def test_unseen_invisible_marks_change_nothing(models, old, new):
    translator, line = Translator.load(models.de), " ".join(GERMAN[:3])
    assert translator.search([line.replace(old, new)]) == translator.search([line])


def test_marks_that_training_saw_are_kept_where_it_saw_them():
    readers = [Subwords.learn(["il voit un chien\xa0: می\u200cرود"] * 9, 60)]
    for text in ("un chien\xa0:", "می\u200cرود", "👩\u200d🚀"):
        assert without_unseen_marks(text, readers) == text
    assert without_unseen_marks("il\xa0voit\xa0un\xa0chien", readers) == "il voit un chien"


def test_a_line_with_no_words_is_its_own_translation(models):
    lines = [
        "2019",
        "---",
        "12:30",
        "https://example.org/a.html",
        "🐌",
        "3. 4. 5.",
        "1\ufe0f\u20e3",
    ]
    lines += ["-" * 3000, "https://example.org/" + "Köln/x9" * 500, "WWW.EXAMPLE.ORG"]
    assert Translator.load(models.de).translate(lines) == lines
    assert Translator.load(models.concat).translate([{"de": "", "fr": "7"}]) == ["7"]


def test_the_length_limit_follows_the_training_rows(tmp_path):
    long = "A word that takes a whole sentence to say in another tongue, and then some more of it."
    rows = [{"zh": "囧", "en": long}, {"zh": "好", "en": "Good."}]
    folder = quick_train(tmp_path, rows, rows, source="zh", steps=100, validate_every=100)
    assert Translator.load(folder).translate(["囧", "好"]) == [long, "Good."]


def test_each_unknown_character_of_a_target_costs(models):
    rows = [TEST[0] | {"en": text} for text in (TEST[0]["en"], "这", "这" * 5, "这" * 50)]
    assert (np.diff(Translator.load(models.de).rescore(rows)) < -5).all()


def test_doubtful_rows_are_counted_over_the_whole_input_and_marked(cli, models, tmp_path):
    rows = [{"de": "Ο σκύλος τρέχει." if i in (9, 15) else text} for i, text in enumerate(GERMAN)]
    result = cli("translate", models.de, "--input", write_corpus(tmp_path / "a", rows), "--json")
    kinds = [json.loads(line).get("warnings", []) for line in result.lines]
    assert [i for i, own in enumerate(kinds) if "unknown-script" in own] == [9, 15]
    assert result.err.count("in 2 rows, first in row 10, training never saw") == 1


def test_characters_that_are_lost_are_owned_up_to(models):
    ((found,),) = Translator.load(models.de).search([GERMAN[0][:-1] + " 🐌."])
    assert ("🐌" in found.text) != ("lost-characters" in found.warnings)


def test_rows_and_weights_with_no_order_are_refused(models):
    with pytest.raises(InputError, match="list of rows"):
        Translator.load(models.de).translate(set(GERMAN))
    with pytest.raises(InputError, match="list of weights"):
        Translator.load(models.de, models.fr, weights={0: 0.9, 1: 0.1})
    assert Translator.load(models.concat).translate([DEV[0] | {"fr": float("nan")}])[0]


def test_calls_that_overlap_leave_blas_as_they_found_it():
    inside, may_end = [threading.Event() for _ in "ab"], [threading.Event() for _ in "ab"]

    def call(k):
        in_batches(lambda _: [inside[k].set(), may_end[k].wait(60)], "ab", len, 2, 1, True)

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        threads = [threading.Thread(target=call, args=[k]) for k in (0, 1)]
        for thread, event in zip(threads, inside, strict=True):
            thread.start()
            event.wait(60)
        for thread, event in zip(threads, may_end, strict=True):
            event.set()
            thread.join()
        assert threadpool_info() == before
