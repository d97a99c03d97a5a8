"""`translate` and `rescore`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.cli.streaming import chunks
from tinymsnmt.decoding.doubts import Doubts
from tinymsnmt.decoding.translator import BATCH_SIZE, Hypothesis, Translator
from tinymsnmt.files import replacing
from tinymsnmt.messages import InputError, note, quoted
from tinymsnmt.text.corpus import Corpus, open_corpus, read_standard_input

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
    reading = Reading(models, encoding, columns, flags)
    translator = reading.translator
    translator.search([], **flags)  # checks the flags before any input is awaited
    if flags.get("nbest", 1) > 1 and not json:
        note("only --json lists the --nbest translations; this prints the best of each")
    if input and input != ["-"]:
        corpus = reading.open(input)
    else:
        corpus = read_standard_input(translator.source, encoding, columns)
    with _open_output(output, corpus) as file:
        for rows in reading.chunks(corpus):
            for found in translator.search(rows, **flags):
                print(_as_json(found) if json else found[0].text, file=file)
            file.flush()


def _as_json(found: list[Hypothesis]) -> str:
    nbest = [{"text": each.text, "score": each.score} for each in found]
    doubts = {"warnings": found[0].warnings} if found[0].warnings else {}
    return dumps(nbest[0] | {"nbest": nbest} | doubts, ensure_ascii=False)


def rescore(
    models: list[str],
    input: list[str],
    encoding: str | None = None,
    columns: list[str] | None = None,
    **flags: Any,
) -> None:
    reading = Reading(models, encoding, columns, flags)
    reading.translator.rescore([], **flags)
    for rows in reading.chunks(reading.open(input, with_target=True)):
        scores = reading.translator.rescore(rows, **flags)
        print("".join(f"{score:.6f}\n" for score in scores), end="", flush=True)


class Reading:
    """A command's models, and its input for them. It takes the models' flags out of `flags`."""

    def __init__(
        self,
        models: list[str],
        encoding: str | None,
        columns: list[str] | None,
        flags: dict[str, Any],
    ) -> None:
        if strays := [x for x in models[1:] if not (os.path.dirname(x) or os.path.exists(x))]:
            words = strays[0] if sys.platform == "win32" else quoted(strays[0])  # cmd echoes quotes
            raise InputError(
                f"there is no model {strays[0]!r}. To translate a sentence, pipe it in: "
                f"echo {words} | tinymsnmt translate {quoted(models[0])}"
            )
        threads, self._format = flags.get("threads") or usable_cores(), (encoding, columns)
        own = ("source", "average", "weights", "threads", "device", "network")
        self.translator = Translator.load(*models, **{x: flags.pop(x) for x in own if x in flags})
        self._chunk = flags.get("batch_size", BATCH_SIZE) * threads * _BATCHES_A_CHUNK

    def open(self, input: list[str], with_target: bool = False, or_without: bool = False) -> Corpus:
        source, target = self.translator.source, [self.translator.target]
        optional = self.translator.optional + target * or_without
        corpus = open_corpus(
            input, source + target * with_target, *self._format, optional, keep_empty=True
        )
        if set(source) <= set(corpus.absent):
            raise InputError(f"--input has no {' or '.join(source)}. Check the corpus")
        return corpus

    def chunks(
        self, corpus: Corpus, numbers: Iterable[int] | None = None
    ) -> Iterator[list[dict[str, str]]]:
        """At the end it warns of doubtful rows, by their `numbers` if they are not 1, 2, ..."""
        self.translator.doubts = doubts = Doubts(numbers)
        for chunk in chunks(corpus, self._chunk):
            yield [dict(zip(corpus.languages, row, strict=True)) for row in chunk]
        doubts.warn()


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
