import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tinymsnmt import InputError, check_gradients
from tinymsnmt.nn import Dropout, Layer, Linear, Parameter

X, W = np.random.default_rng(0).normal(size=(2, 3, 4))

MASK = np.arange(4) < np.array([[4], [1], [3]])


def verdicts(report):
    return [line.split()[-1] for line in str(report).splitlines()]


def elementwise(f, slope, factor=1):
    return lambda x: (f(x), lambda dy: factor * dy * slope(x))


def tanh_slope(x):
    return 1 - np.tanh(x) ** 2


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
    assert verdicts(report) == ["ok", "WRONG"]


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
    assert check_gradients(partial(lambda layer, x: layer(x), wrong), X).errors["layer.w"] > 1
    layers = [wrong]
    for from_outside in (lambda x: wrong(x), lambda x: layers[0](x)):
        with pytest.raises(InputError, match="Pass the layer itself"):
            check_gradients(from_outside, X)


def test_constants_containers_and_sharp_curves_are_no_obstacle():
    def masked(weights, mask, factor):
        def backward(dy):
            return {"x": dy * factor * np.isfinite(mask)}, None, (dy * weights["x"]).sum()

        return (weights["x"] * factor + mask, X.argmax(0)), backward

    report = check_gradients(masked, {"x": X}, np.array([0, 0, 0, -np.inf]), 2.0)
    assert (report.ok, list(report.errors)) == (True, ["weights[x]", "factor"])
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


@pytest.mark.parametrize("seed", range(3))
def test_no_seed_for_the_inputs_hides_a_fault(seed):
    x, w = (rng := np.random.default_rng(seed)).normal(size=(4, 3)), rng.normal(size=(3, 3))
    assert not check_gradients(lambda x, w: (x @ w, lambda dy: (dy @ w.T, dy.T @ x)), x, w)
    assert not check_gradients(lambda x: (x / np.hypot.reduce(x, 1)[:, None], np.zeros_like), x)
    assert "dy as a factor" in str(check_gradients(lambda x: (3 * x, lambda dy: 3 * x), x))


@pytest.mark.parametrize("x", [X, np.array(0.5)])
@pytest.mark.parametrize(
    "spoil",
    [np.abs, np.square, np.sign, np.ones_like, lambda d: d.clip(0), lambda d: d.clip(None, 0)],
)
def test_a_backward_pass_that_bends_dy_is_wrong(x, spoil):
    assert verdicts(check_gradients(lambda x: (2 * x, lambda dy: 2 * spoil(dy)), x)) == ["WRONG"]


AWKWARD = {
    "masked by -1e9": (lambda x: np.where(MASK, np.sin(x), -1e9), lambda x: MASK * np.cos(x), X),
    "masked by -3e38": (lambda x: np.where(MASK, np.sin(x), -3e38), lambda x: MASK * np.cos(x), X),
    "-1e9 added": (lambda x: x - 1e9 * ~MASK, np.ones_like, X),
    "-inf added": (lambda x: x + np.where(MASK, 0, -np.inf), np.ones_like, X),
    "-inf as input": (np.exp, np.exp, np.where(MASK, X, -np.inf)),
    "-1e9 as input": (np.exp, np.exp, np.where(MASK, X, -1e9)),
    "an offset in the output": (lambda x: np.tanh(x) + 1e5, tanh_slope, X),
    "an offset in the input": (np.sin, np.cos, X + 1e9),
    "a tiny input": (lambda x: np.sin(1e20 * x), lambda x: 1e20 * np.cos(1e20 * x), 1e-20 * X),
    "a tiny input beside 1": (np.exp, np.exp, 1e-9 * X),
    "a huge input": (lambda x: np.sin(x / 1e20), lambda x: np.cos(x / 1e20) / 1e20, 1e20 * X),
    "partly saturated": (np.tanh, tanh_slope, 20 * X),
    "saturated to nearly 0": (lambda x: 1 + np.tanh(x), tanh_slope, np.arange(-19.0, 3)),
    "near the domain's edge": (np.log, np.reciprocal, np.array([1e-12, 0.5, 1, 3])),
    "a sharp curve": (lambda x: np.sin(1e4 * x), lambda x: 1e4 * np.cos(1e4 * x), X),
    "near a kink": (lambda x: x.clip(1), lambda x: x > 1, np.array([1 - 1e-6, 1 + 1e-6, 0, 2])),
    "all zeros": (np.tanh, tanh_slope, np.zeros(3)),
    "many outputs": (np.tanh, tanh_slope, np.linspace(-2, 2, 300)),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_values_neither_fail_a_right_gradient_nor_pass_a_wrong_one(name):
    f, slope, x = AWKWARD[name]
    found = [verdicts(check_gradients(elementwise(f, slope, c), x)) for c in (1, 1.001, 0)]
    assert found == [["ok"], ["WRONG"], ["WRONG"]]


def test_a_masked_log_softmax_needs_its_second_term():
    def log_softmax(x, fill, second):
        z = np.where(MASK, x, fill)
        y = z - np.logaddexp.reduce(z, axis=1, keepdims=True)
        return y, lambda dy: MASK * (dy - second * np.exp(y) * dy.sum(axis=1, keepdims=True))

    assert check_gradients(log_softmax, X, -np.inf, 1)
    assert "mask with -inf" in str(check_gradients(log_softmax, X, -1e9, 1))
    assert check_gradients(log_softmax, X, -1e9, 1, tolerance=1e-3)
    for fill in (-1e9, -1e38, -np.inf):
        assert verdicts(check_gradients(log_softmax, X, fill, 0))[0] == "WRONG"


@pytest.mark.parametrize("factor", [1, 1.001, 0])
def test_a_small_output_counts_beside_a_large_one(factor):
    def apart(x):
        return (1e9 * x, 1e-9 * np.sin(x)), lambda a, b: 1e9 * a + factor * 1e-9 * b * np.cos(x)

    def together(x):
        outputs, backward = apart(x)
        return np.stack(outputs), lambda dy: backward(*dy)

    assert check_gradients(apart, X).ok == check_gradients(together, X).ok == (factor == 1)


@pytest.mark.parametrize("factor", [1, 2, 0])
@pytest.mark.parametrize(
    ("f", "slope", "x"),
    [
        (lambda x: x + 1e18, np.ones_like, X),
        (lambda x: np.tanh(x) + 1e18, tanh_slope, X),
        (np.tanh, tanh_slope, np.array([30.0, -40.0])),
        (np.square, lambda x: 2 * x, np.zeros(2)),
    ],
)
def test_what_cannot_be_measured_is_not_ok(f, slope, x, factor):
    report = check_gradients(elementwise(f, slope, factor), x)
    assert (report.ok, verdicts(report)) == (False, ["UNSURE"])
    assert "rounding hides" in repr(report)


@pytest.mark.parametrize(("f", "factor"), [(np.positive, 0), (np.positive, 2), (np.sin, 2)])
def test_an_input_that_another_drowns_is_not_ok(f, factor):
    def add(x, z):
        return 1e9 * x + 1e-9 * f(z), lambda dy: (1e9 * dy, factor * 1e-9 * dy)

    assert verdicts(check_gradients(add, X, W)) == ["ok", "UNSURE"]


def test_a_gradient_that_cancels_to_zero_is_right():
    def softmax(x, shift):
        p = np.exp(x + shift) / np.exp(x + shift).sum()
        return p, lambda dp: (dx := p * (dp - p @ dp), dx.sum())

    assert check_gradients(softmax, X[0], 0.3)


def test_a_number_is_checked_if_it_gets_a_gradient_and_listed_if_not():
    def times(x, rows, a, da):
        return a * x[rows], lambda dy: (a * dy, *[(dy * x).sum() * da] * (da > 0))

    def check(da):
        return check_gradients(partial(times, da=da), X, np.arange(3), 1.5)

    assert (verdicts(check(1)), verdicts(check(2))) == (["ok", "ok"], ["ok", "WRONG"])
    assert (check(0).ok, list(check(0).unchecked)) == (True, ["a"])


@pytest.mark.parametrize("x", [np.arange(4), 2])
def test_a_gradient_for_integers_is_not_ok(x):
    report = check_gradients(scale, x, W[0] if np.ndim(x) else np.array(0.5))
    assert not report.ok
    assert re.search(r"^x .*pass floats", repr(report))


def test_a_right_gradient_that_fails_gets_its_cause():
    def noisy(x, rng):
        keep = (rng or np.random.default_rng()).random(x.shape)
        return x * keep, lambda dy: dy * keep

    relu = partial(elementwise, lambda x: x.clip(0), lambda x: x > 0)
    for report, cause in [
        (check_gradients(noisy, X, None), "other random numbers"),
        (check_gradients(relu(), np.array([2.0, 0.0])), "at [1], for output[1]: the function has"),
        (check_gradients(elementwise(np.log, np.reciprocal), X), "not finite"),
    ]:
        assert (report.ok, verdicts(report)) == (False, ["UNSURE"])
        assert cause in str(report)
    assert check_gradients(noisy, X, np.random.default_rng(1))
    assert verdicts(check_gradients(relu(2), np.array([0.0, 2.0]))) == ["WRONG"]


def test_a_straight_through_gradient_is_wrong_though_long_steps_agree_with_it():
    assert verdicts(check_gradients(elementwise(np.round, np.ones_like), X)) == ["WRONG"]


@pytest.mark.parametrize("factor", [1, 2])
def test_code_that_returns_a_cache(factor):
    class Product:
        def forward(self, x, w):
            self.x = x
            return x * w, w

        def backward(self, dy, w):
            return dy * w, factor * dy * self.x

    def two(x):
        return 2 * x, 3 * x, None

    product = Product()
    for report in [
        check_gradients(product.forward, X, W, backward=product.backward),
        check_gradients(two, X, backward=lambda a, b, _: 2 * a + 3 * b * factor),
        check_gradients(lambda x: ((x, x), 1), X, backward=lambda d, _: d[0] + d[1] * factor),
    ]:
        assert report.ok == (factor == 1)
    with pytest.raises(InputError, match="Then comes the cache"):
        check_gradients(two, X, backward=lambda: None)


def test_the_adapters_that_the_error_shows_work():
    class Square:
        def forward(self, x):
            self.x = x
            return x * x

        def backward(self, dy):
            return 2 * dy * self.x

    names = {"check_gradients": check_gradients, "x": X, "layer": Square()}
    names |= {"forward": lambda x: (x * x, x), "backward": lambda dy, x: 2 * dy * x}
    names |= {"f": lambda x: (x * x).sum(), "gradient": lambda x: 2 * x}
    for function in (Square(), Square().forward, names["f"], names["forward"]):
        with pytest.raises(InputError) as error:
            check_gradients(function, X)
        adapters = re.findall(r"^ +(check_gradients.*)", str(error.value), re.M)
        assert [eval(adapter, names).ok for adapter in adapters] == [True] * 3


def test_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs/gradient-checks.md").read_text("utf-8")
    program = "".join(re.findall(r"```python\n(.*?)```", page, re.S))
    assert program.count("assert ") > 5
    exec(program, {})
