import json
import shutil
from pathlib import Path

import pytest

import tinymsnmt
from tests.helpers import quick_train, read_log
from tinymsnmt import InputError, Translator
from tinymsnmt.system import FORMAT_VERSION, System

# A folder as each format's release wrote it, its corpus and its results. Never write these again.
SAVED = Path(__file__).parent


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAVED / "format-1/model", tmp_path / "moved, here")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_translates_and_resumes(tmp_path, version):
    saved = shutil.copytree(SAVED / f"format-{version}", tmp_path / "copy")
    expected = json.loads((saved / "expected.json").read_text(encoding="utf-8"))
    translator = Translator.load(saved / "model", device="cpu")
    assert translator.translate(expected["rows"]) == expected["translations"]
    assert translator.rescore(expected["rows"]) == pytest.approx(expected["scores"], abs=1e-3)

    corpus, before = saved / "corpus.tsv", read_log(saved / "model")
    options = {"source": ["de", "fr"], "target": "en", "threads": 1, "device": "cpu"}
    steps = before[-1]["step"] + 2
    tinymsnmt.train(corpus, corpus, out=saved / "model", steps=steps, resume=True, **options)
    *kept, last = read_log(saved / "model")
    assert (kept, last["step"]) == (before, steps)
    assert last["dev_loss"] == pytest.approx(expected["dev_loss_2_steps_on"], abs=1e-3)


@pytest.mark.parametrize(
    "name", ["config.json", "model.safetensors", "source-2.model", "target.model"]
)
@pytest.mark.parametrize("harm", ["cut", "foreign", "missing"])
def test_a_harmed_file_is_named(folder, name, harm):
    path = folder / name
    content = path.read_bytes()
    path.unlink()
    if harm != "missing":
        path.write_bytes(content[: len(content) // 2] if harm == "cut" else b'{"model_type": "t5"}')
    with pytest.raises(InputError, match=name):
        Translator.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "config.json has format_version.*Upgrade"),
        ({"format_version": "1"}, "config.json is damaged"),
        ({"source": "de"}, "config.json is damaged"),
        ({"method": "sum"}, "config.json is damaged"),
        ({"heads": 3}, "config.json is damaged"),
        ({"data_sha256": []}, "config.json is damaged"),
        ({"data_sha256": {"train": 1}}, "config.json is damaged"),
        ({"twins": "1 x"}, "config.json is damaged"),
        ({"format_version": 3}, "config.json is damaged"),
        ({"hidden_size": None}, "config.json is damaged"),
        ({"hidden_size": 10**6}, "config.json.*at most 8,192"),
        ({"network": "os"}, "Pass network=os"),
        ({"hidden_size": 9}, "model.safetensors.*size in config.json"),
    ],
)
def test_a_config_that_does_not_fit_is_named(folder, change, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Translator.load(folder)


def test_a_cut_checkpoint_is_named_and_the_model_still_loads(folder):
    (folder / "checkpoint.safetensors").write_bytes(b"\x08" + bytes(9))
    corpus = SAVED / "format-1/corpus.tsv"
    with pytest.raises(InputError, match=r"checkpoint\.safetensors"):
        tinymsnmt.train(corpus, corpus, source=["de", "fr"], target="en", out=folder, resume=True)
    assert Translator.load(folder).source == ["de", "fr"]


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.safetensors"])
def test_zeros_in_the_middle_of_the_weights_are_found(tmp_path, name):
    with open(quick_train(tmp_path) / name, "r+b") as file:
        file.seek(100_000)
        file.write(bytes(4096))
    with pytest.raises(InputError, match=f"{name} is damaged.*checksum"):
        Translator.load(tmp_path)
        quick_train(tmp_path, resume=True)


def test_an_unreadable_file_is_not_called_damaged(folder):
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").mkdir()  # which root cannot read either
    with pytest.raises(InputError, match=r"cannot read .*model\.safetensors"):
        Translator.load(folder)


def test_a_setting_that_is_past_a_newer_limit_still_opens_and_resumes(folder):
    config, corpus = folder / "config.json", SAVED / "format-1/corpus.tsv"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"decay_fraction": 2.0}))
    quick_train(folder, corpus, corpus, resume=True, steps=201)
    assert json.loads(config.read_text())["decoder"] == "bahdanau"


def test_the_formats_and_decoders_make_an_ensemble(folder, tmp_path):
    new = quick_train(tmp_path / "new", source="de", target_subwords=folder)
    rows = list(tinymsnmt.read_corpus(SAVED / "format-1/corpus.tsv"))
    together = Translator.load(folder, new, weights=[1, 0])
    assert together.translate(rows) == Translator.load(folder).translate(rows)


@pytest.mark.parametrize("habits", [[], {"length_ratio": 1e9}, {"usual_length": "9"}, {"new": 1}])
def test_harmed_habits_are_named(tmp_path, habits):
    config = shutil.copytree(SAVED / "format-3/model", tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"habits": habits}))
    with pytest.raises(InputError, match=r"config\.json is damaged"):
        Translator.load(config.parent)


@pytest.mark.parametrize(("version", "rows_a_step"), [(1, 32), (2, 8)])
def test_an_old_model_of_long_rows_reads_several_sentences(tmp_path, version, rows_a_step):
    folder = shutil.copytree(SAVED / f"format-{version}/model", tmp_path / "copy")
    assert not System.open(folder).habits.several_sentences
    last = read_log(folder)[-1] | {"target_tokens": 200 * rows_a_step * 30}
    (folder / "log.jsonl").write_text(json.dumps(last) + "\n")
    assert System.open(folder).habits.several_sentences
    (folder / "log.jsonl").unlink()
    assert not System.open(folder).habits.several_sentences
