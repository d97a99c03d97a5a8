import json
import re
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import COMMAND, DEV, TRAIN, contents, interrupt_at, quick_train, read_log
from tinymsnmt import InputError, Translator, progress
from tinymsnmt.nn.adam import inverse_sqrt_schedule
from tinymsnmt.nn.parameters import flatten
from tinymsnmt.settings import make_settings
from tinymsnmt.system import System, load_arrays
from tinymsnmt.training import vocabularies
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.validation import DevSet, bleu


def script_dev_scores(monkeypatch, scores):
    """Makes validations give these (BLEU, loss). Returns a list of the weights that each saw."""
    seen, scores = [], iter(scores)

    def fake(self):
        seen.append(flatten(self._system.network))
        return dict(zip(["dev_bleu", "dev_loss"], next(scores), strict=True)) | {"dev_accuracy": 0}

    monkeypatch.setattr(DevSet, "scores", fake)
    return seen


def test_the_log_counts_real_tokens(tmp_path):
    folder = quick_train(tmp_path, epochs=2, batch_size=20, log_every=2)
    log, target = read_log(folder), System.open(folder).target
    assert [entry["step"] for entry in log] == [2, 4, 5, 6, 8, 10]
    assert [entry["step"] for entry in log if "dev_bleu" in entry] == [5, 10]
    tokens = sum(len(target.encode(row["en"])) + 1 for row in TRAIN[:100])
    assert (log[2]["target_tokens"], log[5]["target_tokens"]) == (tokens, 2 * tokens)
    assert log[-1]["loss"] < log[0]["loss"]
    assert 0 < log[0]["seconds"] < log[-1]["seconds"]


def test_the_best_is_kept_with_loss_as_tie_break_and_patience_ends_the_run(tmp_path, monkeypatch):
    seen = script_dev_scores(monkeypatch, [(1, 5), (2, 5), (2, 4), (1, 1), (2, 4.5), (9, 1)])
    folder = quick_train(tmp_path, steps=50, validate_every=1, patience=2)
    assert len(seen) == 5
    np.testing.assert_array_equal(flatten(System.load(folder, np).network), seen[2])


def test_the_average_of_the_last_weights_is_kept_when_it_is_better(tmp_path, monkeypatch):
    seen = script_dev_scores(monkeypatch, [(1, 1), (2, 1), (0, 1), (3, 1), (4, 1)])
    folder = quick_train(tmp_path, steps=3, validate_every=1, average_last=2)
    kept = flatten(System.load(folder, np).network)
    np.testing.assert_allclose(kept, (seen[1] + seen[3]) / 2, atol=1e-7)
    np.testing.assert_array_equal(
        load_arrays(folder / "checkpoint.safetensors")[0]["values"], seen[3]
    )


def test_rows_are_left_out_counted_and_do_not_change_the_target_pieces(tmp_path, capsys):
    rows = [dict(row) for row in TRAIN[:20]]
    rows[3]["fr"], rows[5]["fr"], rows[7]["fr"] = "", None, "montre " * 5000
    both = quick_train(tmp_path / "a", rows, [DEV[0], rows[7]], vocab_size=8000, max_length=20)
    notes = capsys.readouterr().err
    assert "17 kept; left out 2 with an empty sentence and 1 with one of over 20" in notes
    assert "not 8,000" in notes
    assert "parameters" in notes
    Translator.load(both, quick_train(tmp_path / "b", rows, source="de", vocab_size=8000))


def test_a_large_corpus_is_sampled_but_keeps_every_character(tmp_path, monkeypatch):
    monkeypatch.setattr(vocabularies, "SUBWORD_SAMPLE", 10)
    rows = [*TRAIN[:55], TRAIN[55] | {"en": "x² …"}, *TRAIN[56:100]]
    target = System.open(quick_train(tmp_path, rows, steps=1)).target
    assert target.decode(target.encode("x² …")) == "x² …"


def test_shifted_files_are_warned_of(tmp_path, capsys):
    quick_train(tmp_path / "a", TRAIN, steps=1)
    assert "warning:" not in capsys.readouterr().err
    shifted = [a | {"fr": b["fr"]} for a, b in pairwise(TRAIN)]
    quick_train(tmp_path / "b", shifted, steps=1)
    assert "fr and en may be shifted" in capsys.readouterr().err


def test_flags_beat_the_toml_file_which_beats_the_preset(cli, train_command, tmp_path):
    (toml := tmp_path / "c.toml").write_text("hidden_size = 8\ndropout = 0.3\nepochs = 9\nseed = 5")
    assert (
        cli(*train_command, "--config", toml, "--steps", 1, "--seed", 0, "--threads", 1).status == 0
    )
    config = json.loads((tmp_path / "run/config.json").read_text())
    expected = {"hidden_size": 8, "dropout": 0.3, "epochs": None, "steps": 1, "seed": 0}
    expected |= {"embedding_size": 32, "source": ["de", "fr"], "format_version": 3}
    assert {name: config[name] for name in expected} == expected


def test_the_paper_preset_has_the_papers_decoder_and_trains_longer_for_more_sources():
    one, two, three = (
        make_settings({"source": list("abc")[:n], "target": "en", "preset": "paper"})
        for n in (1, 2, 3)
    )
    assert one.steps < two.steps < three.steps
    assert one.batch_size > two.batch_size > three.batch_size
    assert (one.decoder, one.encoder_size, one.epochs) == ("bahdanau", one.hidden_size, None)
    assert make_settings({"source": "de", "target": "en"}).decoder == "luong"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dropout 1.5", "--dropout must be"),
        ("--learning-rate nan", "--learning-rate"),
        ("--epochs 0", "--epochs"),
        ("--threads 0", "--threads"),
        ("--epochs 1 --steps 1", "either"),
        ("--batch-size 1 --batch-tokens 9", "either"),
        ("--source de EN", "target"),
        ("--source de de", "twice"),
        ("--source de,fr", "Write de fr"),
        ("--source cs", "train.cs"),
        ("--dev nowhere", "nowhere"),
        ("--vocab-size 10", "smallest size that works"),
        ("--max-length 2", "raise --max-length"),
        ("--config nowhere.toml", "nowhere.toml"),
        ("--target-subwords nowhere", "config.json"),
        ("--epoch 3", "Did you mean --epochs?"),
        ("--lr 0.1", "Did you mean --learning-rate?"),
        ("--warmup-steps 9", "Put it in a --config file"),
        ("--hidden-size 1000000", "at most 8,192"),
        ("--arch transformer --layers 100000", "at most 100"),
        ("--arch transformer --decoder luong", "has no decoder"),
        ("--method concat --combiner hierarchical", "--method multi-encoder"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(cli, train_command, tmp_path, flags, message):
    result = cli(*train_command, *flags.split())
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hiden_size = 8", "Did you mean hidden_size"),
        ("hidden_size = 8.5", "whole number"),
        ("dropout = true", "a number"),
        ("method = 'sum'", "concat or multi-encoder"),
        ("encoding = 3", "--encoding"),
        ("columns = 3", "--columns"),
        ("heads = 2", "--arch lstm has no heads"),
        ("arch = 'transformer'\nheads = 5", "multiple of heads"),
        ("steps = 99999999999999999999", "below"),
        ("steps = ", "cannot read"),
        ("decay_fraction = 50", "at most 1,"),
        ("accumulate = 0", "error: accumulate must be"),
    ],
)
def test_a_mistake_in_the_toml_file_is_named(cli, train_command, tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    result = cli(*train_command, "--config", tmp_path / "c.toml")
    assert result.status == 2
    assert message in result.err


def test_mistakes_in_the_python_call_are_named(tmp_path):
    with pytest.raises(InputError, match="Did you mean epochs"):
        quick_train(tmp_path, epoch=1)
    with pytest.raises(InputError, match="too few to hold out"):
        quick_train(tmp_path, TRAIN[:9], dev=None)
    with pytest.raises(InputError, match="no row is left"):
        quick_train(tmp_path, [TRAIN[0] | {"fr": " "}, TRAIN[1] | {"de": ""}])


def test_bleu_splits_text_that_has_no_spaces():
    assert bleu(["一只狗在草地上跑"], ["一只狗在草地上走"], "zh-CN") > 70


def test_borrowed_target_pieces_must_fit(models, tmp_path, capsys):
    with pytest.raises(InputError, match="writes en, not fr"):
        quick_train(tmp_path, source="de", target="fr", target_subwords=models.de)
    quick_train(tmp_path, [TRAIN[0] | {"en": "The café"}], steps=1, target_subwords=models.de)
    assert "cannot write them: é" in capsys.readouterr().err


def test_accumulating_two_batches_equals_one_of_twice_the_size(tmp_path):
    options = {"arch": "transformer", "dropout": 0, "log_every": 1}
    whole = read_log(quick_train(tmp_path / "a", batch_size=20, **options))
    parts = read_log(quick_train(tmp_path / "b", batch_size=10, accumulate=2, **options))
    assert [entry["loss"] for entry in parts] == pytest.approx([e["loss"] for e in whole], rel=1e-4)


def test_the_transformers_paper_recipe_runs_and_stops_by_accuracy(tmp_path, monkeypatch, capsys):
    script_dev_scores(monkeypatch, [(bleu, 1) for bleu in range(9)])  # accuracy never rises
    sizes = {"embedding_size": 16, "feedforward_size": 8, "layers": 1}
    rows = [*TRAIN[:20], TRAIN[0] | {"de": "Uhr " * 80}, TRAIN[0] | {"de": "Uhr " * 81}]
    folder = quick_train(tmp_path, rows, arch="transformer", preset="paper", epochs=9, **sizes)
    assert len(read_log(folder)) == 3
    assert "21 kept" in capsys.readouterr().err
    settings = make_settings(
        {"source": "de", "target": "en", "arch": "transformer", "preset": "paper"}
    )
    for step in (1, 8000, 50_000):
        rate = settings.learning_rate * inverse_sqrt_schedule(step, settings.warmup_steps)
        assert rate == pytest.approx(2 / 512**0.5 * min(step**-0.5, step / 8000**1.5))


def test_dev_scores_are_those_of_the_saved_model(models):
    last, translator = read_log(models.concat)[-1], Translator.load(models.concat)
    tokens = sum(len(translator._first.target.encode(row["en"])) + 1 for row in DEV)
    assert last["dev_loss"] == pytest.approx(-sum(translator.rescore(DEV)) / tokens, rel=1e-4)
    assert last["dev_bleu"] == bleu(translator.translate(DEV, beam=1), [r["en"] for r in DEV], "en")
    assert np.exp(-last["dev_loss"]) < last["dev_accuracy"] <= 1


def test_training_goes_on_when_nobody_reads_its_notes(train_command, tmp_path):
    command = [*COMMAND, *map(str, train_command), "--steps", "2", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.close()
    assert (process.returncode, read_log(tmp_path / "run")[-1]["step"]) == (0, 2)


def test_without_a_dev_set_some_rows_are_held_out(tmp_path, capsys):
    quick_train(tmp_path / "a", TRAIN[:50], None)
    assert "5 evenly spaced rows of --train are held out" in capsys.readouterr().err
    quick_train(
        tmp_path / "b", [row for i, row in enumerate(TRAIN[:50]) if i % 10 != 5], TRAIN[5:50:10]
    )
    assert contents(tmp_path / "a")["config.json"] == contents(tmp_path / "b")["config.json"]


def test_one_file_of_a_prefix_gets_the_prefix_as_its_remedy(cli, train_command, tmp_path):
    said = cli(*train_command, "--train", tmp_path / "train.de").err
    assert f"Give the prefix, {tmp_path / 'train'}," in said


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_whose_name_is_not_utf_8_works(tmp_path):
    assert Translator.load(quick_train(tmp_path / "\udce4")).translate(DEV[:1])


@pytest.mark.parametrize(
    ("decay", "factors"),
    [
        ("linear", [0.5, 1, 1, 1, 2 / 3, 1 / 3]),
        ("inverse-sqrt", [0.5, *(np.arange(2, 7) / 2) ** -0.5]),
    ],
)
def test_the_rate_follows_its_schedule(tmp_path, monkeypatch, decay, factors):
    rates = []
    monkeypatch.setattr(Team, "run", lambda *arguments: rates.append(arguments[-1]) or 1.0)
    quick_train(tmp_path, steps=6, warmup_steps=2, learning_rate=0.5, decay=decay)
    assert rates == pytest.approx(0.5 * np.array(factors))


def test_a_row_of_exactly_the_longest_length_is_kept(tmp_path, capsys):
    rows = [{"de": "a " * n, "en": "a"} for n in (3, 4, 5)]
    quick_train(tmp_path, rows, rows, source="de", steps=1, max_length=4)
    assert "rows: 2 kept" in capsys.readouterr().err


def test_the_notes_give_the_recipe_and_the_measured_time_left(tmp_path, monkeypatch, capsys):
    steps = interrupt_at(monkeypatch, None)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: 60 * len(steps)))
    quick_train(tmp_path, epochs=3, batch_size=50)
    notes = capsys.readouterr().err
    assert "3 epochs in batches of 50 rows: 6 steps, with 50 of warm-up" in notes
    assert re.findall(r"about (.*) left", notes) == ["4 min", "2 min"]
