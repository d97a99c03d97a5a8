"""Guessing the embeddings of a new source language."""

import numpy as np
import pytest

from tests.helpers import ARCHS, DEV, STILL, TRAIN, quick_train, read_log
from tinymsnmt.models import EOS, RNN
from tinymsnmt.multisource.hierarchical import Hierarchical
from tinymsnmt.system import System
from tinymsnmt.training import new_pieces, parents
from tinymsnmt.training.new_pieces import count_links, guess_embeddings, target_embeddings


def ciphered(rows=300):
    """Source piece 12 - y translates target piece y, in any order."""
    rng = np.random.default_rng(0)
    targets = [rng.choice(np.arange(3, 10), rng.integers(1, 5), False) for _ in range(rows)]
    return [rng.permutation(12 - y).tolist() for y in targets], [y.tolist() for y in targets]


def test_each_source_token_is_shared_out_once_and_mostly_to_its_translation():
    sources, targets = ciphered()
    x, y, counts = count_links(sources, targets)
    assert np.bincount(x, counts) == pytest.approx(np.bincount(np.concatenate(sources)))
    assert counts[x + y == 12].sum() > 0.95 * counts.sum()


def test_a_piece_gets_its_translations_embedding_and_an_unseen_one_zero():
    table = guess_embeddings(*ciphered(), np.eye(10), 11)
    assert table[3:10] == pytest.approx(np.eye(10)[9:2:-1], abs=0.05)
    assert not table[[0, 1, 2, 10]].any()


def test_a_target_piece_gets_the_mean_of_the_source_pieces_that_lead_to_it():
    class Parent:  # writes the piece that it reads, modulo 3, and never 3
        encoder_count = 2

        def start(self, sources):
            assert all(sentence == [EOS] for sentence in sources[1])
            return np.array([sentence[0] for sentence in sources[0]])

        def step(self, state, previous):
            return np.where(state[:, None] % 3 == np.arange(4), 0, -np.inf), state

    table = np.random.default_rng(0).normal(size=(700, 2))  # several batches
    expected = [*(table[k::3].mean(axis=0) for k in range(3)), [0, 0]]
    assert target_embeddings(Parent(), table) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("model", ARCHS)
def test_the_guess_lowers_the_loss_before_any_training(tmp_path, monkeypatch, model):
    shape = {"arch": model} if model == "transformer" else {"decoder": model}
    parent = quick_train(tmp_path / "de", TRAIN, source="de", steps=200, **shape)

    def loss(name):
        child = quick_train(tmp_path / name, TRAIN, DEV, source="fr", init=parent, **STILL)
        return read_log(child)[-1]["dev_loss"]

    guessed = loss("guessed")
    rng = np.random.default_rng(0)
    monkeypatch.setattr(
        parents, "guess_embeddings", lambda *x: rng.permutation(guess_embeddings(*x))
    )
    assert guessed < 0.8 * loss("shuffled")


def test_a_large_corpus_is_sampled(models, tmp_path, monkeypatch):
    links = []

    def count_and_guess(sources, targets, *rest):
        links.append(
            sum((len(x) - 1) * (len(y) - 1) for x, y in zip(sources, targets, strict=True))
        )
        return guess_embeddings(sources, targets, *rest)

    monkeypatch.setattr(parents, "guess_embeddings", count_and_guess)
    monkeypatch.setattr(new_pieces, "_MOST_LINKS", 5000)
    quick_train(tmp_path, TRAIN, source="fr", init=models.de, **STILL)
    assert 2500 < links[0] < 7500


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("multi", {"source": ["de", "fr"], "method": "concat"}),
        ("de", {"source": ["de", "fr"]}),
        ("de", {"source": ["de", "fr"], "method": "pooled"}),
        ("de", {"source": ["de", "fr"], "method": "multi-encoder", "source_dropout": 0.5}),
    ],
    ids=str,
)
def test_new_pieces_work_with_every_method(models, tmp_path, capsys, parent, child):
    folder = quick_train(tmp_path, TRAIN, DEV, init=getattr(models, parent), **child, **STILL)
    assert "start fresh" not in capsys.readouterr().err
    assert read_log(folder)[-1]["dev_accuracy"] > 0.3


def test_a_class_that_has_grown_since_its_parent_still_starts_from_it(tmp_path, capsys):
    before, after = type("Mine", (RNN,), {}), type("Mine", (RNN,), {"Combiner": Hierarchical})
    parent = quick_train(tmp_path / "de", source="de", network=before)
    quick_train(tmp_path / "fr", source="fr", init=parent, network=after)
    assert "these start fresh: decoder.combiner." in capsys.readouterr().err


def test_a_new_model_with_jumps_starts_with_its_words_near_their_translations(tmp_path):
    def nearest(**options):
        folder = quick_train(tmp_path, TRAIN, source="de", overwrite=True, **STILL, **options)
        system = System.load(folder, np)
        table = system.network.encoders[0].embedding.table.value
        rows = table[system.sources[0].encode("Kind Küche")]
        return system.target.decode((rows @ system.network.embedding.table.value.T).argmax(axis=1))

    assert nearest() == "child kitchen" != nearest(jumps=0)
