"""An N-way corpus from bilingual ones, as in section 4.1 of Dabre et al."""

from collections.abc import Sequence
from typing import NamedTuple

from tinymsnmt.messages import InputError
from tinymsnmt.text.corpus import Corpus
from tinymsnmt.text.languages import canonical, find_language


class Count(NamedTuple):
    """What one corpus held."""

    rows: int
    empty: int  # with no pivot sentence, or no translation of it
    repeated: int  # with a pivot sentence that an earlier row has


def align(
    corpora: Sequence[Corpus], pivot: str, keep_incomplete: bool = False
) -> tuple[list[str], list[list[str]], list[Count]]:
    """The languages, a row for each pivot sentence that all corpora have, and what each held.

    A repeated pivot sentence keeps its first translations. Rows keep their first order.
    """
    columns = [
        corpus.languages.index(find_language(pivot, corpus.languages, f"corpus {k}"))
        for k, corpus in enumerate(corpora, 1)
    ]
    others = [
        [name for c, name in enumerate(corpus.languages) if c != column]
        for corpus, column in zip(corpora, columns, strict=True)
    ]
    languages = [name for names in others for name in names]
    if not all(others) or len(set(map(canonical, languages))) < len(languages):
        raise InputError(
            f"besides {pivot}, each corpus needs languages of its own, but they have "
            f"{' and '.join(map(str, others))}. Name the files, like de=a.txt {pivot}=b.txt, "
            f"or each table's columns, like --columns - {pivot} de --columns - {pivot} fr"
        )

    tables, counts = [], []
    for corpus, column in zip(corpora, columns, strict=True):
        table: dict[str, list[str]] = {}
        rows = empty = 0
        for row in corpus.rows:
            rows += 1
            sentence = row.pop(column)
            if not sentence or not (any if keep_incomplete else all)(row):
                empty += 1
            else:
                table.setdefault(sentence, row)
        tables.append(table)
        counts.append(Count(rows, empty, rows - empty - len(table)))

    aligned = []
    for sentence in dict.fromkeys(sentence for table in tables for sentence in table):
        if keep_incomplete or all(sentence in table for table in tables):
            parts = (t.get(sentence, [""] * len(o)) for t, o in zip(tables, others, strict=True))
            aligned.append([*(cell for part in parts for cell in part), sentence])
    return [*languages, pivot], aligned, counts
