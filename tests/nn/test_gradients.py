"""Every backward pass is right, and its check would notice if it were not."""

import sys
from pathlib import Path

import numpy as np
import pytest

import tinymsnmt
from tinymsnmt import check_gradients, nn
from tinymsnmt.cli import gradcheck

CASES = gradcheck.cases(np)


class SlightlyWrong(nn.Layer):
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, *arguments):
        output, backward = self.inner(*arguments)
        return output, lambda *doutputs: backward(*(1.01 * d for d in doutputs))


def test_gradcheck_passes_every_layer_and_model(cli):
    result = cli("gradcheck")
    assert result.status == 0, result.lines
    assert len(result.lines) == 1 + len(CASES)
    assert all(float(line[34:47]) <= 1e-6 for line in result.lines[1:])


@pytest.mark.parametrize("name", [name for name in CASES if "source" not in name])
def test_an_error_of_a_hundredth_is_caught(name):
    function, *arguments = CASES[name]
    assert not check_gradients(SlightlyWrong(function), *arguments).ok


def test_an_error_deep_in_a_model_is_blamed_on_what_lies_behind_it():
    model, *arguments = gradcheck.cases(np)["luong, 1 source"]
    model.bridge = SlightlyWrong(model.bridge)
    errors = check_gradients(gradcheck.along_directions(model), *arguments).errors
    wrong = {name.split(".")[0] for name, error in errors.items() if error > 1e-6}
    assert wrong == {"encoders", "bridge"}


def test_one_wrong_element_shows_along_the_directions():
    class OneWrong(nn.Layer):
        def __init__(self, inner):
            self.inner, self.xp = inner, np

        def __call__(self, *arguments):
            loss, backward = self.inner(*arguments)

            def spoilt(dloss):
                backward(dloss)
                self.inner.decoder.U.grad[1, 2] *= 1.01

            return loss, spoilt

    model, *arguments = gradcheck.cases(np)["bahdanau, 1 source"]
    errors = check_gradients(gradcheck.along_directions(OneWrong(model)), *arguments).errors
    assert [name for name, error in errors.items() if error > 1e-6] == ["inner.decoder.U"]


def test_the_checks_run_every_backward_pass():
    def closures(code):
        yield from [(code.co_filename, code.co_firstlineno)] * (code.co_name == "backward")
        for inner in code.co_consts:
            yield from closures(inner) if hasattr(inner, "co_consts") else []

    package = Path(tinymsnmt.__file__).parent
    files = [f for part in ("nn", "models", "multisource") for f in package.glob(f"{part}/*.py")]
    unrun = {x for file in files for x in closures(compile(file.read_text("utf-8"), file, "exec"))}
    assert len(unrun) > 25
    sys.setprofile(
        lambda frame, *_: unrun.discard((frame.f_code.co_filename, frame.f_code.co_firstlineno))
    )
    try:
        for function, *arguments in gradcheck.cases(np).values():
            output, backward = function(*arguments)
            backward(*output) if isinstance(output, tuple) else backward(output)
    finally:
        sys.setprofile(None)
    assert unrun == set()


def test_gradcheck_exits_with_1_on_an_error(monkeypatch, cli):
    wrong = SlightlyWrong(nn.maxout), CASES["maxout"][1]
    monkeypatch.setattr(gradcheck, "cases", lambda _: {"maxout": wrong})
    result = cli("gradcheck")
    assert result.status == 1
    assert "WRONG" in result.lines[1]
