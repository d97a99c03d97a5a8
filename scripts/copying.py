"""How many numbers and names that training never saw arrive in the translation.

    python -m scripts.copying CORPUS MODEL [MODEL ...]

New numbers: each run of digits that all languages of a row share, the target included, becomes a
random one of 3 to 5 digits. New names: one capitalised word that they all share becomes a made-up
name. Several MODELs are an ensemble.
"""

import argparse
import random
import re
from collections.abc import Callable

from tinymsnmt import Translator, read_corpus

Row = dict[str, str]
NUMBER = re.compile(r"\d+")
NAME = re.compile(r"(?<!\w)[A-Z][a-z]{2,}(?!\w)")


def new_number(rng: random.Random) -> str:
    return str(rng.randrange(10 ** (digits := rng.randint(2, 4)), 10 ** (digits + 1)))


def new_name(rng: random.Random) -> str:
    syllables = (rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))
    return "".join(syllables).capitalize()


def arrivals(
    translator: Translator,
    rows: list[Row],
    kind: re.Pattern[str],
    invent: Callable[[random.Random], str],
    most: int | None = None,  # in a row
) -> list[bool]:
    rng, changed, wanted = random.Random(0), [], []
    for row in rows:
        shared = sorted(set.intersection(*(set(kind.findall(text)) for text in row.values())))
        if new := {old: invent(rng) for old in shared[:most]}:
            changed.append({name: replace(kind, new, text) for name, text in row.items()})
            wanted.append(new.values())
    pairs = zip(wanted, translator.translate(changed), strict=True)
    return [word in kind.findall(translation) for words, translation in pairs for word in words]


def replace(kind: re.Pattern[str], new: dict[str, str], text: str) -> str:
    return kind.sub(lambda found: new.get(found[0], found[0]), text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--threads", type=int)
    flags = parser.parse_args()
    translator = Translator.load(*flags.models, threads=flags.threads)
    rows = list(read_corpus(flags.corpus, [*translator.source, translator.target]))
    for label, *how in (("numbers", NUMBER, new_number), ("names", NAME, new_name, 1)):
        found = arrivals(translator, rows, *how)
        print(f"new {label}: {sum(found)} of {len(found)}, {sum(found) / max(1, len(found)):.0%}")


if __name__ == "__main__":
    main()
