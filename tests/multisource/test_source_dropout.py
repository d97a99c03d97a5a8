from collections import Counter

import numpy as np
import pytest

from tests.helpers import ARCHS, DEV, TEST, TRAIN, new_model, quick_train, random_batch, read_log
from tinymsnmt import InputError, Translator
from tinymsnmt.decoding.forced import force
from tinymsnmt.models.decodable import EOS
from tinymsnmt.multisource.source_dropout import hide_sources
from tinymsnmt.nn import Dropout
from tinymsnmt.settings import make_settings
from tinymsnmt.training.data import Text
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.validation import bleu, is_better
from tinymsnmt.training.vocabularies import learn_system


def test_each_source_is_hidden_at_the_rate_and_never_all():
    rng = np.random.default_rng(0)
    kept = Counter(str(hide_sources([[5], [], [7]], 0.25, rng)) for _ in range(4000))
    one = 0.25 * 0.75 + 0.25**2 / 2
    expected = {"[[5], [], [7]]": 0.75**2, "[[5], [], []]": one, "[[], [], [7]]": one}
    assert {row: n / 4000 for row, n in kept.items()} == pytest.approx(expected, abs=0.025)
    assert all(hide_sources([[], [7]], 0.99, rng) == [[], [7]] for _ in range(50))


@pytest.mark.parametrize("arch", ARCHS)
def test_an_empty_source_is_decoded_as_it_was_trained(arch):
    model = new_model(arch, 2, knows_empty=True)
    sources, targets = random_batch(2)
    sources[0][1] = sources[1][4] = [EOS]
    decoded = sum(walk.log_probability for walk in force(model, sources, targets))
    assert -decoded == pytest.approx(model(sources, targets, Dropout())[0], rel=1e-5)


@pytest.mark.parametrize(("method", "name"), [("concat", "concat"), ("multi-encoder", "multi")])
def test_by_default_a_row_may_lack_a_source(tmp_path, models, capsys, method, name):
    options = {"steps": 200, "batch_size": 16, "validate_every": 200, "method": method}
    quick_train(tmp_path, TRAIN, DEV, source_dropout=0, **options)

    def was_warned():
        return "--source-dropout" in capsys.readouterr().err

    def worst(folder):
        capsys.readouterr()
        Translator.load(folder).translate([{"de": TEST[0]["de"], "fr": ""}])
        scores, warned = [], [was_warned()]
        for language in ("de", "fr"):
            scores.append(np.mean(Translator.load(folder, source=[language]).rescore(TEST)))
            warned.append(was_warned())
        return min(scores), warned

    (ours, quiet), (theirs, warned) = worst(getattr(models, name)), worst(tmp_path)
    assert ours > theirs + 0.5
    assert (quiet, warned) == ([False] * 3, [True] * 3)
    assert "by_language" not in read_log(getattr(models, name))[-1]


def test_validation_also_scores_each_source_alone(tmp_path, capsys):
    dev = [*DEV[:8], DEV[8] | {"de": ""}]
    options = {"steps": 60, "batch_size": 16, "validate_every": 60}
    quick_train(tmp_path, TRAIN, dev, source_dropout=0.25, **options)
    assert "; 9 dev rows;" in capsys.readouterr().err
    logged = read_log(tmp_path)[-1]

    def greedy(source, rows):
        translations = Translator.load(tmp_path, source=source).translate(rows, beam=1)
        return bleu(translations, [row["en"] for row in rows], "en")

    expected = [greedy(["de", "fr"], dev), greedy(["de"], dev[:8]), greedy(["fr"], dev)]
    assert len(set(expected)) == 3
    assert [part["dev_bleu"] for part in (logged, *logged["by_language"].values())] == expected


def test_the_best_weights_are_those_with_the_best_mean():
    def scores(together, **alone):
        by_language = {name: scores(own) for name, own in alone.items()}
        plain = {"dev_bleu": together, "dev_loss": 1.0, "dev_accuracy": 0.5}
        return plain | ({"by_language": by_language} if alone else {})

    even, lopsided = scores(50, de=38, fr=48), scores(51, de=35, fr=48)
    assert is_better(even, lopsided, "bleu")
    assert not is_better(lopsided, even, "bleu")
    # A resumed checkpoint may have only the overall scores.
    assert is_better(even, scores(49), "bleu")
    assert not is_better(even, scores(51), "bleu")


def test_rows_with_an_empty_source_are_used_only_with_it(tmp_path, capsys):
    rows = [*TRAIN[:20], TRAIN[20] | {"de": ""}, TRAIN[21] | {"en": ""}, {"en": "No source."}]
    quick_train(tmp_path / "plain", rows, steps=1)
    assert "rows: 20 kept; left out 3 " in capsys.readouterr().err
    quick_train(tmp_path / "dropout", rows, steps=1, source_dropout=0.1)
    assert "rows: 21 kept; left out 2 " in capsys.readouterr().err


def test_a_resumed_run_hides_the_same_sources(tmp_path):
    options = {"source_dropout": 0.5, "decay_fraction": 0, "validate_every": 3}
    quick_train(tmp_path / "whole", steps=6, **options)
    quick_train(tmp_path / "parts", steps=3, **options)
    quick_train(tmp_path / "parts", steps=6, resume=True)
    whole, parts = (Translator.load(tmp_path / name).rescore(TEST) for name in ("whole", "parts"))
    assert whole == parts


@pytest.mark.parametrize("options", [{"source_dropout": 1}, {"method": "pooled"}])
def test_mistakes(tmp_path, options):
    with pytest.raises(InputError, match="--source-dropout"):
        quick_train(tmp_path, **{"source_dropout": 0.25} | options)


def test_a_rows_sources_are_hidden_anew_at_each_step():
    settings = make_settings(
        {"source": ["de", "fr"], "target": "en", "source_dropout": 0.5, "copy_tags": 0}
    )
    text = Text("", ([*row.values()] for row in TRAIN[:9]), ["de", "fr", "en"])
    examples = Examples(text, learn_system(text, settings))
    assert len({str(examples.batch([0], step)) for step in range(1, 30)}) == 3
