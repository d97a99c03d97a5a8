from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import TEST, TRAIN, bleu, quick_train, random_batch, random_model
from tinymsnmt import Translator
from tinymsnmt.decoding.forced import force
from tinymsnmt.models.decodable import BOS, EOS
from tinymsnmt.multisource.ensemble import AVERAGES, Ensemble
from tinymsnmt.system import System


def test_concat_joins_the_text_with_a_space_or_with_jumps_ends_each_source(models):
    system, de, fr = System.open(models.concat), TEST[0]["de"], TEST[0]["fr"]
    (shared,) = system.sources
    first, second = row = [shared.encode(de), shared.encode(fr)]
    assert system.encoder_inputs([row]) == [[[*first, EOS, *second, EOS]]]
    system.settings = replace(system.settings, jumps=0)
    assert system.encoder_inputs([row]) == [[[*shared.encode(f"{de} {fr}"), EOS]]]


def test_each_encoder_has_a_vocabulary_of_its_own(models):
    de, fr = (subwords.pieces() for subwords in System.open(models.multi).sources)
    assert "▁Uhr" in set(de) - set(fr)
    assert "▁montre" in set(fr) - set(de)


@pytest.mark.parametrize("average", AVERAGES)
def test_averages_equal_their_definitions(average):
    members, (sources, _) = [random_model(1)[0], random_model(2, seed=1)[0]], random_batch(3)

    def first_step(model, own):
        return model.step(model.start(own), np.full(6, BOS))[0]

    a, b = first_step(members[0], sources[:1]), first_step(members[1], sources[1:])
    logits = 0.25 * (a + 7) + 0.75 * (b - 3)
    expected = {
        "logits": logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)),
        "logprobs": 0.25 * a + 0.75 * b,
        "probs": np.log(0.25 * np.exp(a) + 0.75 * np.exp(b)),
    }
    ensemble = Ensemble(members, [1, 3], average)
    np.testing.assert_allclose(first_step(ensemble, sources), expected[average])


def test_a_member_with_an_empty_source_abstains_for_that_row():
    members, (sources, targets) = [random_model()[0], random_model(seed=1)[0]], random_batch(2)
    sources[1][2] = [EOS]
    together = force(Ensemble(members, [1, 1]), sources, targets)
    alone = force(members[0], sources[:1], targets)
    same = [np.isclose(a[0], b[0]) for a, b in zip(together, alone, strict=True)]
    assert same == [False, False, True, False, False, False]


def test_hierarchical_attention_learns_and_its_sources_compete(tmp_path, models):
    options = {"steps": 200, "batch_size": 16, "validate_every": 200}
    translator = Translator.load(quick_train(tmp_path, TRAIN, combiner="hierarchical", **options))
    assert bleu(translator.translate(TEST), TEST) > 45
    (found,), (plain,) = (
        x.attention(TEST[:1]) for x in (translator, Translator.load(models.multi))
    )
    de, fr = (source.weights.sum(axis=1) for source in found.sources)
    np.testing.assert_allclose(de + fr, 1, rtol=1e-5)
    assert np.ptp(de) > 0.2
    assert (found.sources_compete, plain.sources_compete) == (True, False)
    assert ['class="shares"' in each._repr_html_() for each in (found, plain)] == [True, False]
