"""`attention` and `dictionary`: where a model looks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tinymsnmt.cli.decode import Reading, check_not_input
from tinymsnmt.files import replacing
from tinymsnmt.messages import InputError, note
from tinymsnmt.pictures.attention import align_words
from tinymsnmt.pictures.dictionary import dictionary as make_dictionary
from tinymsnmt.pictures.page import SEPARATE, page
from tinymsnmt.pictures.words import Alignment, shares
from tinymsnmt.text.corpus import Corpus

_LONGEST = 1000  # characters in a sentence, for the dictionary


def attention(
    models: list[str],
    input: list[str],
    out: str,
    rows: list[int] | None = None,
    encoding: str | None = None,
    columns: list[str] | None = None,
    **flags: Any,
) -> None:
    path = Path(out).expanduser()
    if (kind := path.suffix.lower()) not in (".html", ".htm", ".png", ".pdf"):
        raise InputError(f"--out {path} must end in .html, .png or .pdf")
    if is_picture := kind in (".png", ".pdf"):
        from tinymsnmt.pictures.figure import save_attention
    if kind == ".png" and len(rows or []) != 1:
        rows = (rows or [1])[:1]
        note(f"a .png has one sentence: row {rows[0]}. Choose it with --rows, or write a .pdf")
    reading = Reading(models, encoding, columns, flags)
    reading.translator.attention([], **flags)  # checks the flags
    check_not_input("--out", path, corpus := reading.open(input))
    numbers, corpus = _choose_rows(corpus, rows)

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve()) as partial:
        alignments, next_number = {}, iter(numbers)
        for chunk in _with_progress(reading.chunks(corpus, numbers)):
            for found in reading.translator.attention(chunk, **flags):
                alignments[next(next_number)] = align_words(found)
                shares_compete = found.sources_compete
        if is_picture:
            save_attention(list(alignments.values()), shares_compete, partial)
        else:
            partial.write_text("".join(page(alignments, shares_compete)), encoding="utf-8")
    if not shares_compete:
        note(SEPARATE)
    for language, share in shares(list(alignments.values())).items():
        print(f"{language}\t{share:.3f}")


def _choose_rows(corpus: Corpus, wanted: list[int] | None) -> tuple[list[int], Corpus]:
    """Those of `--rows`, or else all that have text, with their numbers."""
    chosen = {n: row for n, row in enumerate(corpus.rows, 1) if not wanted or n in wanted}
    for number in wanted or []:
        if not any(chosen.get(number, [])):
            raise InputError(f"--input has no text in row {number}. --rows counts from 1")
    numbers = list(dict.fromkeys(wanted or (n for n, row in chosen.items() if any(row))))
    if not numbers:
        raise InputError("--input has no text. Check the corpus")
    return numbers, corpus._replace(rows=(chosen[number] for number in numbers))


def dictionary(
    models: list[str],
    input: list[str],
    encoding: str | None = None,
    columns: list[str] | None = None,
    **flags: Any,
) -> None:
    reading = Reading(models, encoding, columns, flags)
    reading.translator.attention([], **flags)
    links = _word_links(reading, reading.open(input, with_target=True, or_without=True), flags)
    for row in make_dictionary(links, reading.translator.source, reading.translator.target):
        print("\t".join(row))


def _word_links(reading: Reading, corpus: Corpus, flags: dict[str, Any]) -> Iterator[Alignment]:
    """In any order. Along a row's target, or if it has none, along the model's translation."""
    translator, done, too_long = reading.translator, 0, 0
    numbers: list[int] = []  # grows as rows are handed to the translator, for its warnings
    for chunk in _with_progress(reading.chunks(corpus, numbers)):
        numbered = enumerate(chunk, done + 1)
        rows = {n: row for n, row in numbered if max(map(len, row.values())) <= _LONGEST}
        done, too_long = done + len(chunk), too_long + len(chunk) - len(rows)
        for forced in (True, False):
            own = {n: row for n, row in rows.items() if bool(row[translator.target]) == forced}
            numbers.extend(own)
            yield from map(align_words, translator.attention(own.values(), forced=forced, **flags))
    if too_long:
        note(f"left out {too_long:,} rows with a sentence of over {_LONGEST:,} characters")


def _with_progress(chunks: Iterator[list[dict[str, str]]]) -> Iterator[list[dict[str, str]]]:
    with tqdm(unit="row", disable=None) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk))
