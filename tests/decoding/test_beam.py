from itertools import product

import pytest

from tests.helpers import ARCHS, random_batch, random_model
from tinymsnmt.decoding.beam import beam_search
from tinymsnmt.decoding.forced import force
from tinymsnmt.models.decodable import EOS
from tinymsnmt.multisource.ensemble import Ensemble


def make_model(kind, vocab_size=9):
    if kind == "ensemble":
        return Ensemble([random_model(1, vocab_size, arch=arch)[0] for arch in ARCHS[::2]], [1, 2])
    return random_model(2, vocab_size, arch=kind)[0]


@pytest.mark.parametrize("kind", [*ARCHS, "ensemble"])
@pytest.mark.parametrize("penalty", [0, 0.6, 1])
def test_a_wide_beam_equals_exhaustive_search(kind, penalty):
    model, (sources, _), limits = make_model(kind, 6), random_batch(2, 3, 6), [5, 2, 4]
    for i, found in enumerate(beam_search(model, sources, limits, 200, penalty)):
        targets = [[*p, EOS] for n in range(1, limits[i]) for p in product([3, 4, 5], repeat=n)]
        walks = force(model, [[side[i]] * len(targets) for side in sources], targets)
        scores = [
            w.log_probability / len(t) ** penalty for w, t in zip(walks, targets, strict=True)
        ]
        expected = sorted(zip(scores, targets, strict=True), reverse=True)
        assert [pieces for _, pieces in found] == [pieces for _, pieces in expected]
        assert [score for score, _ in found] == pytest.approx([score for score, _ in expected])


@pytest.mark.parametrize("kind", [*ARCHS, "ensemble"])
@pytest.mark.parametrize("beam", [1, 3])
def test_a_batch_equals_its_sentences_one_at_a_time(kind, beam):
    model, (sources, _), limits = make_model(kind), random_batch(2), [9, 3, 12, 5, 2, 7]
    for i, found in enumerate(beam_search(model, sources, limits, beam)):
        (alone,) = beam_search(model, [[side[i]] for side in sources], [limits[i]], beam)
        assert [pieces for _, pieces in found] == [pieces for _, pieces in alone]
        assert len(found) == beam
        assert all(2 <= len(pieces) <= limits[i] and min(pieces[:-1]) > EOS for _, pieces in found)
