"""What may be lost or wrong in a row's translation, and one warning for each kind of that."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from tinymsnmt.messages import note
from tinymsnmt.text.bleu_tokenizers import main_script
from tinymsnmt.text.subwords import Subwords

_WARNINGS = {  # by the names that `--json` and Hypothesis.warnings have
    "long-sentence": "a sentence is far longer than those of training, so it was read in parts",
    "unmatched": "the languages differ in their sentences, so several were read as one",
    "cut": "the translation was cut at its length limit. --max-output N sets the limit",
    "missing-source": "a source is missing, and a model translates far worse without it. "
    "To allow that, train with --source-dropout",
    "unknown-script": "training never saw most letters of a source, so the translation is made up. "
    "Check the language, and the order of the sources",
    "lost-characters": "a source has characters that are new to the model, and were not copied",
    "unknown-target": "the target has characters that are new to the model. Each counts as an "
    "unknown piece",
}


class Doubts:
    """Counts rows over one call, or over all the chunks of a command's input."""

    def __init__(self, numbers: Iterable[int] | None = None) -> None:
        self.numbers = iter(count(1) if numbers is None else numbers)  # of the rows to come
        self._rows, self._first = Counter[str](), dict[str, int]()

    def add(self, kinds: Iterable[str]) -> None:
        """Those of the next row."""
        number = next(self.numbers)
        for kind in kinds:
            self._rows[kind] += 1
            self._first[kind] = min(number, self._first.get(kind, number))

    def number_of(self, index: int) -> int:
        """Of one of the rows to come, for an error."""
        return next(islice(self.numbers, index, None))

    def warn(self) -> None:
        for kind, rows in self._rows.items():
            where = f"{rows:,} rows, first in row" if rows > 1 else "1 row, row"
            note(f"warning: in {where} {self._first[kind]:,}, {_WARNINGS[kind]}")


def unknown_text(text: str, subwords: Subwords, translation: str | None) -> Iterator[str]:
    """The kinds of doubt about a source that has unknown characters."""
    unknown = [c for c in text if not subwords.knows(c)]
    if _is_foreign([c for c in text if c.isalpha()], [c for c in unknown if c.isalpha()], subwords):
        yield "unknown-script"
    elif translation is not None and any(c.lower() not in translation.lower() for c in unknown):
        yield "lost-characters"


def _is_foreign(letters: Sequence[str], unknown: Sequence[str], subwords: Subwords) -> bool:
    """A small corpus lacks some letters of its own script too, but then hardly all of a line's."""
    if 2 * len(unknown) <= len(letters):
        return False
    return unknown == letters or main_script(unknown) != main_script(subwords.characters)
