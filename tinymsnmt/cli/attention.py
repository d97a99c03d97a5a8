"""`attention` and `dictionary`: where a model looks."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tinymsnmt.analysis.dictionary import dictionary as make_dictionary
from tinymsnmt.analysis.page import page
from tinymsnmt.analysis.words import Alignment, align_words, shares
from tinymsnmt.cli.decode import check_not_input, load_translator, row_chunks
from tinymsnmt.decoding.translator import Translator
from tinymsnmt.messages import InputError, note
from tinymsnmt.storage.files import replacing
from tinymsnmt.text.corpus import Corpus, read_corpus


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
        from tinymsnmt.analysis.figures import save_attention
    if kind == ".png" and len(rows or []) != 1:
        rows = (rows or [1])[:1]
        note(f"a .png has one sentence: row {rows[0]}. Choose it with --rows, or write a .pdf")
    translator = load_translator(models, flags)
    translator.attention([], **flags)  # checks the flags
    corpus = read_corpus(input, translator.source, encoding, columns, translator._optional)
    check_not_input("--out", path, corpus)
    numbers, corpus = _choose_rows(corpus, rows)

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve()) as partial:
        found = _alignments(translator, corpus, False, flags)
        alignments = dict(zip(numbers, found, strict=True))
        if is_picture:
            save_attention(list(alignments.values()), partial)
        else:
            one_softmax = translator._model.encoder_count == 1 or len(translator.source) == 1
            partial.write_text("".join(page(alignments, one_softmax)), encoding="utf-8")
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
    translator = load_translator(models, flags)
    translator.attention([], **flags)
    source, target = translator.source, translator.target
    corpus = read_corpus(input, [*source, target], encoding, columns, [*source, target])
    lacks = [name for name in corpus.absent if name != target]
    if lacks == source or set(lacks) - set(translator._optional):
        raise InputError(f"--input has no {' '.join(lacks)}. Add it, or choose with --source")
    alignments = _alignments(translator, corpus, True, flags)
    for row in make_dictionary(alignments, source, target):
        print("\t".join(row))


def _alignments(
    translator: Translator, corpus: Corpus, use_target: bool, flags: dict[str, Any]
) -> Iterator[Alignment]:
    """Along the model's own translation, or along the corpus's target where a row has one."""
    with tqdm(unit="row", disable=None) as bar:
        for rows in row_chunks(corpus, translator, flags):
            given = [row for row in rows if use_target and row[translator.target]]
            others = [row for row in rows if not (use_target and row[translator.target])]
            along = translator._attention_along(*translator._encode_pairs(given), **flags)
            yield from map(align_words, chain(along, translator.attention(others, **flags)))
            bar.update(len(rows))
