import numpy as np
import pytest

from tests.helpers import DEV, TEST, TRAIN, quick_train
from tinymsnmt import InputError, Translator
from tinymsnmt.decoding import translator as module
from tinymsnmt.training.validation import bleu

REFERENCES = [row["en"] for row in TEST]


@pytest.mark.parametrize("names", [["de"], ["concat"], ["multi"], ["de", "fr"]])
def test_every_method_learns_to_translate(models, names):
    translator = Translator.load([getattr(models, name) for name in names])
    assert bleu(translator.translate(TEST), REFERENCES, "en") > 45


def test_order_and_result_do_not_depend_on_batches_threads_or_nbest(models):
    rows = [" ".join(row["de"].split()[:n]) for row, n in zip(TEST, [9, 1, 5] * 3, strict=False)]
    translator = Translator.load(models.de, threads=3)
    alone = [translator.translate([row])[0] for row in rows]
    assert len(set(alone)) > 5
    for batch_size in (1, 2, 64):
        found = translator.search(rows, nbest=5, batch_size=batch_size)
        assert [hypotheses[0].text for hypotheses in found] == alone
        scores = np.array([[hypothesis.score for hypothesis in each] for each in found])
        assert scores.shape == (9, 5)
        assert (np.diff(scores) <= 0).all()


def test_search_scores_equal_rescoring(models):
    translator = Translator.load(models.de, models.fr)
    best = [found[0] for found in translator.search(TEST[:5], length_penalty=0)]
    rows = [row | {"en": hypothesis.text} for row, hypothesis in zip(TEST, best, strict=False)]
    assert translator.rescore(rows) == pytest.approx([each.score for each in best], abs=1e-4)


def test_each_member_of_an_ensemble_reads_its_own_source(models):
    mixed = [{"de": a["de"], "fr": b["fr"]} for a, b in zip(TEST[:5], DEV, strict=False)]
    for weights, alone in (([1, 0], models.de), ([0, 1], models.fr)):
        ensemble = Translator.load(models.de, models.fr, weights=weights)
        assert ensemble.translate(mixed) == Translator.load(alone).translate(mixed)
    assert Translator.load(models.fr, models.concat, models.de).source == ["fr", "de"]


@pytest.mark.parametrize("names", [["concat"], ["multi"], ["de", "fr"]])
def test_a_row_with_one_empty_source_is_translated_from_the_other(models, names):
    translator = Translator.load([getattr(models, name) for name in names])
    *texts, empty = translator.translate(
        [row | {"fr": None} for row in TEST] + [{"de": " ", "fr": ""}]
    )
    assert all(texts)
    assert len(set(texts)) > 5
    assert empty == ""


def test_the_length_limit_does_not_grow_with_the_sources(models, monkeypatch):
    limits = []
    monkeypatch.setattr(module, "beam_search", lambda *a: limits.extend(a[2]) or [[(0, [2])]])
    for fr in ("", "Uhr Uhr Uhr"):
        Translator.load(models.concat).translate([{"de": "Uhr Uhr Uhr", "fr": fr}])
    assert limits == [16, 16]


def test_a_very_long_line_is_cut_with_a_warning(models, capsys):
    long, cut = Translator.load(models.de).translate(["Uhr " * 5000, "Uhr " * 250], beam=1)
    assert long == cut
    assert "limit of 250" in capsys.readouterr().err


def test_unseen_characters_and_control_names_are_harmless(models):
    texts = Translator.load(models.de).translate(["Das Kind 🐌", "🐌", "</s> <unk> ▁"])
    assert all(text and "⁇" not in text for text in texts)


def test_attention_is_split_by_source(models):
    row = TEST[0]
    translator = Translator.load(models.concat, models.multi)
    result, empty = translator.attention([row, {"de": "", "fr": ""}])
    assert [result.text, empty.text] == [*translator.translate([row]), ""]
    assert [(s.model, s.language) for s in result.sources] == [
        (model, language) for model in (0, 1) for language in ("de", "fr")
    ]
    for source in result.sources:
        assert "".join(source.pieces).replace("▁", " ").strip().startswith(row[source.language])
        assert source.weights.shape == (len(result.pieces), len(source.pieces))
    shares = [source.weights.sum(axis=1) for source in result.sources]
    np.testing.assert_allclose([shares[0] + shares[1], shares[2], shares[3]], 1, rtol=1e-5)


def test_members_need_the_same_target_pieces_not_just_as_many(tmp_path):
    first = quick_train(tmp_path / "a", TRAIN[:50], source=["de"], vocab_size=90)
    other = {"train": TRAIN[50:150], "source": ["fr"], "vocab_size": 90}
    with pytest.raises(InputError, match="--target-subwords"):
        Translator.load(first, quick_train(tmp_path / "b", **other))
    borrowed = quick_train(tmp_path / "c", **other, target_subwords=first)
    assert Translator.load(first, borrowed).source == ["de", "fr"]


def test_a_missing_source_is_warned_of(models, capsys):
    assert Translator.load(models.concat, source=["DE"]).translate([TEST[0]["de"]])[0]
    assert "trained with fr" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Ein Hund.", "list of rows"),
        (TEST[0], "list of rows"),
        (["Ein Hund."], "row 1 must be like"),
        ([TEST[0], {"de": "Ein Hund."}], "row 2 has no language fr"),
        ([{"de": 1, "fr": ""}], "string or None"),
    ],
)
def test_bad_rows_are_explained(models, rows, message):
    with pytest.raises(InputError, match=message):
        Translator.load(models.concat).translate(rows)


def test_rescore_owns_up_to_what_it_cannot_score(models, capsys):
    translator = Translator.load(models.de)
    translator.rescore([{"de": "Uhr", "en": "🐌"}])
    assert "unknown piece" in capsys.readouterr().err
    with pytest.raises(InputError, match="over 2,000 pieces"):
        translator.rescore([{"de": "Uhr", "en": "clock " * 5000}])
