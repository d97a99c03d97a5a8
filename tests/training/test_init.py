"""Starting from trained weights."""

import numpy as np
import pytest

from tests.helpers import DEV, STILL, TEST, TRAIN, contents, quick_train, read_log
from tinymsnmt import InputError, Translator
from tinymsnmt.system import System, load_arrays


def weights(folder):
    return load_arrays(folder / "model.safetensors")[0]


@pytest.mark.parametrize(
    ("name", "source"), [("de", ["de"]), ("concat", ["de", "fr"]), ("multi", ["fr", "de"])]
)
def test_the_same_languages_on_new_data_keep_all(models, tmp_path, name, source, capsys):
    parent, before = getattr(models, name), contents(getattr(models, name))
    child = quick_train(tmp_path, TEST, source=source, init=parent, preset=None, **STILL)
    assert "fresh" not in capsys.readouterr().err
    expected = Translator.load(parent).rescore(DEV)
    assert Translator.load(child).rescore(DEV) == pytest.approx(expected, abs=1e-3)
    assert contents(parent) == before


def test_a_new_source_keeps_the_decoder_and_learns_sooner(models, tmp_path, capsys):
    child = quick_train(tmp_path / "a", source="fr", init=models.de, **STILL)
    assert "for fr. Its pieces are new" in capsys.readouterr().err
    table, ours, theirs = "encoders.0.embedding.table", weights(child), weights(models.de)
    for name in theirs.keys() - {table}:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-9)
    new, old = (System.open(folder).sources[0].pieces() for folder in (child, models.de))
    assert "▁montre" in new
    np.testing.assert_allclose(ours[table][new.index(".")], theirs[table][old.index(".")])
    runs = [
        quick_train(tmp_path / str(k), source="fr", steps=20, init=x)
        for k, x in enumerate([models.de, None])
    ]
    assert read_log(runs[0])[-1]["dev_loss"] < read_log(runs[1])[-1]["dev_loss"] / 2


@pytest.mark.parametrize(
    "model",
    [{}, {"decoder": "bahdanau"}, {"arch": "transformer"}, {"combiner": "hierarchical"}],
    ids=str,
)
def test_a_multi_encoder_takes_an_encoder_from_each_parent(tmp_path, model, capsys):
    shape = {name: value for name, value in model.items() if name != "combiner"}
    de, fr = (
        quick_train(tmp_path / x, source=x, seed=k, **shape) for k, x in enumerate(["de", "fr"])
    )
    child = quick_train(tmp_path / "child", init=[fr, de], **model, **STILL)
    fresh = (
        capsys.readouterr().err.partition("these start fresh: ")[2].partition("\n")[0].split(", ")
    )
    assert all(".combiner." in name for name in fresh if name)
    ours = weights(child)
    for k, parent in enumerate([de, fr]):
        for name, value in weights(parent).items():
            if name.startswith("encoders.0."):
                np.testing.assert_allclose(ours[name.replace("0", str(k), 1)], value, atol=1e-9)
    if model == {"decoder": "bahdanau"}:  # German does not count yet
        expected = Translator.load(fr).rescore(DEV)
        assert Translator.load(child).rescore(DEV) == pytest.approx(expected, abs=1e-3)


def test_resuming_does_not_start_from_the_parent_again(models, tmp_path):
    options = {"source": "de", "init": models.de, "decay_fraction": 0, "resume": True}
    for steps in (2, 4):
        quick_train(tmp_path / "parts", steps=steps, **options)
    quick_train(tmp_path / "whole", steps=4, **options)
    assert len({read_log(tmp_path / name)[-1]["dev_loss"] for name in ("parts", "whole")}) == 1


def test_parents_that_do_not_fit_are_named(models, tmp_path):
    other = quick_train(tmp_path / "other", TRAIN[:20], source="fr", steps=1)
    for options, message in [
        ({"init": models.de, "hidden_size": 8}, "hidden_size. is 64 there and 8 here"),
        ({"init": models.de, "arch": "transformer"}, "--arch is lstm there"),
        ({"init": models.de, "source": "de", "target": "fr"}, "writes en, not fr"),
        ({"init": [models.de, other]}, "other does not fit: its target pieces differ"),
        ({"init": [models.de, models.de]}, "no encoder is left"),
        ({"init": [models.de, models.fr], "method": "concat"}, "--method multi-encoder"),
        ({"init": tmp_path}, "config.json"),
    ]:
        with pytest.raises(InputError, match=message):
            quick_train(tmp_path / "child", **options)
    with pytest.raises(InputError, match="never changed"):
        quick_train(other, source="fr", init=other, overwrite=True)


def with_prices(rows):
    return [{name: f"{text[:-1]}: 5 €." for name, text in row.items()} for row in rows]


@pytest.mark.parametrize("model", [{}, {"maxout_size": 8}, {"arch": "transformer"}], ids=str)
def test_vocabularies_grow_and_keep_their_ids_and_weights(tmp_path, model, capsys):
    parent = quick_train(tmp_path / "a", source="de", copy_tags=0, **model)
    options = {"source": "de", "init": parent, "copy_tags": 2, **STILL}
    child = quick_train(tmp_path / "b", with_prices(TRAIN[:30]), **options)
    assert "fresh" not in capsys.readouterr().err
    old, new = System.open(parent), System.open(child)
    for theirs, ours in ((old.target, new.target), (old.sources[0], new.sources[0])):
        assert ours.pieces() == [*theirs.pieces(), "5", ":", "€", "\x80", "\x81"]
        assert ours.encode(TEST[0]["en"]) == theirs.encode(TEST[0]["en"]) or ours is not new.target
        assert ours.decode(ours.encode("5 €:")) == "5 €:"
    ours = weights(child)
    for name, value in weights(parent).items():
        np.testing.assert_allclose(ours[name][: len(value)], value, atol=1e-9)


@pytest.mark.parametrize("source", ["de", "fr"])
def test_a_child_writes_characters_that_its_parent_lacks(models, tmp_path, source):
    options = {"source": source, "init": models.de, "steps": 60, "validate_every": 60}
    child = quick_train(tmp_path, with_prices(TRAIN[:100]), warmup_steps=5, **options)
    for line in Translator.load(child).translate(with_prices(TEST[:3])):
        assert line.endswith(": 5 €.")


def test_a_child_may_keep_the_target_pieces_to_be_an_ensemble_with_its_parent(models, tmp_path):
    options = {"source": "de", "init": models.de, "target_subwords": models.de, "steps": 1}
    child = quick_train(tmp_path, with_prices(TRAIN[:30]), **options)
    assert Translator.load(child, models.de).translate(TEST[:1])


def test_a_vocabulary_size_applies_to_new_pieces_or_is_refused(models, tmp_path):
    with pytest.raises(InputError, match="--vocab-size cannot apply"):
        quick_train(tmp_path, source="de", init=models.de, vocab_size=90)
    child = quick_train(tmp_path, source="fr", init=models.de, vocab_size=90, steps=1)
    assert len(pieces := System.open(child).sources[0]) - len(pieces.tags) == 90


def test_source_dropout_is_inherited_where_it_applies(tmp_path):
    parent = quick_train(tmp_path / "parent", method="multi-encoder", source_dropout=0.5, steps=1)
    for k, (options, expected) in enumerate(
        [
            ({}, 0.5),
            ({"source_dropout": 0.2}, 0.2),
            ({"source": "de"}, 0),
            ({"method": "pooled"}, 0),
        ]
    ):
        child = quick_train(tmp_path / str(k), init=parent, steps=1, **options)
        assert System.open(child).settings.source_dropout == expected
    assert Translator.load(tmp_path / "0").translate([{"de": TEST[0]["de"]}])
