import numpy as np
import pytest

from tinymsnmt import InputError
from tinymsnmt.nn import Adam, Layer, Parameter
from tinymsnmt.nn.adam import linear_schedule


@pytest.mark.parametrize("clip_norm", [None, 0.5, 100])
@pytest.mark.parametrize("decay", [0, 0.3])
def test_adam_updates_any_layer_as_in_the_textbook(clip_norm, decay):
    layer, rng = Layer(), np.random.default_rng(0)
    layer.inner = {"a": Parameter(np.zeros((2, 3)).T), "b": [Parameter(0.0)]}
    a, b = layer.parameters().values()
    adam, expected, m, v = Adam(layer, 0.1, (0.8, 0.9), clip_norm, decay), 0, 0, 0
    for step in (1, 2, 3):
        g = rng.normal(size=7) * step
        a.grad += g[:6].reshape(3, 2)
        b.grad += g[6]
        adam.step()
        g *= min(1, clip_norm / np.linalg.norm(g)) if clip_norm else 1
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
        expected *= 1 - 0.1 * decay
        expected -= 0.1 * m / (1 - 0.8**step) / (np.sqrt(v / (1 - 0.9**step)) + 1e-8)
    np.testing.assert_allclose([*a.value.ravel(), b.value], expected, rtol=1e-10)


def test_unused_moments_reach_zero_before_they_are_denormal():
    adam = Adam(Parameter(np.zeros(1, np.float32)), 0.01)
    (moments,) = adam.moments
    moments.fill(1e-3)
    for _ in range(3500):
        adam.step()
        assert ((moments == 0) | (moments >= np.finfo(np.float32).tiny)).all()
    assert not moments.any()


def test_a_negative_weight_decay_is_refused():
    with pytest.raises(InputError, match="weight_decay must be"):
        Adam(Parameter(0.0), 0.01, weight_decay=-1)


def test_the_linear_schedule_rises_stays_and_falls():
    factors = [linear_schedule(step, 8, 2, 0.5) for step in range(1, 9)]
    assert factors == [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]
    assert {linear_schedule(step, 8, 0, 0) for step in range(1, 9)} == {1}
