import json
import math

import numpy as np
import pytest
import sacrebleu

import tinymsnmt
from tests.helpers import ROWS, run
from tinymsnmt.study import significance
from tinymsnmt.study.scores import Scorer
from tinymsnmt.study.significance import Counts, interval, p_value
from tinymsnmt.text.bleu_tokenizers import tokenizer_for

REFERENCES = [row["en"] for row in ROWS[:60]]
OTHERS = [row["en"] for row in ROWS[60:120]]


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        (tmp_path / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
        return tmp_path / name

    return write


def test_scores_are_sacrebleus_and_p_is_against_the_first(cli, write):
    systems = [OTHERS, OTHERS, REFERENCES[:40] + OTHERS[40:], REFERENCES[:1] + OTHERS[1:]]
    paths = [write(f"{k}.txt", lines) for k, lines in enumerate(systems)]
    arguments = ["score", "--ref", write("ref", REFERENCES), *paths]
    records = json.loads("".join(cli(*arguments, "--json").lines))
    for record, path, lines in zip(records, paths, systems, strict=True):
        assert record["system"] == str(path)
        assert record["bleu"] == sacrebleu.corpus_bleu(lines, [REFERENCES]).score
        assert record["chrf"] == sacrebleu.corpus_chrf(lines, [REFERENCES]).score
        assert "tok:13a" in record["signature"]
    printed = cli(*arguments).lines[3]
    for metric, prefix in (("bleu", ""), ("chrf", "chrf_")):
        first, same, far, near = (record[f"{prefix}p_value"] for record in records)
        assert (first, same) == (None, 1)
        assert far < 0.002 < 0.05 < near
        gain, (low, high) = records[2][f"{prefix}gain"], records[2][f"{prefix}interval"]
        assert gain == records[2][metric] - records[0][metric]
        assert low < records[2][metric] < high
        assert f"{gain:+.2f}" in printed and f"{low:.2f}-{high:.2f}" in printed


def test_the_signature_says_when_normalising_changed_the_words(cli, write):
    joined, split = "वह \u095bरूर कल घर आएगा", "वह \u091c\u093cरूर कल घर आएगा"
    assert sacrebleu.corpus_bleu([split], [[joined]], tokenize="intl").score < 50
    for reference, output, is_marked in [
        (joined, split, True),
        (split, joined, True),
        (f" {split} \r", split.replace(" ", "  "), False),
    ]:
        (found,) = tinymsnmt.score([reference], [output])
        assert round(found.bleu) == 100
        assert ("nfc" in found.signature) == ("nfc" in found.chrf_signature) == is_marked
        systems = write("clean", [split]), write("out", [output])
        for file in write("ref", [reference]), write("ref.tsv", ["en\thi", f"x\t{reference}"]):
            lines = cli("score", "--ref", file, *systems, "--target", "hi").lines
            assert ("nfc" in lines[-2]) == ("nfc" in lines[-1]) == is_marked


def test_several_references_of_which_one_has_gaps(cli, write):
    second = OTHERS[:30] + [""] * 30
    references = ["--ref", write("a", REFERENCES), "--ref", write("b", second)]
    lines = OTHERS[:30] + [line.rpartition(" ")[0] for line in REFERENCES[30:]]
    (record,) = json.loads("".join(cli("score", *references, write("c", lines), "--json").lines))
    with_gaps = [REFERENCES, [line or None for line in second]]
    assert record["bleu"] == sacrebleu.corpus_bleu(lines, with_gaps).score < 100


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("A dog runs.", "13a"),
        ("الكلب يركض.", "13a"),
        ("कुत्ता BBC की ओर दौड़ता है।", "intl"),
        ("நாய் ஓடுகிறது.", "intl"),
        ("狗在公园里跑。", "zh"),
        ("大型犬が公園内を走行中。", "char"),
        ("123", "13a"),
    ],
)
def test_the_tokeniser_follows_the_script(text, tokenizer):
    assert tokenizer_for([text]) == tokenizer_for([text], "tgt") == tokenizer


def test_multi_bleu_splits_at_plain_spaces_and_does_not_smooth():
    scorer = Scorer([["a b c d e\u00a0f, g h"]], "multi-bleu")
    precisions = 5 / 6 * 3 / 5 * 2 / 4 * 1 / 3
    expected = 100 * math.exp(1 - 7 / 6) * precisions**0.25
    assert scorer.score(["a b c d e\u00a0g, h"])[0].bleu == pytest.approx(expected)
    assert scorer.score(["a b c x d"])[0].bleu == 0


def test_mistakes_and_a_pipe(cli, write):
    ref = write("ref", REFERENCES)
    short = cli("score", "--ref", ref, write("short", REFERENCES[1:]))
    assert (short.status, "has 60" in short.err, "has 59" in short.err) == (2, True, True)
    assert cli("score", "--ref", write("empty", []), write("empty", [])).status == 2
    assert cli("score", "--ref", ref, "missing").status == 2
    assert b"100.00" in run("score", "--ref", ref, "-", input=ref.read_bytes()).stdout


def test_a_long_corpus_scores_as_in_one_piece():
    references, lines = [row["en"] for row in ROWS] * 3, [row["en"] for row in ROWS[::-1]] * 3
    (ours,) = tinymsnmt.score(references, iter(lines))
    assert (ours.bleu, ours.p_value) == (sacrebleu.corpus_bleu(lines, [references]).score, None)
    assert ours.chrf == sacrebleu.corpus_chrf(lines, [references]).score


@pytest.mark.parametrize("arguments", [("a", "a"), (["a"],), (["a"], ["a", "b"]), (["a"], [None])])
def test_mistakes_in_python(arguments):
    with pytest.raises(tinymsnmt.InputError):
        tinymsnmt.score(*arguments)


def simulated(rng, skill=0.0, sentences=60):
    """The counts of a system that gets each n-gram right by chance."""
    totals = np.full((sentences, 4), 12) - np.arange(4)
    matches = rng.binomial(totals, np.array([0.6, 0.4, 0.3, 0.2]) * (1 + skill))
    rows = np.column_stack([rng.integers(11, 14, sentences), totals[:, 0], matches, totals])
    return Counts(sacrebleu.BLEU(), rows)


@pytest.mark.parametrize(("seeds", "luck", "least"), [(1, 0, 0.025), (2, 0.2, 0), (3, 0.2, 0.01)])
def test_equal_systems_are_called_different_one_time_in_twenty(seeds, luck, least, monkeypatch):
    monkeypatch.setattr(significance, "TRIALS", 100)  # quick, but p is coarser
    rng = np.random.default_rng(0)

    def system():
        return [simulated(rng, luck * rng.uniform(-1, 1)) for _ in range(seeds)]

    ps = np.array([p_value(system(), system()) for _ in range(300)])
    assert least <= (ps < 0.05).mean() <= 0.085
    assert 0.4 < (ps > 0.5).mean() < 0.7


def test_p_finds_a_steady_gain_either_way_and_not_one_that_the_seeds_disagree_on():
    rng = np.random.default_rng(0)
    baseline, steady, unsteady = (
        [simulated(rng, skill, 1000) for skill in skills]
        for skills in [(0, 0, 0), (0.1, 0.1, 0.1), (0.1, -0.2)]
    )
    assert p_value(baseline, steady) < 0.02 > p_value(steady, baseline)
    assert p_value(baseline[:2], unsteady) > 0.5
    assert p_value([simulated(rng, 0, 1)], [simulated(rng, 0.5, 1)]) == 1  # one proves nothing


def test_an_interval_holds_the_true_score_about_19_times_in_20(monkeypatch):
    monkeypatch.setattr(significance, "TRIALS", 200)
    rng = np.random.default_rng(0)
    true = simulated(rng, sentences=100_000).score()
    intervals = [interval([simulated(rng)]) for _ in range(200)]
    assert 0.88 < np.mean([low < true < high for low, high in intervals]) < 0.98


def test_seeds_that_disagree_widen_the_interval():
    rng = np.random.default_rng(0)
    seeds = [simulated(rng, skill, 1000) for skill in (-0.1, 0, 0.1)]
    low, high = interval(seeds)
    assert low < seeds[0].score() < seeds[2].score() < high


def test_a_system_that_is_only_too_short_is_significantly_worse():
    short = [" ".join(line.split()[:-2]) for line in REFERENCES]
    assert tinymsnmt.score(REFERENCES, REFERENCES, short)[1].p_value < 0.002
