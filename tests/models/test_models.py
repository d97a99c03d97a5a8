import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ARCHS, new_model, random_batch, random_model
from tinymsnmt.decoding.forced import force
from tinymsnmt.models.decodable import EOS
from tinymsnmt.nn import Dropout


@pytest.mark.parametrize("arch", ARCHS)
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


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("encoders", [1, 2, 3])
def test_decoding_step_by_step_equals_teacher_forcing(encoders, arch):
    (model, _), (sources, targets) = random_model(encoders, arch=arch), random_batch(encoders)
    for i, walk in enumerate(force(model, sources, targets, look=True)):
        loss, _ = model([[side[i]] for side in sources], [targets[i]], Dropout())
        assert walk.log_probability == pytest.approx(-loss, rel=1e-12)
        for weights, side in zip(walk.attention, sources, strict=True):
            assert weights.shape == (len(targets[i]), len(side[i]))
            np.testing.assert_allclose(weights.sum(axis=1), 1)


@pytest.mark.parametrize("arch", ARCHS)
def test_float32_stays_float32(arch):
    model = new_model(arch)
    sources, targets = random_batch()
    assert model(sources, targets, Dropout(0.1), 0.1)[0].dtype == np.float32
    assert model.step(model.start(sources), np.ones(6, int))[0].dtype == np.float32


@pytest.mark.parametrize("arch", ARCHS)
def test_an_empty_source_is_silenced_unless_training_showed_such(arch):
    sources, targets = random_batch(2)
    sources[1][2] = [EOS]
    models = (random_model(2, arch=arch, knows_empty=knows)[0] for knows in (False, True))
    new, used = ([walk.log_probability for walk in force(x, sources, targets)] for x in models)
    assert np.flatnonzero(~np.isclose(new, used)).tolist() == [2]


def test_the_output_is_tied_when_the_sizes_allow():
    assert "readout.output.W" not in random_model(maxout_size=4)[0].parameters()
    assert "readout.output.W" in random_model(maxout_size=3)[0].parameters()


@pytest.mark.parametrize("arch", ARCHS)
def test_a_state_can_be_reordered_at_any_time_and_stepped_twice(arch):
    (model, _), (sources, _) = random_model(2, arch=arch), random_batch(2)
    rows, previous = np.array([1, 1, 4]), np.array([3, 5, 6])
    state = model.reorder(model.reorder(model.start(sources), np.arange(1, 6)), rows - 1)
    alone = model.start([[side[i] for i in rows] for side in sources])
    for _ in range(3):
        model.step(state, previous[::-1])
        (logp, state), (expected, alone) = model.step(state, previous), model.step(alone, previous)
        np.testing.assert_allclose(logp, expected)


def test_the_core_needs_numpy_alone():
    code = """if True:
        import sys, numpy as np
        before = set(sys.modules)
        import tinymsnmt
        from tinymsnmt.models.rnn import Sizes
        model = tinymsnmt.models.RNN([9], 9, Sizes(8, 128, 8, 8), np.random.default_rng(0))
        adam, sources, targets = tinymsnmt.nn.Adam(model, 0.01), [[[3, 4, 2]]], [[4, 3, 2]]
        for _ in range(30):
            model(sources, targets, tinymsnmt.nn.Dropout())[1](1 / 3)
            adam.step()
        ensemble = tinymsnmt.Ensemble([model, model], [1, 1])
        assert tinymsnmt.beam_search(ensemble, sources * 2, [9], 5)[0][0][1] == targets[0]
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {x for x in loaded.stdout.split() if "cython" not in x} <= {"numpy", "tinymsnmt"}
