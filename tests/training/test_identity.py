"""A run goes on only as the run that it was, and trains on no row that it is scored on."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.helpers import DEV, PLATFORMS, TRAIN, contents, quick_train, read_log
from tinymsnmt import InputError
from tinymsnmt.networks import user_classes
from tinymsnmt.system import System
from tinymsnmt.user_code import fingerprint

CLASS = """
import argparse, dataclasses, functools
import numpy as np
from tinymsnmt.models import RNN
import own_helpers

SCALE, TABLE, UNUSED, calls = 1.0, {"sign": 1}, 0, []

def scaled(x, by=1):
    return x * SCALE * TABLE["sign"] * own_helpers.FACTOR

SIZES, KINDS, BY_NUMBER, WINDOW, masks = [11], {"a", "b"}, {1: 12}, np.array([13.0]), {}
args = argparse.Namespace(heat=14, epochs=15)
bound = functools.partial(scaled, by=16)

@dataclasses.dataclass
class Options:
    width: int

@functools.cache
def cached():
    return 17

class Looking(RNN.Attention):
    spare, options = 1, Options(18)

    def more(self, x, *, floor=19):
        used = SIZES, KINDS, BY_NUMBER, WINDOW, args.heat, bound, cached, self.options.width
        return used, x in {20, 21}

class Mine(RNN):
    Attention = Looking

    def __call__(self, *arguments):
        calls.append(1)
        masks[len(calls)] = 1
        loss, backward = super().__call__(*arguments)  # a comment
        return loss, lambda dloss: backward(scaled(dloss))
"""


@pytest.fixture
def write_class(tmp_path, monkeypatch):
    """Writes CLASS with one edit, as own_class.py in a new folder. Returns its --network."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(folder, old="", new=""):
        (tmp_path / folder).mkdir()
        for name, text in (("own_class", CLASS), ("own_helpers", "FACTOR = 1\n")):
            (tmp_path / folder / f"{name}.py").write_text(text.replace(old, new))
        return f"{tmp_path / folder}/own_class.py:Mine"

    return write


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_size": 8}, "hidden_size. was 64 and is now 8. To go on, give --hidden-size 64"),
        ({"arch": "transformer"}, "was lstm and is now transformer"),
        ({"source": ["fr", "de"]}, "give --source de fr"),
        ({"clip_norm": 2}, "clip_norm = 1.0 in --config"),
        ({"train": TRAIN[1:101]}, "de text of --train"),
        ({"dev": [DEV[0] | {"fr": "Non."}, *DEV[1:4]]}, "differs: the fr text of --dev\\."),
    ],
)
def test_resume_names_what_differs(tmp_path, change, message):
    before = contents(quick_train(tmp_path, steps=1))
    with pytest.raises(InputError, match=message):
        quick_train(tmp_path, resume=True, steps=9, **change)
    assert contents(tmp_path) == before


def test_resume_says_which_settings_it_keeps(models, tmp_path, capsys):
    quick_train(tmp_path, steps=1, max_words=6, target_subwords=models.de)
    quick_train(tmp_path, steps=2, resume=True)
    assert "as the run began: max_words, target_subwords" in capsys.readouterr().err
    assert System.open(tmp_path).settings.max_words == 6


def test_resume_refuses_another_parent_but_not_a_moved_one(models, tmp_path):
    options = {"source": "de", "resume": True}
    orphan = quick_train(tmp_path / "orphan", steps=1, **options)
    child = quick_train(tmp_path / "child", steps=1, init=models.de, **options)
    for folder, init, message in [
        (orphan, models.de, "--init, which was absent"),
        (child, models.fr, "--init, which was .*de"),
        (child, tmp_path / "nowhere", "nowhere.config.json does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            quick_train(folder, steps=2, init=init, **options)
    quick_train(child, steps=2, init=shutil.copytree(models.de, tmp_path / "moved"), **options)
    assert read_log(child)[-1]["step"] == 2


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("1.0, {", "-1.0, {", True),
        ('"sign": 1', '"sign": 2', True),
        ("by=1", "by=2", True),
        ("x * SCALE", "x / SCALE", True),
        ("= 1, Options", "= 2, Options", True),
        ("scaled(dloss)", "scaled(-dloss)", True),
        ("FACTOR = 1", "FACTOR = 2", True),
        ('"b"', '"c"', True),
        *((str(number), "99", True) for number in (11, 12, 13, 14, 16, 17, 18, 19, 20)),
        ("epochs=15", "epochs=99", False),
        ("a comment", "another\n        # of two lines", False),
        ("0, []", "7, []", False),
        ("class Mine", "class Other(RNN): pass\n\nclass Mine", False),
    ],
)
def test_each_file_gives_its_own_class_and_only_edits_that_it_uses_count(
    write_class, old, new, counts
):
    first, second = user_classes([write_class("v1"), write_class("v2", old, new)])
    assert first is not second
    assert (fingerprint(first) != fingerprint(second)) == counts


def test_an_edited_class_does_not_resume(write_class, tmp_path):
    folder = quick_train(tmp_path / "run", steps=1, network=(first := write_class("v1")))
    with pytest.raises(InputError, match="the code of Mine"):
        quick_train(folder, steps=2, resume=True, network=write_class("v2", "1.0,", "-1.0,"))
    assert read_log(quick_train(folder, steps=2, resume=True, network=first))[-1]["step"] == 2


def test_twins_of_held_out_rows_are_not_trained_on(tmp_path, capsys):
    rows = TRAIN[:40]  # rows 5, 15, 25 and 35 are held out
    rows[0], rows[1] = rows[5], rows[15] | {"de": "Etwas anderes."}
    rows[2] = rows[25] | {"en": "Something else."}
    both = System.open(quick_train(tmp_path / "both", rows, None, steps=1))
    assert "2 that repeat a held-out row" in capsys.readouterr().err
    german = System.open(quick_train(tmp_path / "de", rows, None, steps=1, source="de"))
    assert (both.twins, both.record["rows"], german.twins) == ({0, 1}, 34, {0})
    assert both.target.pieces() == german.target.pieces()  # so they can be an ensemble


def test_a_run_of_an_earlier_release_keeps_its_twins(tmp_path, capsys):
    rows = [TRAIN[5], *TRAIN[1:40]]
    path = quick_train(tmp_path, rows, None, steps=1) / "config.json"
    config = json.loads(path.read_text())
    del config["twins"]
    path.write_text(json.dumps(config | {"format_version": 2}))
    for steps in (2, 3):
        quick_train(tmp_path, rows, None, steps=steps, resume=True)
        assert System.open(tmp_path).record["rows"] == 36


def test_dev_rows_that_are_in_the_training_set_are_counted(tmp_path, capsys):
    quick_train(tmp_path, TRAIN[:20] * 2, [*TRAIN[:2], DEV[0]], steps=1)
    notes = capsys.readouterr().err
    assert "2 of the 3 rows of --dev are in --train" in notes
    assert "40 kept" in notes


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_start_method_is_left_open(tmp_path, platform):
    program = f"""if True:
        import multiprocessing, sys, tinymsnmt
        rows, compare, sys.platform = tinymsnmt.toy_corpus(40), tinymsnmt.compare, {platform!r}
        options = dict(source=["de", "fr"], target="en", preset="tiny", steps=1, threads=2)
        tinymsnmt.train(rows, out="run", device="cpu", **options)
        compare(rows[2:], rows[:1], rows[1:2], out="s", methods="ensemble", device="cpu", **options)
        multiprocessing.set_start_method("spawn")"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr
