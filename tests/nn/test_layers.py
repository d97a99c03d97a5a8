import numpy as np
import pytest

from tinymsnmt.backend.arrays import tanh_of_sums
from tinymsnmt.nn import AdditiveAttention, Dropout, Packing, cross_entropy


@pytest.mark.parametrize("seed", range(10))
def test_packing_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    sentences = [rng.integers(1, 99, rng.integers(1, 6)).tolist() for _ in range(seed + 1)]
    packing = Packing(list(map(len, sentences)))
    x = packing.pack(sentences)
    assert [row[row > 0].tolist() for row in packing.pad(x)] == sentences
    assert packing.unpad(packing.pad(x)).tolist() == x.tolist()
    assert x[packing.last].tolist() == [sentence[-1] for sentence in sentences]
    assert x[packing.reverse].tolist() == packing.pack([s[::-1] for s in sentences]).tolist()


def test_an_empty_sentence_cannot_be_packed():
    with pytest.raises(ValueError, match="a token in each"):
        Packing([2, 0])


def test_dropout_keeps_the_mean_and_draws_a_new_mask_each_time():
    drop, x = Dropout(0.25, seed=3), np.ones((200, 200), np.float32)
    first, second = drop(x)[0], drop(x)[0]
    assert first.dtype == np.float32
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first != second).any()
    assert (Dropout(0.25, seed=3)(x)[0] == first).all()


def test_cross_entropy_equals_its_definition_across_blocks_and_on_huge_logits():
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(size=(100, 4000)), rng.integers(0, 4000, 100)
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    q = np.full_like(p, 0.1 / 4000)
    q[np.arange(100), targets] += 0.9
    loss, backward = cross_entropy(logits + 1000, targets, 0.1)
    assert loss == pytest.approx(-(q * np.log(p)).sum())
    np.testing.assert_allclose(backward(2.0), 2 * (p - q), atol=1e-12)


@pytest.mark.parametrize("size", [1, 15, 1000])
def test_the_tanh_of_all_sums_equals_tanh(size):
    x, y = (np.random.default_rng(n).normal(0, size, (2, n, 5)).astype("f") for n in (3, 4))
    np.testing.assert_allclose(tanh_of_sums(x, y), np.tanh(x[:, :, None] + y[:, None]), atol=1e-6)


def test_attention_in_blocks_equals_one_sentence_at_a_time():
    rng = np.random.default_rng(0)
    attention, mask = AdditiveAttention(3, 2, 64, rng), np.arange(40) < [[40], [7], [22]]
    queries, values, dweights = (rng.normal(size=(3, *x)) for x in [(30, 2), (40, 3), (30, 40)])
    weights, backward = attention(queries, values, mask)
    assert not weights[1, :, 7:].any()
    for b, together in enumerate(zip(weights, *backward(dweights), strict=True)):
        weights, backward = attention(queries[[b]], values[[b]], mask[[b]])
        for x, alone in zip(together, [weights, *backward(dweights[[b]])], strict=True):
            np.testing.assert_allclose(x, alone[0], atol=1e-12)
