"""`score`."""

import os
from collections.abc import Iterator
from json import dumps
from pathlib import Path

import tinymsnmt
from tinymsnmt.messages import InputError, printable
from tinymsnmt.text.corpus import format_of, open_corpus
from tinymsnmt.text.language_files import side_by_side
from tinymsnmt.text.lines import read_lines
from tinymsnmt.text.sentences import Sentence, read_sentences


def score(
    systems: list[str],
    ref: list[str],
    tokenize: str | None = None,
    json: bool = False,
    encoding: str | None = None,
    target: str | None = None,
    columns: list[str] | None = None,
) -> None:
    names = list(dict.fromkeys([*ref, *systems]))  # a pipe can be read only once
    files = [_sentences(name, target, encoding, columns) for name in names]
    lines = dict(zip(names, zip(*side_by_side(files, names), strict=True), strict=False))
    for name in ref:
        if not any(lines.get(name, [])):
            raise InputError(f"--ref {name} has no text. Check the file")
    references, outputs = [lines[name] for name in ref], [lines[name] for name in systems]
    scores = tinymsnmt.score(references, *outputs, tokenize=tokenize)
    # A file's name may be any bytes, but the output is UTF-8.
    labels = [os.fsencode(name).decode(errors="backslashreplace") for name in systems]
    if json:
        records = [{"system": x, **own._asdict()} for x, own in zip(labels, scores, strict=True)]
        print(dumps(records, ensure_ascii=False, indent=2))
        return
    print(f"{'BLEU':>6}{'chrF':>8}{'gain':>8}{'p':>7}  system")
    for name, (bleu, chrf, p, *_) in zip(labels, scores, strict=True):
        against_first = "" if p is None else f"{bleu - scores[0].bleu:+8.2f}{p:7.3f}"
        print(f"{bleu:6.2f}{chrf:8.2f}{against_first:15}  {printable(name)}")
    print(f"\nBLEU {scores[0].signature}\nchrF {scores[0].chrf_signature}")


def _sentences(
    name: str, target: str | None, encoding: str | None, columns: list[str] | None
) -> Iterator[Sentence]:
    """A file's lines, or its `target` language where it has several."""
    path = None if name == "-" else Path(name).expanduser()
    kind = path and path.exists() and format_of(path, [target] if target else [], encoding)
    if path and kind and target:
        return ((text, "") for (text,) in open_corpus(path, [target], encoding, columns).rows)
    # A TSV file with no tab is a column of sentences.
    if kind and (kind != "TSV" or any("\t" in line for line in read_lines(path, encoding))):
        raise InputError(
            f"{name} is a table ({kind}), not a sentence a line. Name the language to score, "
            "like --target en, and for a table with no header its columns, like --columns - en"
        )
    return read_sentences(path, encoding)
