import numpy as np
import pytest

from tests.helpers import random_batch
from tinymsnmt.models.rnn import Sizes
from tinymsnmt.storage.system import Blueprint
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.settings import Settings
from tinymsnmt.training.team import Team, plan, split_batch

BLUEPRINT = Blueprint([9, 9], 9, Sizes(4, 5, 3, 4))
SETTINGS = Settings(["de", "fr"], "en", dropout=0.0)


def take_steps(workers):
    results = []
    with Team(BLUEPRINT, SETTINGS, np, workers, 1) as team:
        for step, rows in enumerate([7, 1, 4], 1):  # with one row, a worker has nothing to do
            loss, norm = team.backpropagate(*random_batch(2, rows, seed=step), step)
            gradient = team.gradient.copy()
            team.update(step, 0.01, norm)
            assert norm == pytest.approx(np.linalg.norm(gradient))
            results.append(np.concatenate([[loss], gradient, team.values]))
    return results


@pytest.mark.parametrize("workers", [2, 3])
def test_several_workers_give_one_workers_loss_gradient_and_weights(workers):
    np.testing.assert_allclose(take_steps(workers), take_steps(1), rtol=1e-4, atol=2e-5)


def test_a_dead_worker_is_an_error_and_not_a_hang():
    with Team(BLUEPRINT, SETTINGS, np, 2, 1) as team:
        team._others[0]._process.kill()
        with pytest.raises(ChildProcessError, match="--resume"):
            team.backpropagate(*random_batch(2), 1)


def test_the_plan_suits_any_number_of_cores():
    plans = [plan(*case) for case in [(1, 64), (2, 64), (64, 64), (2, 8), (4, 1)]]
    assert plans == [(1, 1), (2, 1), (8, 4), (1, 2), (1, 4)]


def test_shares_cover_the_batch_and_cost_the_same():
    sources, targets = random_batch(1, rows=64)
    parts = split_batch(sources, targets, 4)
    rows = [list(zip(side, own, strict=True)) for (side,), own in parts]
    assert sorted(row for part in rows for row in part) == sorted(
        zip(*sources, targets, strict=True)
    )
    costs = [sum(len(source) + len(target) for source, target in part) for part in rows]
    assert max(costs) < 1.05 * min(costs)


@pytest.mark.parametrize(("size", "tokens"), [(16, None), (None, 200), (None, 1)])
def test_each_epoch_has_every_row_once_in_batches_of_like_length(size, tokens):
    lengths = np.random.default_rng(0).integers(1, 30, (1001, 3))
    batches = Batches(lengths, size, tokens, seed=1)
    first, second = (
        [batches.rows(epoch * len(batches) + i + 1) for i in range(len(batches))]
        for epoch in (0, 1)
    )
    for epoch in (first, second):
        assert sorted(np.concatenate(epoch)) == list(range(1001))
        assert np.mean([np.ptp(lengths[rows, -1]) for rows in epoch]) < 3
        for rows in epoch:
            assert len(rows) <= (size or 1) or (lengths[rows, -1] + 1).sum() <= tokens
    assert np.concatenate(first).tolist() != np.concatenate(second).tolist()
    assert Batches(lengths, size, tokens, 1).rows(len(batches) + 3).tolist() == second[2].tolist()
