"""`score`."""

from json import dumps
from pathlib import Path

from tinymsnmt.analysis.scores import Scorer
from tinymsnmt.messages import InputError
from tinymsnmt.text.parallel import read_parallel
from tinymsnmt.text.tokenizers import tokenizer_for


def score(
    systems: list[str],
    ref: list[str],
    tokenize: str | None = None,
    json: bool = False,
    encoding: str | None = None,
) -> None:
    names = list(dict.fromkeys([*ref, *systems]))  # a pipe can be read only once
    paths = [Path("/dev/stdin" if name == "-" else name).expanduser() for name in names]
    lines = dict(zip(names, zip(*read_parallel(paths, encoding), strict=True), strict=False))
    for name in ref:
        if not any(lines.get(name, [])):
            raise InputError(f"--ref {name} has no text. Check the file")
    scorer = Scorer([lines[name] for name in ref], tokenize or tokenizer_for(lines[ref[0]]))
    scores = [scorer.score(lines[name]) for name in systems]
    p_values = [None, *(scorer.p_value(lines[systems[0]], lines[name]) for name in systems[1:])]
    results = list(zip(systems, scores, p_values, strict=True))
    if json:
        records = [{"system": name, **own._asdict(), "p_value": p} for name, own, p in results]
        print(dumps(records, ensure_ascii=False, indent=2))
        return
    print(f"{'BLEU':>6}{'chrF':>8}{'gain':>8}{'p':>7}  system")
    for name, own, p in results:
        against_first = "" if p is None else f"{own.bleu - scores[0].bleu:+8.2f}{p:7.3f}"
        print(f"{own.bleu:6.2f}{own.chrf:8.2f}{against_first:15}  {name}")
    print(f"\nBLEU {scores[0].signature}\nchrF {scores[0].chrf_signature}")
