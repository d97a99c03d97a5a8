"""A check for each exercise. `work` is your file of the same name.

Most checks compare your output with one that is found another way, and then check your gradients.
"""

import sys

import numpy as np

from tinymsnmt import beam_search, check_gradients
from tinymsnmt.models import EOS, RNN
from tinymsnmt.models.rnn import Sizes
from tinymsnmt.nn import Linear, Packing

rng = np.random.default_rng(0)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def assert_close(got, expected):
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-7)


def assert_right_gradients(function, *arguments, constants=()):
    report = check_gradients(function, *arguments)
    assert report.ok, report
    assert set(report.unchecked) == set(constants), report


def test_unit(work):
    y, _ = work.unit(np.array([[3.0, 4.0], [0.0, -2.0]]))
    assert_close(y, [[0.6, 0.8], [0, -1]])
    assert_right_gradients(work.unit, rng.normal(size=(4, 3)))


def test_glu(work):
    y, _ = work.glu(np.array([[6, 8, 0, np.log(3)]]))
    assert_close(y, [[6 / 2, 8 * 3 / 4]])
    assert_right_gradients(work.glu, rng.normal(size=(4, 6)))


def test_gru(work):
    gru, packing, x = work.GRU(2, 3, rng), Packing([2, 3, 1]), rng.normal(size=(6, 2))
    states, _ = gru(x, packing)
    assert states.shape == (6, 3)
    for rows in ([1, 4], [0, 3, 5], [2]):  # of each sentence
        h = np.zeros(3)
        for row in rows:
            z, w = gru.input(x[row])[0].reshape(3, 3), gru.recurrent(h)[0].reshape(3, 3)
            r, u = sigmoid(z[:2] + w[:2])
            h = u * h + (1 - u) * np.tanh(z[2] + r * w[2])
            assert_close(states[row], h)
    assert_right_gradients(gru, x, packing)


def test_dot_attention(work):
    dot = work.DotAttention(value_size=6, query_size=5, size=3, rng=rng)
    s, h = rng.normal(size=(2, 4, 5)), rng.normal(size=(2, 3, 6))
    mask = np.array([[True, True, True], [True, True, False]])
    a, _ = dot(s, h, mask)
    for b in range(2):
        exps = np.exp(dot.query(s[b])[0] @ dot.key(h[b])[0].T / np.sqrt(3)) * mask[b]
        assert_close(a[b], exps / exps.sum(axis=1, keepdims=True))
    assert_right_gradients(dot, s, h, mask)


def test_jump_matrix(work):
    M, _ = work.jump_matrix(np.log([1, 2, 3, 4, 5]), np.full(5, 10.0), 3)  # for d = -2 .. 2
    assert_close(M, [[40, 50, 50], [30, 40, 50], [20, 30, 40], [10, 20, 30]])
    theta, first = rng.normal(size=5), rng.uniform(0.5, 2, 5)
    assert_right_gradients(work.jump_matrix, theta, first, 4, constants=["first"])


def test_momentum(work):
    layer = Linear(1, 2, rng)  # its bias starts at 0
    optimiser, W = work.Momentum(layer, 0.1), layer.W.value.copy()
    for gradient in ([1, 0], [1, -2], [0, 0]):
        layer.b.grad += gradient
        layer.W.grad += 1
        optimiser.step()
    assert_close(layer.b.value, [-0.1 * (1 + 1.9 + 1.71), 0.1 * (2 + 1.8)])
    assert_close(layer.W.value, W - 0.1 * (1 + 1.9 + 2.71))


def test_greedy(work):
    for seed in range(20):
        model = RNN([6], 6, Sizes(4, 4, 4, 3), np.random.default_rng(seed))
        [[(_, expected)]] = beam_search(model, [[[3, 4, EOS]]], limits=[8], beam=1)
        assert work.greedy(model, [3, 4, EOS]) == expected


def test_gate(work):
    gate, contexts, s = work.Gate(2, 3, 5, rng), rng.normal(size=(4, 2, 3)), rng.normal(size=(4, 5))
    first, second = contexts[:, 0], contexts[:, 1]
    g = sigmoid(gate.linear(np.hstack([first, second, s]))[0])
    assert_close(gate(contexts, s)[0], second + g * (first - second))
    assert_right_gradients(gate, contexts, s)


def test_rms_norm(work):
    norm, x = work.RMSNorm(6), rng.normal(size=(4, 6))
    norm.gain.value[:] = rng.normal(size=6)  # a gain of 1 would hide a forgotten factor
    assert_close(norm(x)[0], [norm.gain.value * row / np.sqrt(row @ row / 6 + 1e-5) for row in x])
    assert_right_gradients(norm, x)


def test_weighted_means(work):
    a, values = rng.random((2, 3, 4)), rng.random((2, 4, 5))
    assert_close(work.weighted_means(a, values)[0], (a[..., None] * values[:, None]).sum(axis=2))
    assert_right_gradients(work.weighted_means, a, values)

    def lines_run(size):
        x, lines, before = np.ones((size, size, size)), [], sys.gettrace()

        def count(frame, event, argument):
            lines.append(frame.f_lineno)
            return count

        sys.settrace(count)
        try:
            work.weighted_means(x, x)[1](x)
        finally:
            sys.settrace(before)
        return len(lines)

    assert lines_run(9) == lines_run(3), "larger arrays run more lines of Python: a loop is left"


def test_number_tags(work):
    source, target = "Saal 0 hat 120 Betten und 12 Türen, Saal 7 hat 12", "120 beds, 12 doors, 0, 5"
    assert work.add_tags(source, target) == (
        "Saal 0<0> hat 120<1> Betten und 12<2> Türen, Saal 7<3> hat 12<2>",
        "<1> beds, <2> doors, <0>, 5",
        ["0", "120", "12", "7"],
    )
    assert work.remove_tags("<1> beds, <2> doors, <0>, 5", ["0", "120", "12", "7"]) == target
