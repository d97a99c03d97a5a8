import numpy as np
import pytest

from tests.helpers import random_batch, random_model
from tinymsnmt.decoding.forced import force
from tinymsnmt.models import SIZES
from tinymsnmt.models.decodable import EOS
from tinymsnmt.nn import Dropout
from tinymsnmt.storage.system import Blueprint


@pytest.mark.parametrize("arch", SIZES)
@pytest.mark.parametrize("encoders", [1, 2, 3])
def test_a_batch_equals_its_sentences_one_at_a_time(encoders, arch):
    (model, grads), (sources, targets) = random_model(encoders, arch=arch), random_batch(encoders)
    loss, backward = model(sources, targets, Dropout(), 0.1)
    backward()
    together, total = grads.copy(), 0
    grads.fill(0)
    for i, target in enumerate(targets):
        own_loss, backward = model([[side[i]] for side in sources], [target], Dropout(), 0.1)
        backward()
        total += own_loss
    assert total == pytest.approx(loss, rel=1e-12)
    np.testing.assert_allclose(grads, together, atol=1e-11)


@pytest.mark.parametrize("arch", SIZES)
@pytest.mark.parametrize("encoders", [1, 2, 3])
def test_decoding_step_by_step_equals_teacher_forcing(encoders, arch):
    (model, _), (sources, targets) = random_model(encoders, arch=arch), random_batch(encoders)
    for i, walk in enumerate(force(model, sources, targets)):
        loss, _ = model([[side[i]] for side in sources], [targets[i]], Dropout())
        assert walk.log_probability == pytest.approx(-loss, rel=1e-12)
        for weights, side in zip(walk.attention, sources, strict=True):
            assert weights.shape == (len(targets[i]), len(side[i]))
            np.testing.assert_allclose(weights.sum(axis=1), 1)


@pytest.mark.parametrize("arch", SIZES)
def test_float32_stays_float32(arch):
    model = Blueprint([9], 9, SIZES[arch](4, 5, 2, 2)).build(np.random.default_rng(0))
    sources, targets = random_batch()
    assert model(sources, targets, Dropout(0.1), 0.1)[0].dtype == np.float32
    assert model.step(model.start(sources), np.ones(6, int))[0].dtype == np.float32


def test_an_empty_source_adds_nothing_to_attend_to():
    sources, _ = random_batch(2)
    sources[1][2] = [EOS]
    lstm, transformer = (random_model(2, arch=arch)[0].start(sources) for arch in SIZES)
    for values in (lstm.memories[1].values, transformer.memories[-1][1]):
        assert values.any(axis=(1, 2)).tolist() == [True, True, False, True, True, True]


def test_the_output_is_tied_when_the_sizes_allow():
    assert "readout.output.W" not in random_model(maxout_size=4)[0].parameters()
    assert "readout.output.W" in random_model(maxout_size=3)[0].parameters()
