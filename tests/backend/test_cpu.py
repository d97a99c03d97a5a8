import os

import numpy as np
import pytest

from tinymsnmt.backend.arrays import blocks
from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.tiles import multiplier, tiled
from tinymsnmt.decoding.beam import top_k
from tinymsnmt.nn.embedding import add_rows


@pytest.mark.parametrize("shape", [(256, 1024), (768, 64), (1000, 120), (7, 13), (521, 67)])
@pytest.mark.parametrize("make", [tiled, lambda W: multiplier(W, 2)])
def test_tiled_products_equal_plain_ones(shape, make):
    rng = np.random.default_rng(0)
    for W in (rng.normal(size=shape), rng.normal(size=shape[::-1]).T):
        for rows in (1, 5):
            x = rng.normal(size=(rows, shape[0]))
            np.testing.assert_allclose(make(W)(x), x @ W, atol=1e-10)


@pytest.mark.parametrize("k", [5, 100])
def test_top_k_equals_sorting(k):
    x = np.random.default_rng(0).normal(size=(100, 4000))
    assert len(blocks(x)) > 1
    values, columns = top_k(x.copy(), k)
    np.testing.assert_array_equal(columns, np.argsort(-x)[:, :k])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :k])


def test_add_rows_adds_a_repeated_id_every_time():
    table = np.zeros((3, 2))
    add_rows(table, np.array([2, 0, 2]), np.array([[1.0, 2], [3, 4], [5, 6]]))
    assert table.tolist() == [[3, 4], [0, 0], [6, 8]]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_cores_respect_the_container(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
