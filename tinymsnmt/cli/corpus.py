"""`corpus get`, `corpus align` and `corpus concat`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tinymsnmt.messages import InputError, note
from tinymsnmt.storage.files import replacing
from tinymsnmt.text.align import align as align_corpora
from tinymsnmt.text.corpus import NAMED_FILE, read_corpus
from tinymsnmt.text.languages import check_names, matches
from tinymsnmt.text.spool import Spool


def get(name: str, out: str, mirror: str | None = None) -> None:
    from tinymsnmt.cli.download import get_multi30k

    {"multi30k": get_multi30k}[name](Path(out), mirror)


def concat(corpus: list[str], source: list[str] | None = None, **reading: Any) -> None:
    opened = read_corpus(corpus, source and check_names("--source", source), **reading)
    if not source and len(opened.languages) > 1:
        note(f"joining {' '.join(opened.languages)}")
    for row in opened.rows if opened.is_piped else Spool(opened.rows):  # errors before output
        print(" ".join(filter(None, row)))


def align(
    corpora: list[str], pivot: str, out: str, keep_incomplete: bool = False, **reading: Any
) -> None:
    check_names("--pivot", [pivot])
    groups = _group(corpora, pivot)
    opened = [read_corpus(group, None, **reading) for group in groups]
    languages, rows, counts = align_corpora(opened, pivot, keep_incomplete)
    for group, count in zip(groups, counts, strict=True):
        note(
            f"{' '.join(group)}: {count.rows:,} rows, of which {count.empty:,} have an empty cell "
            f"and {count.repeated:,} repeat an earlier {pivot} sentence"
        )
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


def _group(words: list[str], pivot: str) -> list[list[str]]:
    """Splits the arguments into corpora: one word each, or two named files."""
    groups, rest = [], list(words)
    while rest:
        size = 2 if NAMED_FILE.fullmatch(rest[0]) and not Path(rest[0]).exists() else 1
        group, rest = rest[:size], rest[size:]
        if size == 2 and not matches(pivot, [word.partition("=")[0] for word in group]):
            raise InputError(f"{' '.join(group)}: name files in pairs, like de=a.txt {pivot}=b.txt")
        groups.append(group)
    if len(groups) < 2:
        raise InputError("give at least two corpora to align")
    return groups
