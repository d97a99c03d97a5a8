"""Whatever stops a run, nothing is lost, and it goes on to the very same weights."""

import errno
import os
import subprocess
import sys
import threading
import time
from itertools import count

import numpy as np
import pytest

from tests.helpers import COMMAND, TEST, contents, interrupt_at, quick_train, read_log, start, stop
from tinymsnmt import InputError, Translator
from tinymsnmt.files import replacing, write_atomically
from tinymsnmt.system import save_arrays
from tinymsnmt.training import loop
from tinymsnmt.training.claim import claim

RUN = {"steps": 12, "validate_every": 5, "save_every": 3, "log_every": 2, "average_last": 2}


def outcome(folder):
    log = [{k: v for k, v in entry.items() if k != "seconds"} for entry in read_log(folder)]
    return (folder / "model.safetensors").read_bytes(), log


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return outcome(quick_train(tmp_path_factory.mktemp("whole"), **RUN))


@pytest.mark.parametrize("last_step", [1, 5, 7])
def test_ctrl_c_saves_and_resume_is_exact(tmp_path, monkeypatch, capsys, undisturbed, last_step):
    steps = interrupt_at(monkeypatch, last_step)
    with pytest.raises(KeyboardInterrupt):
        quick_train(tmp_path, **RUN)
    assert f"saved at step {last_step}\nTo go on" in capsys.readouterr().err
    assert Translator.load(tmp_path).translate(TEST[:1])
    assert outcome(quick_train(tmp_path, **RUN, resume=True)) == undisturbed
    assert steps == list(range(1, 13))


@pytest.mark.parametrize("failing_write", range(1, 13))
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, monkeypatch, undisturbed, failing_write):
    writes = count(1)

    def lose_half(descriptor):
        if next(writes) == failing_write:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", lose_half)
    with pytest.raises(OSError, match=f"No space.*{tmp_path.name}"):
        quick_train(tmp_path, **RUN)
    assert not list(tmp_path.glob("*.partial"))
    if failing_write > 5:  # the fifth file is the first model
        assert Translator.load(tmp_path).translate(TEST[:1])
    assert outcome(quick_train(tmp_path, **RUN, resume=True)) == undisturbed


def test_real_signals_to_a_run_with_two_workers(cli, train_command, tmp_path):
    flags = "--steps 150 --batch-size 16 --threads 2 --log-every 1 --save-every 7 --resume"
    command = [*map(str, train_command), *flags.split(), "--validate-every", "40"]
    log = tmp_path / "run/log.jsonl"
    stops = [("SIGKILL", 10, -9), ("SIGTERM", 30, -15), ("SIGINT", 60, 130)]
    if sys.platform == "win32":  # which has no SIGTERM to send
        stops = [("SIGKILL", 10, 1), ("SIGINT", 30, 130)]
    for name, after, status in stops:
        with start(*command) as process:
            while process.poll() is None and not (
                log.exists() and log.read_text().count("\n") > after
            ):
                time.sleep(0.002)
            notes = stop(process, name)
        assert process.returncode == status
        assert ("--resume" in notes) == (name != "SIGKILL")
        assert "Traceback" not in notes
    assert cli(*command).status == cli(*command, "--out", tmp_path / "whole").status == 0
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit")
def test_a_write_that_really_fails_is_a_clear_error(train_command, tmp_path):
    command = [*COMMAND, *map(str, train_command), "--steps", "1", "--threads", "1"]
    limited = ["bash", "-c", 'ulimit -f 500; exec "$@"', "bash", *command]
    result = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "checkpoint.safetensors" in result.stderr
    assert not list((tmp_path / "run").glob(".*"))


def test_a_finished_run_stays_as_it_is_unless_given_more_steps(tmp_path):
    before = contents(quick_train(tmp_path, dropout=0.3))
    assert contents(quick_train(tmp_path, resume=True)) == before
    with pytest.raises(InputError, match=r"already holds a model.*--resume"):
        quick_train(tmp_path)
    assert contents(tmp_path) == before
    quick_train(tmp_path, resume=True, epochs=2)
    assert [entry["step"] for entry in read_log(tmp_path)] == [4, 8]
    assert '"dropout": 0.3' in (tmp_path / "config.json").read_text()


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "log.jsonl", "target.model"])
@pytest.mark.parametrize("flag", ["resume", "overwrite", None])
def test_other_files_are_never_overwritten(tmp_path, name, flag):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="Change --out"):
        quick_train(tmp_path, **({flag: True} if flag else {}))
    assert contents(tmp_path) == {name: b"{}"}


def test_a_reader_does_not_make_a_save_fail(tmp_path):
    write_atomically(path := tmp_path / "weights", b"old")
    with open(path, "rb") as reader:  # on Windows, it holds the file
        threading.Timer(0.3, reader.close).start()
        write_atomically(path, b"new")
    assert contents(tmp_path) == {"weights": b"new"}


def test_a_folder_has_one_writer(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another run"):
        quick_train(tmp_path, resume=True)
    assert read_log(quick_train(tmp_path))


@pytest.mark.parametrize("rate", [1e6, 1e38])
@pytest.mark.parametrize("steps", [1, 20])
def test_divergence_stops_with_advice_and_saves_nothing(tmp_path, rate, steps):
    with pytest.raises(InputError, match="--learning-rate"):
        quick_train(tmp_path, learning_rate=rate, steps=steps)
    assert not list(tmp_path.glob("*.safetensors"))
    assert read_log(quick_train(tmp_path))


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    with pytest.raises(InputError, match="not finite"):
        save_arrays(tmp_path / "w", {"w": np.array([1, np.nan])})
    assert not contents(tmp_path)


def test_weights_are_tried_before_they_are_saved(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        quick_train(tmp_path, learning_rate=1e3, save_every=1, steps=20)
    assert not list(tmp_path.glob("*.safetensors"))


def test_the_last_sound_save_stands(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "learning_rate", lambda _, step, steps: 1e-3 if step < 3 else 1e3)
    with pytest.raises(InputError, match="diverged at step 3"):
        quick_train(tmp_path, save_every=1, steps=20)
    assert min(Translator.load(tmp_path).rescore(TEST)) > -200


def test_the_patience_used_is_remembered(tmp_path, monkeypatch):
    options = {"steps": 50, "validate_every": 1, "learning_rate": 1e-12, "patience": 4}
    steps = interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        quick_train(tmp_path, **options)
    quick_train(tmp_path, resume=True, **options)
    assert steps == [1, 2, 3, 4, 5]


def test_a_deleted_model_comes_back_and_a_damaged_one_is_named(tmp_path):
    model = quick_train(tmp_path) / "model.safetensors"
    before = model.read_bytes()
    model.write_bytes(before[:-400] + bytes(400))
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        quick_train(tmp_path, resume=True)
    model.unlink()
    quick_train(tmp_path, resume=True)
    assert model.read_bytes() == before


def test_saved_settings_apply_before_the_given_ones_are_judged(tmp_path):
    quick_train(tmp_path, arch="transformer", layers=1, steps=1)
    assert read_log(quick_train(tmp_path, layers=1, steps=2, resume=True))[-1]["step"] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
@pytest.mark.parametrize("code", ["ENOSYS", "ENOLCK"])
def test_a_file_system_with_no_locks_gets_a_note(train_command, code):
    program = f"""if True:
        import errno, fcntl, sys
        def flock(*_): raise OSError(errno.{code}, "no locks")
        fcntl.flock = flock
        from tinymsnmt.cli.main import main
        sys.exit(main())"""
    command = [sys.executable, "-c", program, *map(str, train_command), "--steps", "1"]
    assert (
        "has no locks" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )


def test_a_killed_save_is_cleared_away_but_not_another_programs_file(tmp_path):
    (leftover := tmp_path / ".1.tinymsnmt.partial").mkdir()
    (leftover / "model.safetensors").touch()
    with replacing(tmp_path / "translation.txt") as partial:
        partial.write_text("mine")
        quick_train(tmp_path, steps=1)
    assert (contents(tmp_path)["translation.txt"], leftover.exists()) == (b"mine", False)
