import multiprocessing.connection
import os
import signal
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from tests.helpers import PLATFORMS, random_batch
from tinymsnmt.nn import Dropout
from tinymsnmt.settings import make_settings
from tinymsnmt.system import System
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.loop import take_step
from tinymsnmt.training.parallel.processes import Child
from tinymsnmt.training.parallel.team import Team, split_batch

OPTIONS = {"source": ["de", "fr"], "target": "en", "preset": "tiny", "dropout": 0}
SETTINGS = make_settings(OPTIONS | {"method": "multi-encoder", "hidden_size": 5})


def new_team(threads, rows=64, **changes):
    pieces = range(9)  # a team needs only their number
    system = System(replace(SETTINGS, **changes), [pieces, pieces], pieces)
    return Team(system, "cpu", threads, rows)


def take_steps(workers):
    results = []
    with new_team(workers) as team:
        assert team.size == workers
        for step, rows in enumerate([7, 1, 4], 1):  # with one row, a worker has nothing to do
            loss = team.run(take_step, *random_batch(2, rows, seed=step), step, 1e-3)
            results.append(np.concatenate([[loss], 10 * team.moments[0], team.values]))
    assert not multiprocessing.active_children()
    return results


@pytest.mark.parametrize(("workers", "platform"), [(3, sys.platform), *((2, x) for x in PLATFORMS)])
def test_several_workers_give_one_workers_loss_gradient_and_weights(workers, platform, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    np.testing.assert_allclose(take_steps(workers), take_steps(1), rtol=1e-4, atol=5e-5)


def test_the_gradient_is_clipped_before_adam_sees_it():
    means = []
    for clip_norm in (0.0, 1.0):
        with new_team(2, clip_norm=clip_norm) as team:
            team.run(take_step, *random_batch(2), 1, 0.0)
            means.append(team.moments[0].copy())
    norm = np.linalg.norm(means[0] / 0.1)
    assert norm > 1.2
    np.testing.assert_allclose(means[1], means[0] / norm, rtol=1e-4)


def test_ctrl_c_on_windows_does_not_end_the_wait_for_a_worker(monkeypatch):
    expected, wait, calls = take_steps(2), multiprocessing.connection.wait, count()

    def interrupted_every_other_time(connections, seconds):
        if seconds is None and next(calls) % 2:
            raise InterruptedError
        return wait(connections, seconds)

    monkeypatch.setattr(multiprocessing.connection, "wait", interrupted_every_other_time)
    np.testing.assert_array_equal(take_steps(2), expected)
    assert next(calls) > 10


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_a_child_outlives_a_ctrl_c_while_it_starts():
    child = Child("spawn", multiprocessing.connection.Connection.send, "alive")
    os.kill(child.process.pid, signal.SIGINT)
    assert child.receive() == "alive"
    child.close()


def test_a_dead_worker_is_an_error_and_not_a_hang():
    with new_team(2) as team:
        multiprocessing.active_children()[0].kill()
        with pytest.raises(ChildProcessError, match="--resume"):
            team.run(take_step, *random_batch(2), 1, 0.01)


@pytest.mark.parametrize(
    ("threads", "rows", "workers"), [(1, 64, 1), (64, 24, 3), (2, 8, 1), (4, 1, 1)]
)
def test_a_worker_gets_at_least_eight_rows(threads, rows, workers):
    with new_team(threads, rows) as team:
        assert team.size == workers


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
    settings = make_settings(OPTIONS | {"batch_size": size, "batch_tokens": tokens})
    batches = Batches(lengths, settings)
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
    assert Batches(lengths, replace(settings, seed=2)).rows(1).tolist() != first[0].tolist()
    assert Batches(lengths, settings).rows(len(batches) + 3).tolist() == second[2].tolist()


def test_weight_decay_shrinks_every_weight_apart_from_adam():
    after = []
    for decay in (0.0, 0.5):
        with new_team(2, weight_decay=decay) as team:
            before = team.values.copy()
            team.run(take_step, *random_batch(2), 1, 0.1)
            after.append(team.values.copy())
    np.testing.assert_allclose(after[0] - after[1], 0.05 * before, atol=1e-6)


def test_dropout_differs_by_step_and_by_share_and_repeats_for_the_same():
    sources, targets = random_batch(2, rows=1)
    with new_team(1, dropout=0.5) as team:
        first, second, again = (
            team.run(take_step, sources, targets, step, 0.0) for step in (1, 2, 1)
        )
    assert first == again != second
    with new_team(1, dropout=0.5, accumulate=2) as team:
        twice = team.run(take_step, [side * 2 for side in sources], targets * 2, 1, 0.0)
    assert twice != pytest.approx(first)


def test_the_loss_is_the_mean_with_label_smoothing():
    sources, targets = random_batch(2)
    with new_team(1) as team:
        total, _ = team.network(sources, targets, Dropout(), 0.1)
        loss = team.run(take_step, sources, targets, 1, 0.0)
    assert loss == pytest.approx(total / sum(map(len, targets)))
