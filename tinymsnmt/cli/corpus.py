"""`corpus get`, `concat`, `similarity` and `align`."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import cycle
from json import dumps
from pathlib import Path
from typing import Any

from tinymsnmt.files import replacing
from tinymsnmt.messages import InputError, note
from tinymsnmt.study.similarity import similarities
from tinymsnmt.text.align import align as align_corpora
from tinymsnmt.text.corpus import open_corpus, split_corpora
from tinymsnmt.text.languages import check_names
from tinymsnmt.text.spool import Spool


def get(name: str, out: str, mirror: str | None = None) -> None:
    from tinymsnmt.cli.download import get_multi30k

    {"multi30k": get_multi30k}[name](Path(out), mirror)


def concat(corpus: list[str], source: list[str] | None = None, **reading: Any) -> None:
    opened = open_corpus(corpus, source and check_names("--source", source), **reading)
    if not source and len(opened.languages) > 1:
        note(f"joining {' '.join(opened.languages)}")
    for row in opened.rows if opened.is_piped else Spool(opened.rows):  # errors before output
        print(" ".join(filter(None, row)))


def similarity(
    corpus: list[str], source: list[str] | None = None, json: bool = False, **reading: Any
) -> None:
    opened = open_corpus(corpus, source and check_names("--source", source), **reading)
    if len(names := opened.languages) < 2:
        raise InputError(f"similarity needs two languages, and {names[0]} is the only one. Add one")
    table = similarities(names, opened.rows)
    if json:
        print(dumps(table, indent=2))
        return
    print("\t".join(["", *names]))
    for name, others in table.items():
        cells = ["-" if (x := others.get(other)) is None else f"{x:.3f}" for other in names]
        print("\t".join([name, *cells]))


def align(
    corpora: list[str],
    pivot: str,
    out: str,
    keep_incomplete: bool = False,
    encoding: str | None = None,
    columns: Sequence[list[str] | None] = (None,),
) -> None:
    check_names("--pivot", [pivot])
    groups = split_corpora(corpora, pivot)
    if len(groups) < 2:
        raise InputError("give at least two corpora to align")
    if len(columns) not in (1, len(groups)):
        raise InputError(f"give --columns once, or once for each of the {len(groups)} corpora")
    opened = [open_corpus(group, None, encoding, own) for group, own in zip(groups, cycle(columns))]
    names = [" ".join(group) for group in groups]
    languages, rows = align_corpora(opened, names, pivot, keep_incomplete)
    if not rows:
        raise InputError(f"no {pivot} sentence is in every corpus. Check --pivot and the files")
    paths = [Path(f"{out}.{language}") for language in languages]
    for path in paths:
        if path.exists():
            raise InputError(f"{path} already exists. Remove it, or change --out")
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:  # no file appears until all are written
        for column, path in enumerate(paths):
            with open(stack.enter_context(replacing(path)), "w", encoding="utf-8") as file:
                file.writelines(row[column] + "\n" for row in rows)
    incomplete = f" ({sum(not all(row) for row in rows):,} incomplete)" * keep_incomplete
    note(f"kept {len(rows):,} rows{incomplete} in {', '.join(map(str, paths))}")
