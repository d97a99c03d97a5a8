import json
import math

import pytest
import sacrebleu

from tests.helpers import ROWS, run
from tinymsnmt.analysis.scores import Scorer
from tinymsnmt.text.tokenizers import tokenizer_for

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
    first, same, far, near = (record["p_value"] for record in records)
    assert (first, same) == (None, 1)
    assert far < 0.002 < 0.05 < near
    assert f"{records[2]['bleu'] - records[0]['bleu']:+.2f}" in cli(*arguments).lines[3]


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
    assert scorer.score(["a b c d e\u00a0g, h"]).bleu == pytest.approx(expected)
    assert scorer.score(["a b c x d"]).bleu == 0


def test_mistakes_and_a_pipe(cli, write):
    ref = write("ref", REFERENCES)
    short = cli("score", "--ref", ref, write("short", REFERENCES[1:]))
    assert (short.status, "has 60" in short.err, "has 59" in short.err) == (2, True, True)
    assert cli("score", "--ref", write("empty", []), write("empty", [])).status == 2
    assert cli("score", "--ref", ref, "missing").status == 2
    assert b"100.00" in run("score", "--ref", ref, "-", input=ref.read_bytes()).stdout
