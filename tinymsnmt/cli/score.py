"""`score`."""

import os
from collections.abc import Iterator
from json import dumps
from pathlib import Path

from tabulate import tabulate

import tinymsnmt
from tinymsnmt.messages import InputError, printable
from tinymsnmt.text.corpus import format_of, open_corpus
from tinymsnmt.text.language_files import side_by_side
from tinymsnmt.text.lines import read_lines
from tinymsnmt.text.normalize import normalize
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
        if not any(map(normalize, lines.get(name, []))):
            raise InputError(f"--ref {name} has no text. Check the file")
    references, outputs = [lines[name] for name in ref], [lines[name] for name in systems]
    scores = tinymsnmt.score(references, *outputs, tokenize=tokenize)
    # A file's name may be any bytes, but the output is UTF-8.
    labels = [os.fsencode(name).decode(errors="backslashreplace") for name in systems]
    if json:
        records = [{"system": x, **own._asdict()} for x, own in zip(labels, scores, strict=True)]
        print(dumps(records, ensure_ascii=False, indent=2))
        return
    rows = [
        [
            *_cells(own.bleu, own.interval, own.gain, own.p_value),
            *_cells(own.chrf, own.chrf_interval, own.chrf_gain, own.chrf_p_value),
            printable(name),
        ]
        for name, own in zip(labels, scores, strict=True)
    ]
    header = ["BLEU", "95%", "gain", "p", "chrF", "95%", "gain", "p", "system"]
    print(tabulate(rows, header, "plain", disable_numparse=True))
    fullest = max(scores, key=lambda own: len(own.signature))  # says nfc if any of them does
    print(f"\nBLEU {fullest.signature}\nchrF {fullest.chrf_signature}")


def _cells(
    score: float, interval: tuple[float, float], gain: float | None, p: float | None
) -> list[str]:
    against_first = ["", ""] if gain is None else [f"{gain:+z.2f}", f"{p:.3f}"]
    return [f"{score:.2f}", "{:.2f}-{:.2f}".format(*interval), *against_first]


def _sentences(
    name: str, target: str | None, encoding: str | None, columns: list[str] | None
) -> Iterator[Sentence]:
    """A file's lines, or its `target` language where it has several."""
    path = None if name == "-" else Path(name).expanduser()
    kind = path and path.exists() and format_of(path, [target] if target else [], encoding)
    if path and kind and target:
        corpus = open_corpus(path, [target], encoding, columns, as_written=True, keep_empty=True)
        return ((text, "") for (text,) in corpus.rows)
    # A TSV file with no tab is a column of sentences.
    if kind and (kind != "TSV" or any("\t" in line for line in read_lines(path, encoding))):
        raise InputError(
            f"{name} is a table ({kind}), not a sentence a line. Name the language to score, "
            "like --target en, and for a table with no header its columns, like --columns - en"
        )
    return read_sentences(path, encoding, target or "")
