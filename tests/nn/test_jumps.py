import numpy as np
import pytest

from tests.helpers import random_batch, random_model
from tinymsnmt import InputError, check_gradients
from tinymsnmt.decoding.forced import force
from tinymsnmt.nn import Dropout, Jumps


def first_weight(d, longest):
    return 0.0005 + (abs(d) < longest) / (1 + ((d - 1) / 2) ** 2) ** 2


def test_the_weights_follow_the_equations():
    rng, jumps = np.random.default_rng(0), Jumps(3)
    jumps.theta.value = theta = rng.normal(size=7)
    c, sources = rng.random((4, 9)), [range(5), range(5, 9)]
    (a, _), _ = jumps(c[None], *Jumps.start(np.arange(9)[None] % 5 == 0, 2))

    def weight(j, k):
        d = min(max(k - j, -3), 3)
        return first_weight(d, 3) * np.exp(theta[d + 3])

    q = {-1: 1, 4: 1}
    for t in range(4):
        u = [c[t, k] * sum(mass * weight(j, k) for j, mass in q.items()) for k in range(9)]
        np.testing.assert_allclose(a[0, t], np.divide(u, sum(u)))
        q = {k: u[k] / sum(u[j] for j in own) for own in sources for k in own}


def test_where_all_looks_alike_attention_walks_through_each_source():
    is_first = np.arange(40)[None] % 20 == 0
    (a, q), _ = Jumps()(np.full((1, 2, 40), 1 / 40), *Jumps.start(is_first, 2))
    assert a[0, :, :19].argmax(axis=1).tolist() == a[0, :, 20:].argmax(axis=1).tolist() == [0, 1]
    assert (q[0, 1:21].sum(), q[0, 21:].sum()) == pytest.approx((1, 1))


def test_a_source_that_gets_no_weight_does_no_harm():
    c = np.float32([[[0.5, 0.5, 0, 0]] * 3])
    (a, q), backward = Jumps()(c, *Jumps.start(np.array([[True, False, True, False]]), 2))
    np.testing.assert_allclose(a.sum(axis=2), 1, rtol=1e-6)
    assert all(np.isfinite(x).all() for x in backward(np.ones_like(a), np.zeros_like(q)))


def test_the_gradients_are_right():
    rng, jumps = np.random.default_rng(5), Jumps(2)
    jumps.theta.value = rng.normal(size=5)
    _, sources = Jumps.start(np.arange(6) % [[6], [4]] == 0, 2)
    assert check_gradients(jumps, rng.random((2, 3, 6)) + 0.1, rng.random((2, 7)), sources).ok


@pytest.mark.parametrize("arch", ["luong", "bahdanau"])
def test_a_search_carries_each_rows_tracks_as_training_does(arch):
    (model, _), ((first, second), targets) = random_model(arch=arch), random_batch(2)
    model.set_jumps(2)
    sources = [[a + b * (i % 2) for i, (a, b) in enumerate(zip(first, second, strict=True))]]
    for i, walk in enumerate(force(model, sources, targets)):
        loss, _ = model([[sources[0][i]]], [targets[i]], Dropout())
        assert walk.log_probability == pytest.approx(-loss, rel=1e-6)


def test_the_longest_jump_is_checked():
    with pytest.raises(InputError, match="longest"):
        Jumps(0)
