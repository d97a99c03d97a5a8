import sys

import numpy as np
import pytest

from tests.helpers import TEST, quick_train, read_log
from tests.strict_cupy import ndarray
from tinymsnmt import InputError, Translator, check_gradients
from tinymsnmt.backend.device import array_library
from tinymsnmt.cli.gradcheck import cases


def test_without_cupy_auto_is_quiet_and_cuda_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert array_library("auto") is np
    assert capsys.readouterr().err == ""
    with pytest.raises(InputError, match=r"CuPy extra.*cuda12.*cuda13"):
        array_library("cuda")


@pytest.mark.parametrize("part", ["zeros", "exp", "__matmul__"])
def test_a_broken_cupy_is_explained_in_one_line(cupy, monkeypatch, capsys, part):
    def fail(*_):
        raise RuntimeError("library\nnot found")

    monkeypatch.setattr(ndarray if part == "__matmul__" else cupy, part, fail)
    assert array_library("auto") is np
    (line,) = capsys.readouterr().err.splitlines()
    assert "library not found" in line
    with pytest.raises(InputError, match="library not found"):
        array_library("cuda")


def test_a_working_cupy_is_used_unless_the_cpu_is_asked_for(cupy):
    assert [array_library(device) for device in ("auto", "cuda", "cpu")] == [cupy, cupy, np]


@pytest.mark.parametrize(
    "code",
    [
        "x + np.ones(2)",
        "np.ones(2) * x",
        "cupy.exp([1.0])",
        "cupy.exp(x, where=True)",
        "x.max(initial=0)",
        "np.asarray(x)",
        "x[:] = np.ones(2)",
        "cupy.concatenate([x, np.ones(2)])",
        "cupy.errstate",
    ],
)
def test_the_double_refuses_what_cupy_refuses(cupy, code):
    with pytest.raises((TypeError, AttributeError)):
        exec(code, {"cupy": cupy, "np": np, "x": cupy.ones(2)})


@pytest.mark.parametrize(
    "model",
    [{}, {"decoder": "bahdanau"}, {"arch": "transformer"}, {"combiner": "hierarchical"}],
    ids=str,
)
def test_training_on_the_double_equals_numpy(cupy, tmp_path, model):
    options = {
        "method": "multi-encoder",
        "dropout": 0,
        **model,
        "average_last": 2,
        "validate_every": 1,
        "steps": 2,
    }
    for device in ("cpu", "cuda"):
        quick_train(tmp_path / device, device=device, **options)
    options["steps"] = 3
    for begun, device in (("cpu", "cuda"), ("cuda", "cpu")):  # each resumes on the other
        quick_train(tmp_path / begun, device=device, resume=True, **options)
    on_cpu, on_double = ([e["dev_loss"] for e in read_log(tmp_path / d)] for d in ("cpu", "cuda"))
    assert len(on_cpu) == 3
    assert on_double == pytest.approx(on_cpu, rel=1e-5)


@pytest.mark.parametrize("average", ["logits", "logprobs", "probs"])
def test_decoding_on_the_double_equals_numpy(cupy, models, average):
    on_cpu, on_double = (
        Translator.load(models.de, models.multi, average=average, device=device)
        for device in ("cpu", "cuda")
    )
    assert isinstance(on_double._model.members[0].decoder.U.value, ndarray)
    assert on_double.translate(TEST[:4]) == on_cpu.translate(TEST[:4])
    assert on_double.rescore(TEST[:4]) == pytest.approx(on_cpu.rescore(TEST[:4]), abs=1e-4)


@pytest.mark.parametrize("name", ["cross-entropy", "attention", "encoder", "read-out"])
def test_gradients_can_be_checked_on_the_double(cupy, name):
    assert check_gradients(*cases(cupy)[name]).ok
