"""--overwrite keeps the old model until the new run has finished."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.helpers import DEV, TRAIN, contents, interrupt_at, quick_train, read_log
from tinymsnmt import InputError, Translator
from tinymsnmt.system import READY
from tinymsnmt.training import run

OLD = {"method": "multi-encoder", "steps": 2, "seed": 5}
NEW = {"train": TRAIN[100:150], "steps": 6, "validate_every": 2}


def scores(folder):
    return Translator.load(folder, device="cpu").rescore(DEV[:2])


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = quick_train(tmp_path_factory.mktemp("old"), **OLD)
    (folder / "notes.txt").write_text("mine")
    return folder


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return quick_train(tmp_path_factory.mktemp("new"), **NEW)


@pytest.fixture
def folder(old, tmp_path):
    return shutil.copytree(old, tmp_path / "run")


def assert_is_the_new_model(folder, new):
    ours, expected = contents(folder), contents(new)
    assert ours.keys() == expected.keys() | {"notes.txt"}
    for name in ("model.safetensors", "config.json"):
        assert ours[name] == expected[name]


def test_a_mistake_changes_nothing_and_a_whole_run_replaces_only_the_model(folder, old, new):
    for mistake in ({"learning_rate": 1e6}, {"vocab_size": 5}, {"resume": True}):
        with pytest.raises(InputError):
            quick_train(folder, overwrite=True, **mistake)
        assert contents(folder) == contents(old)
    assert_is_the_new_model(quick_train(folder, overwrite=True, **NEW), new)


@pytest.mark.parametrize("last_step", [1, 3, 6])
def test_ctrl_c_keeps_the_old_model_and_resume_goes_on_with_the_new(
    folder, old, new, monkeypatch, last_step
):
    steps = interrupt_at(monkeypatch, last_step)
    with pytest.raises(KeyboardInterrupt):
        quick_train(folder, overwrite=True, **NEW)
    for mistake in (OLD | {"resume": True}, {"overwrite": True, "vocab_size": 5}, {}):
        with pytest.raises(InputError):
            quick_train(folder, **mistake)
    assert scores(folder) == scores(old)
    assert_is_the_new_model(quick_train(folder, resume=True, **NEW), new)
    assert steps == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("wanted", ["new", "old"])
def test_after_a_stop_before_any_save_resume_does_what_it_is_asked(
    folder, new, monkeypatch, wanted
):
    def stop(job):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "read_data", stop)
        quick_train(folder, overwrite=True, **NEW)
    if wanted == "new":
        assert_is_the_new_model(quick_train(folder, resume=True, **NEW), new)
    else:
        quick_train(folder, resume=True, **OLD | {"steps": 3})
        assert [entry["step"] for entry in read_log(folder)] == [2, 3]
        assert not list(folder.glob(".*"))


def test_the_old_models_command_does_not_finish_a_stopped_overwrite(tmp_path, monkeypatch):
    before = scores(quick_train(tmp_path, steps=2))
    interrupt_at(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        quick_train(tmp_path, overwrite=True, learning_rate=1e-9)
    with pytest.raises(InputError, match=r"give its .*learning.rate.* again.*delete .*next"):
        quick_train(tmp_path, resume=True, steps=3)
    assert scores(tmp_path) == before
    assert scores(quick_train(tmp_path, resume=True, learning_rate=1e-9)) != before


@pytest.mark.parametrize("moved", range(6))
def test_a_kill_while_the_files_move_leaves_the_new_model_whole(folder, new, monkeypatch, moved):
    move, moves = Path.replace, count()

    def stop_moving(path, to):
        if path.parent.name == READY and next(moves) == moved:
            raise SystemExit
        return move(path, to)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", stop_moving)
        quick_train(folder, overwrite=True, **NEW)
    assert scores(folder) == scores(new)
    assert_is_the_new_model(quick_train(folder, resume=True, **NEW), new)


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.safetensors"])
def test_weights_beside_another_models_subwords_are_refused(tmp_path, name):
    ours, theirs = (
        quick_train(tmp_path / str(k), TRAIN[k : k + 50], vocab_size=80, steps=1) for k in (0, 50)
    )
    shutil.copy(theirs / name, ours)
    with pytest.raises(InputError, match=f"{name} is damaged.*other subwords"):
        Translator.load(ours)
        quick_train(ours, TRAIN[:50], resume=True)
