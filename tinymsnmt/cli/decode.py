"""`translate` and `rescore`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from tinymsnmt.cli.streaming import chunks
from tinymsnmt.decoding.translator import BATCH_SIZE, Translator
from tinymsnmt.messages import InputError, note
from tinymsnmt.storage.files import replacing
from tinymsnmt.text.corpus import Corpus, read_corpus, read_standard_input

_BATCHES_A_CHUNK = 16  # for each core: enough to sort by length, and to keep it busy


def translate(
    models: list[str],
    input: list[str] | None = None,
    output: str | None = None,
    json: bool = False,
    encoding: str | None = None,
    columns: list[str] | None = None,
    **flags: Any,
) -> None:
    translator = load_translator(models, flags)
    translator.search([], **flags)  # checks the flags before any input is awaited
    if flags.get("nbest", 1) > 1 and not json:
        note("only --json lists the --nbest translations; this prints the best of each")
    if input and input != ["-"]:
        corpus = read_corpus(input, translator.source, encoding, columns, translator._optional)
    else:
        corpus = read_standard_input(translator.source, encoding, columns)
    with _open_output(output, corpus) as file:
        for rows in row_chunks(corpus, translator, flags):
            for found in translator.search(rows, **flags):
                record = asdict(found[0]) | {"nbest": [asdict(each) for each in found]}
                print(dumps(record, ensure_ascii=False) if json else found[0].text, file=file)
            file.flush()


def rescore(
    models: list[str],
    input: list[str],
    encoding: str | None = None,
    columns: list[str] | None = None,
    **flags: Any,
) -> None:
    translator = load_translator(models, flags)
    translator.rescore([], **flags)
    corpus = read_corpus(
        input, [*translator.source, translator.target], encoding, columns, translator._optional
    )
    for rows in row_chunks(corpus, translator, flags):
        for score in translator.rescore(rows, **flags):
            print(f"{score:.6f}")
        sys.stdout.flush()


def load_translator(models: list[str], flags: dict[str, Any]) -> Translator:
    """Takes its own flags out of `flags`."""
    own = ("source", "average", "weights", "threads", "device")
    return Translator.load(models, **{name: flags.pop(name) for name in own if name in flags})


def row_chunks(
    corpus: Corpus, translator: Translator, flags: dict[str, Any]
) -> Iterator[list[dict[str, str]]]:
    size = flags.get("batch_size", BATCH_SIZE) * translator._threads * _BATCHES_A_CHUNK
    for chunk in chunks(corpus, size):
        yield [dict(zip(corpus.languages, row, strict=True)) for row in chunk]


def check_not_input(flag: str, path: Path, corpus: Corpus) -> None:
    if path.is_file() and any(path.samefile(source) for source in corpus.paths):
        raise InputError(f"{flag} {path} is a file of the input corpus. Choose another file")


@contextmanager
def _open_output(output: str | None, corpus: Corpus) -> Iterator[TextIO]:
    """A file that is already there is replaced only by a complete result."""
    if output in (None, "-", "/dev/stdout", "/dev/fd/1"):
        yield sys.stdout
        return
    path = Path(str(output))
    check_not_input("--output", path, corpus)
    if path.exists() and not path.is_file():  # a pipe or a device
        with open(path, "w", encoding="utf-8") as file:
            yield file
    else:
        with replacing(path.resolve()) as partial, open(partial, "w", encoding="utf-8") as file:
            yield file
