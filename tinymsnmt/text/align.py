"""An N-way corpus from bilingual ones, as in section 4.1 of Dabre et al."""

from collections.abc import Sequence

from tinymsnmt.messages import InputError, note
from tinymsnmt.text.corpus import Corpus
from tinymsnmt.text.languages import canonical, find_language
from tinymsnmt.text.shifts import warn_of_shifts

Translations = dict[str, list[str]]  # of each pivot sentence, in a corpus's other languages


def align(
    corpora: Sequence[Corpus], names: Sequence[str], pivot: str, keep_incomplete: bool
) -> tuple[list[str], list[list[str]]]:
    """The languages, and a row for each pivot sentence that all corpora have, in first order."""
    others = []
    for k, corpus in enumerate(corpora, 1):
        own_pivot = find_language(pivot, corpus.languages, f"corpus {k}")
        others.append([language for language in corpus.languages if language != own_pivot])
    languages = [language for own in others for language in own]
    if not all(others) or len(set(map(canonical, languages))) < len(languages):
        raise InputError(
            f"besides {pivot}, each corpus needs languages of its own, but they have "
            f"{' and '.join(map(str, others))}. Name the files, like de=a.txt {pivot}=b.txt, "
            f"or each table's columns, like --columns - {pivot} de --columns - {pivot} fr"
        )
    tables = [
        _by_pivot(corpus, name, pivot, keep_incomplete)
        for corpus, name in zip(corpora, names, strict=True)
    ]
    aligned = []
    for sentence in dict.fromkeys(sentence for table in tables for sentence in table):
        if keep_incomplete or all(sentence in table for table in tables):
            parts = (t.get(sentence, [""] * len(o)) for t, o in zip(tables, others, strict=True))
            aligned.append([*(cell for part in parts for cell in part), sentence])
    return [*languages, pivot], aligned


def _by_pivot(corpus: Corpus, name: str, pivot: str, keep_incomplete: bool) -> Translations:
    """A repeated pivot sentence keeps its first translations."""
    column = corpus.languages.index(find_language(pivot, corpus.languages, name))
    order = [c for c in range(len(corpus.languages)) if c != column] + [column]
    rows = [[row[c] for c in order] for row in corpus.rows]
    lengths = [[len(row[c]) for row in rows] for c in range(len(order))]
    warn_of_shifts(name, [corpus.languages[c] for c in order], lengths)

    usable = [row for row in rows if row[-1] and (any if keep_incomplete else all)(row[:-1])]
    table: Translations = {}
    for *translations, sentence in usable:
        table.setdefault(sentence, translations)
    note(
        f"{name} ({', '.join(corpus.languages)}): {len(rows):,} rows, of which "
        f"{len(rows) - len(usable):,} have an empty cell and {len(usable) - len(table):,} repeat "
        f"an earlier {pivot} sentence"
    )
    return table
