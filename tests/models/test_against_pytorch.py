"""PyTorch's autograd as an independent oracle, on the benchmark's model."""

import numpy as np
import pytest

from tests.helpers import random_batch, random_model
from tinymsnmt.decoding.beam import beam_search
from tinymsnmt.nn import Dropout

torch_model = pytest.importorskip("scripts.torch_model", exc_type=ModuleNotFoundError)
torch_transformer = pytest.importorskip("scripts.torch_transformer", exc_type=ModuleNotFoundError)


@pytest.mark.parametrize(
    ("arch", "encoders", "maxout_size"),
    [(arch, *case) for arch in ("luong", "bahdanau") for case in [(1, 4), (2, 3), (3, 6)]]
    + [("transformer", 1, None)],
)
def test_loss_and_gradients_agree(arch, encoders, maxout_size):
    ours, _ = random_model(encoders, maxout_size=maxout_size, arch=arch)
    theirs = (torch_transformer if arch == "transformer" else torch_model).Model(ours)
    sources, targets = random_batch(encoders)
    sources[0] = [a + b for a, b in zip(sources[0], reversed(targets), strict=True)]  # two tracks
    loss, backward = ours(sources, targets, Dropout(), 0.1)
    backward()
    their_loss = theirs.loss(sources, targets, 0.1)
    their_loss.backward()
    assert their_loss.item() == pytest.approx(loss, rel=1e-8)
    expected = theirs.gradients_by_our_names()
    assert expected.keys() == ours.parameters().keys()
    for name, parameter in ours.parameters().items():
        error = np.linalg.norm(parameter.grad - expected[name])
        assert error <= 1e-8 * np.linalg.norm(expected[name]), name


@pytest.mark.parametrize("arch", ["luong", "bahdanau"])
def test_beam_search_agrees(arch):
    (ours, _), (sources, _) = random_model(2, arch=arch), random_batch(2)
    limits = [9, 3, 12, 5, 8, 10]
    best = [found[0][1] for found in beam_search(ours, sources, limits, 3)]
    assert torch_model.Model(ours).beam_search(sources, limits, 3) == best
