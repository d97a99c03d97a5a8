"""A study builds only on work that is its own, and scores only what no model has trained on."""

import json
import multiprocessing.connection
import signal

import numpy as np
import pytest

import tinymsnmt
from tests.helpers import DEV, TEST, TRAIN, write_corpus
from tinymsnmt import InputError
from tinymsnmt.models import RNN
from tinymsnmt.study import schedule
from tinymsnmt.study.report import Study, markdown

OPTIONS = {"source": ["de", "fr"], "target": "en", "preset": "tiny", "steps": 2, "device": "cpu"}
OPTIONS |= {"methods": ["ensemble"], "threads": 2, "beam": 1}


def compare(out, test=TEST[:3], train=TRAIN[:40], dev=DEV[:1], **options):
    return tinymsnmt.compare(train, dev, test, out=out, **OPTIONS | options)


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    def refuse(study):
        raise InputError("they take long to draw")

    monkeypatch.setattr(Study, "curves", refuse)


def weights(out):
    return {path.parent.name: path.read_bytes() for path in out.glob("models/*/model.safetensors")}


def translations(out):
    return {path.name.removesuffix(".seed1.en") for path in (out / "translations").iterdir()}


def test_a_removed_setting_is_a_changed_one(models, tmp_path):
    options = {"max_words": 6, "dropout": 0.3, "target_subwords": models.de}
    compare(tmp_path, **options)
    for name, message in [
        ("max_words", "max_words = 6 in --config"),
        ("dropout", "give --dropout 0.3"),
        ("target_subwords", "--target-subwords, which was"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(tmp_path, **options | {name: None})
    assert len(compare(tmp_path, **options)) == 3


def test_an_edited_class_is_another_run(tmp_path):
    def mine(sign):
        class Mine(RNN):
            def __call__(self, *arguments):
                loss, backward = super().__call__(*arguments)
                return loss, lambda dloss: backward(sign * dloss)

        return {"source": "de", "network": Mine}

    for _ in range(2):
        compare(tmp_path, **mine(-1))
    with pytest.raises(InputError, match="the code of Mine"):
        compare(tmp_path, **mine(1))


def test_continued_models_are_marked_in_every_later_table(tmp_path):
    assert "continued" not in markdown(compare(tmp_path, steps=4, warmup_steps=0).results)
    compare(tmp_path, steps=6, warmup_steps=0)
    study = compare(tmp_path, steps=6, warmup_steps=0, methods=["concat", "ensemble"])
    assert [line["continued"] for line in study] == [True, True, False, True]
    for table in (str(study), study._repr_html_(), (tmp_path / "results.md").read_text()):
        assert table.count(", continued") == 3


def test_a_model_that_stopped_early_under_another_length_is_marked(tmp_path):
    options = {"warmup_steps": 0, "decay_fraction": 1, "learning_rate": 1e-12}
    options |= {"validate_every": 1, "patience": 1}
    for steps, is_marked in ((4, False), (40, True)):
        study = compare(tmp_path, steps=steps, **options)
        assert (study[0]["runs"][0]["steps"], study[0]["continued"]) == (2, is_marked)


def test_dev_rows_are_not_scored_unless_the_test_set_has_no_others(tmp_path):
    report = markdown(compare(tmp_path, [DEV[0], *TEST[:2]]).results)
    assert "2 test rows" in report and "too high" not in report
    assert "the scores are too high" in markdown(compare(tmp_path, DEV[:1]).results)


def test_a_dev_set_that_lacks_a_source_is_refused_before_any_training(tmp_path):
    with pytest.raises(InputError, match="--dev has no row with text in fr"):
        compare(tmp_path, dev=[DEV[0] | {"fr": ""}])
    assert not weights(tmp_path)


def test_seeds_that_trained_on_other_rows_show_in_the_table(tmp_path):
    compare(tmp_path)
    assert "38 / 40" in str(compare(tmp_path, [*TRAIN[:2], TEST[0]], seeds=[2, 1]))


def test_an_overwrite_with_other_data_that_never_began_costs_no_model(
    tmp_path, monkeypatch, capsys
):
    old, new = (write_corpus(tmp_path / f"train{k}", TRAIN[k : k + 40]) for k in (0, 40))
    compare(out := tmp_path / "study", train=old)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(schedule, "run_tasks", lambda *_: signal.raise_signal(signal.SIGINT))
        compare(out, train=new, overwrite=True)
    compare(out, train=old)
    assert "0 of 2 models to train" in capsys.readouterr().err


def test_translations_of_another_test_set_or_model_do_not_stay(tmp_path):
    compare(tmp_path, methods=["concat"])
    (tmp_path / "translations/mine.txt").touch()
    always = {"reference.en", "mine.txt", "de", "fr"}
    compare(tmp_path)
    assert translations(tmp_path) == always | {"de+fr.concat", "de+fr.ensemble"}
    compare(tmp_path, TEST[3:6], methods=["concat"])
    assert translations(tmp_path) == always | {"de+fr.concat"}
    compare(tmp_path, TEST[3:6], overwrite=True, dropout=0)
    assert translations(tmp_path) == always | {"de+fr.ensemble"}


def test_test_rows_are_left_out_of_training_and_counted(tmp_path, capsys):
    study = compare(tmp_path, [TEST[0] | {"fr": ""}, *TRAIN[:3], TEST[1]])
    assert [line["training_rows"] for line in study] == [[37], [37], [37, 37]]
    assert "4 test rows" in markdown(study.results)
    assert "left out 3 rows that repeat test rows" in markdown(study.results)

    # The saved models keep their rows, so those that they have seen cannot be scored.
    study = compare(tmp_path, [TRAIN[9], TRAIN[0], TEST[2]])
    assert "left out 1 rows of --test that saved models have trained on" in capsys.readouterr().err
    written = (tmp_path / "translations/reference.en").read_text().splitlines()
    assert written == [TRAIN[0]["en"], TEST[2]["en"]]
    with pytest.raises(InputError, match="only rows that saved models have trained on"):
        compare(tmp_path, TRAIN[9:11])


def test_a_normalised_reference_shows_in_the_signature(tmp_path):
    study = compare(tmp_path, [TEST[0] | {"en": "a cafe\u0301"}])
    assert "nfc" in study.results["signature"]


@pytest.mark.parametrize("seeds", [range(2), np.arange(2), (np.int32(0), 1)], ids=str)
def test_seeds_may_be_any_whole_numbers_in_order(tmp_path, seeds):
    compare(tmp_path, seeds=seeds, steps=np.int64(1), threads=np.int64(2))
    assert json.loads((tmp_path / "results.json").read_text())["seeds"] == [0, 1]


@pytest.mark.parametrize("seeds", [{1, 2}, [], [1.5], [True], 2.0])
def test_other_seeds_are_refused(tmp_path, seeds):
    with pytest.raises(InputError, match="seeds"):
        compare(tmp_path, seeds=seeds)


def test_ctrl_c_on_windows_saves_an_overwrite_which_the_next_call_finishes(tmp_path, monkeypatch):
    compare(out := tmp_path / "stopped")
    before, wait, new = weights(out), multiprocessing.connection.wait, {"steps": 60, "threads": 1}

    def interrupt_once_training(connections, seconds=None):
        if seconds and list(out.glob("models/*/.*next/log.jsonl")):
            monkeypatch.setattr(multiprocessing.connection, "wait", wait)
            signal.raise_signal(signal.SIGINT)
            raise InterruptedError
        return wait(connections, seconds)

    monkeypatch.setattr(multiprocessing.connection, "wait", interrupt_once_training)
    with pytest.raises(KeyboardInterrupt):
        compare(out, overwrite=True, validate_every=60, **new)
    assert weights(out) == before
    assert len(list(out.glob("models/*/.*next/checkpoint.safetensors"))) == 1
    for folder in (out, tmp_path / "whole"):
        compare(folder, validate_every=60, **new)
    assert weights(out) == weights(tmp_path / "whole")
    assert not list(out.glob("models/*/.*"))
