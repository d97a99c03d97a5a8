import numpy as np
import pytest

from tests.helpers import DEV, TEST, TRAIN, quick_train, write_corpus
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
    translator = Translator.load(*[getattr(models, name) for name in names])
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


def test_fewer_sources_can_be_named(models):
    named = Translator.load(models.concat, source=["DE"]).translate([TEST[0]["de"]])
    assert named == Translator.load(models.concat).translate([TEST[0] | {"fr": ""}])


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


def test_weights_count_in_proportion(models):
    de, fr = (np.array(Translator.load(folder).rescore(TEST)) for folder in (models.de, models.fr))
    ensemble = Translator.load(models.de, models.fr, weights=[1, 3], average="logprobs")
    np.testing.assert_allclose(ensemble.rescore(TEST), (de + 3 * fr) / 4, rtol=1e-4)


@pytest.mark.parametrize("average", ["logits", "probs"])
def test_fitted_weights_are_the_most_likely_and_are_then_used(models, tmp_path, average):
    folders = [models.de, models.fr, quick_train(tmp_path, TRAIN, source="de", steps=1)]
    translator = Translator.load(*folders, average=average)
    de, fr, untrained = weights = translator.fit_weights(iter([*DEV, dict.fromkeys(DEV[0], "")]))
    assert (sum(weights), untrained) == (pytest.approx(1), pytest.approx(0, abs=0.02))

    def likelihood(*weights):
        return sum(Translator.load(*folders, average=average, weights=weights).rescore(DEV))

    assert sum(translator.rescore(DEV)) == pytest.approx(best := likelihood(*weights))
    assert max(likelihood(abs(de + x), abs(fr - x), untrained) for x in (-0.05, 0.05)) < best
    assert Translator.load(models.de).fit_weights(DEV) == [1]
    with pytest.raises(InputError, match="needs rows"):
        translator.fit_weights([])


def test_a_cut_translation_is_warned_of_and_the_limit_can_be_set(models, capsys):
    translator = Translator.load(models.de)
    (whole,) = translator.translate(TEST[:1], beam=1)
    assert translator.translate(TEST[:1], beam=1, max_output=500) == [whole]
    assert capsys.readouterr().err == ""
    assert translator.translate(TEST[:1], beam=1, max_output=2) == [" ".join(whole.split()[:2])]
    assert "cut at its length limit" in capsys.readouterr().err


def test_a_source_in_an_unseen_script_is_warned_of(models, capsys):
    translator = Translator.load(models.de)
    translator.translate([TEST[0]["de"][:-1] + " 🐌 Ω 123.", "Æøå æø i"])
    assert "never saw" not in capsys.readouterr().err
    translator.translate(["Ο σκύλος τρέχει, Max."])
    assert "never saw most letters of a source" in capsys.readouterr().err


def test_a_source_that_only_a_subset_model_reads_may_be_absent(models, tmp_path, cli):
    folders = [models.de, quick_train(tmp_path / "any", TRAIN, source_dropout=0.5)]
    expected = Translator.load(*folders, source=["de"]).translate(TEST[:2])
    rows = [{"de": row["de"]} for row in TEST[:2]]
    assert Translator.load(*folders).translate(rows) == expected
    assert (
        cli("translate", *folders, "--input", write_corpus(tmp_path / "a", rows)).lines == expected
    )
    only_english = write_corpus(tmp_path / "b", [{"en": "A dog."}])
    assert "no de or fr" in cli("rescore", folders[1], "--input", only_english).err


def test_a_model_of_weight_0_still_reads_a_row_that_no_other_can(models):
    rows = [row | {"fr": ""} for row in TEST[:3]]
    ensemble = Translator.load(models.de, models.fr, weights=[0, 1])
    assert ensemble.rescore(rows) == pytest.approx(
        Translator.load(models.de).rescore(rows), abs=1e-3
    )
