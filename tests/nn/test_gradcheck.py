import re
from functools import partial

import numpy as np
import pytest

from tinymsnmt import InputError, check_gradients
from tinymsnmt.nn import Dropout, Layer, Linear, Parameter

X, W = np.random.default_rng(0).normal(size=(2, 3, 4))


def scale(x, w):
    return x * w, lambda dy: (dy * w, dy * x)


class Noisy(Layer):
    def __init__(self, gain=1.0):
        self.w, self.unused = Parameter(W.astype(np.float32)), Parameter(np.ones(2))
        self.drop, self.xp, self.gain = Dropout(0.5), np, gain

    def __call__(self, x):
        kept, backward_drop = self.drop(x)

        def backward(dy):
            self.w.grad += dy * kept * self.gain
            return backward_drop(dy * self.w.value)

        return kept * self.w.value, backward


def test_a_function_is_reported_by_argument_name():
    report = check_gradients(scale, X.astype(np.float32), W)
    assert report.ok is True
    assert list(report.errors) == ["x", "w"]


@pytest.mark.parametrize("size", [1e-6, 1, 1e3])
@pytest.mark.parametrize("factor", [1.0001, 0, -1, np.nan])
def test_only_the_wrong_gradient_is_blamed(size, factor):
    def wrong(x, w):
        return size * x * w, lambda dy: (size * dy * w, size * dy * x * factor)

    report = check_gradients(wrong, X, W)
    assert not report.ok
    assert [line.split()[-1] for line in str(report).splitlines()] == ["ok", "WRONG"]


def test_a_layer_with_its_own_dropout_is_checked_and_left_as_it_was():
    layer = Noisy()
    report = check_gradients(layer, X)
    assert report.ok
    assert list(report.errors) == ["x", "w", "unused"]
    assert layer.w.value.dtype == np.float32
    assert not layer.w.grad.any()
    assert check_gradients(Noisy(gain=2).__call__, X).errors["w"] == pytest.approx(1)


def test_integer_arrays_need_no_gradient():
    def pick(x, rows):
        return x[rows], lambda dy: (dy[np.argsort(rows)], None)

    report = check_gradients(pick, X, np.array([2, 0, 1]))
    assert report.ok
    assert list(report.errors) == ["x"]


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: x, X, r"\(output, backward\)"),
        (lambda x: (x, lambda dy: None), X, "0 gradients for 1"),
        (lambda x: (x, lambda dy: dy[0]), X, "shape"),
        (lambda x: (x * 1.0, lambda dy: None), np.arange(3), "nothing to check"),
        (lambda x: (x.argmax(0), lambda dy: dy), X, "no floating-point"),
        (lambda x: (x, lambda: x), X, "backward must take"),
    ],
)
def test_a_function_that_breaks_the_convention_is_told_how(function, argument, message):
    with pytest.raises(InputError, match=message):
        check_gradients(function, argument)


def test_parameters_are_never_skipped_silently():
    class Plain:  # not a Layer
        __init__, __call__ = Noisy.__init__, Noisy.__call__

    wrong = Noisy(gain=7)
    assert not check_gradients(partial(wrong), X).ok
    assert not check_gradients(Plain(gain=7), X).ok
    assert check_gradients(lambda layer, x: layer(x), wrong, X).errors["layer.w"] > 1
    with pytest.raises(InputError, match="Pass the layer itself"):
        check_gradients(lambda x: wrong(x), X)


def test_constants_containers_and_sharp_curves_are_no_obstacle():
    def masked(weights, mask, factor):
        def backward(dy):
            return {"x": dy * factor * np.isfinite(mask)}, None, (dy * weights["x"]).sum()

        return (weights["x"] * factor + mask, X.argmax(0)), backward

    report = check_gradients(masked, {"x": X}, np.array([0, 0, 0, -np.inf]), 2.0)
    assert (report.ok, list(report.errors)) == (True, ["weights[x]"])
    assert check_gradients(lambda x: ((x, 2 * x), lambda both: both[0] + 2 * both[1]), X).ok
    assert check_gradients(lambda p: (np.log(p), lambda dy: dy / p), np.array([0.001, 0.2])).ok


@pytest.mark.parametrize("start", [2.0, np.float64(2), [2.0]])
def test_typical_mistakes_are_pointed_out(start, capsys):
    class Careless(Layer):
        def __init__(self):
            self.w = Parameter(start)

        def __call__(self, x):
            def backward(dy):
                self.w.grad[...] = (dy * x).sum()
                return -dy * self.w.value

            return x * self.w.value, backward

    report = check_gradients(Careless(), np.ones(3))
    assert not report
    got, wanted = re.search(r"^x .*: (\S+), should be (\S+)\)", str(report)).groups()
    assert float(got) == -float(wanted)
    assert "overwrites the grad of w" in capsys.readouterr().err
    assert check_gradients(Linear(2, 3, np.random.default_rng(0)), np.ones((1, 2)))
    assert capsys.readouterr().err == ""


def test_the_report_lists_what_it_did_not_check():
    class Forgetful(Layer):
        def __init__(self):
            self.weights = [W]

        def __call__(self, x, y):
            return x * self.weights[0] + y, lambda dz: (dz * self.weights[0], None)

    report = check_gradients(Forgetful(), X, W.copy())
    assert (list(report.errors), list(report.unchecked)) == (["x"], ["y", "weights.0"])
    assert re.search(r"y +not checked.*None\nweights.0 +not checked.*Parameter", str(report))
    assert check_gradients(Noisy(), X).unchecked == {}


@pytest.mark.parametrize("size", [0.1, 1, 30])
def test_a_cast_to_float32_gets_a_hint_and_a_wrong_gradient_does_not(size):
    def rounding(x):
        return x.astype(np.float32) * W, lambda dy: dy * W

    assert "float32" in str(check_gradients(rounding, size * X))
    assert "float32" not in str(check_gradients(lambda x: (x * W, lambda dy: dy), size * X))


def test_pytest_shows_the_wrong_line_of_a_failed_report():
    report = check_gradients(Noisy(gain=2), X)
    with pytest.raises(AssertionError, match=r"^w .*should be.*WRONG"):
        assert report.ok, report
