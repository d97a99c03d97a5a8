import json

import pytest

import tinymsnmt
from tests.helpers import DEV, TRAIN, quick_train
from tinymsnmt import InputError
from tinymsnmt.settings import make_settings
from tinymsnmt.system import System
from tinymsnmt.training.recipe import ENOUGH_ROWS, fit_to_rows, vocab_size


def recipe(rows, **options):
    settings = fit_to_rows(make_settings({"source": ["de"], "target": "en", **options}), rows)
    return settings.epochs, settings.batch_size, settings.warmup_steps, settings.patience


def test_an_eighth_of_the_rows_get_twice_the_epochs_in_half_the_batches():
    assert recipe(ENOUGH_ROWS) == recipe(10**7) == (10, 64, 100, 5)
    assert recipe(ENOUGH_ROWS // 8) == (20, 32, 50, 10)


@pytest.mark.parametrize("arch", ["lstm", "transformer"])
@pytest.mark.parametrize("rows", [1, 20, 300, 2500, 30_000])
def test_the_warm_up_is_a_small_part_of_any_run(rows, arch):
    epochs, batch_size, warmup_steps, _ = recipe(rows, arch=arch)
    assert epochs * -(-rows // batch_size) >= 10 * warmup_steps > 0


def test_flags_win_and_the_papers_presets_stay():
    assert recipe(300, steps=7, batch_tokens=9, warmup_steps=0, patience=0) == (None, None, 0, 0)
    for arch in ("lstm", "transformer"):
        paper = make_settings(
            {"source": ["a", "b"], "target": "en", "preset": "paper", "arch": arch}
        )
        assert fit_to_rows(paper, 300) == paper
        assert (paper.jumps, paper.copy_tags, paper.source_dropout) == (0, 0, 0)


def test_a_vocabulary_grows_with_its_languages_unless_its_size_is_given():
    options = {"source": ["de", "fr"], "target": "en"}
    assert vocab_size(make_settings(options), ["de", "fr"], "abc") == 8000
    assert vocab_size(make_settings(options | {"vocab_size": 99}), ["de", "fr"], "abc") == 99


def test_a_vocabulary_holds_its_characters(tmp_path):
    rows = [
        {"zh": "".join(chr(0x4E00 + 30 * i + k) for k in range(30)), "en": "A."} for i in range(30)
    ]
    (subwords,) = System.open(quick_train(tmp_path / "a", rows, rows, source="zh", steps=1)).sources
    assert all(subwords.knows(row["zh"]) for row in rows)
    with pytest.raises(InputError, match="the smallest size that works is 904"):
        quick_train(tmp_path / "b", rows, rows, source="zh", vocab_size=500)


def test_with_no_flags_a_small_corpus_is_learned(tmp_path):
    narrow = {"embedding_size": 32, "hidden_size": 32, "attention_size": 16, "validate_every": 999}
    tinymsnmt.train(TRAIN[:100], DEV, source="de", target="en", out=tmp_path, threads=1, **narrow)
    assert json.loads((tmp_path / "log.jsonl").read_text().splitlines()[-1])["dev_bleu"] > 55
