"""Checks the output of `tinymsnmt dictionary`, with English as the target, against FreeDict.

    apt install dict-freedict-eng-deu dict-freedict-deu-eng ... && pip install simplemma
    python -m scripts.dictionary_precision words.tsv [FIRST LAST]

It takes the English words of rank FIRST to LAST (1 to 500). A pair is right if FreeDict lists it in
either direction, ignoring case: as it stands, or with either word reduced to its lemma.
"""

import csv
import gzip
import re
import sys
from collections import defaultdict
from pathlib import Path

import simplemma

FOLDER = Path("/usr/share/dictd")
CODES = {"de": "deu", "fr": "fra", "cs": "ces"}
REMARKS = re.compile(r"^\d+\. |/[^/]*/|<[^>]*>|\[[^]]*]|\([^)]*\)|\b(?:sth|sb|etw|jd[mn]?)\.")


def entries(name: str) -> list[tuple[str, str]]:
    """Each headword with each of its one-word translations. Notes and examples are indented."""
    text, pairs = gzip.decompress((FOLDER / f"freedict-{name}.dict.dz").read_bytes()), []
    for line in (FOLDER / f"freedict-{name}.index").read_text("utf-8").splitlines():
        start, length = map(base_64, line.split("\t")[1:3])
        head, *body = text[start : start + length].decode().split("\n")
        senses = [REMARKS.sub("", line) for line in body if not re.match(r"  | see:| Syn", line)]
        if " " not in (word := REMARKS.sub("", head).strip().lower()):
            others = (other.strip().lower() for other in re.split("[,;]", ",".join(senses)))
            pairs += [(word, other) for other in others if other and " " not in other]
    return pairs


def base_64(digits: str) -> int:
    alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    return sum(alphabet.index(digit) << 6 * k for k, digit in enumerate(reversed(digits)))


def translations(language: str) -> dict[str, set[str]]:
    known, code = defaultdict(set), CODES[language]
    for english, other in entries(f"eng-{code}") + [pair[::-1] for pair in entries(f"{code}-eng")]:
        known[english].add(other)
    return known


def forms(word: str, language: str) -> set[str]:
    return {word.lower(), simplemma.lemmatize(word, language).lower()} if word else set()


def main(path: str, first: str = "1", last: str = "500") -> None:
    with open(path, encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))[int(first) - 1 : int(last)]
    print("language\texact\tby lemma\tin FreeDict\tby lemma, of those\tand confident\tby lemma")
    for language in (name for name in rows[0] if name in CODES):
        known = translations(language)
        exact, covered, confident = 0, [], []
        for row in rows:
            exact += row[language].lower() in known[row["en"].lower()]
            if listed := set().union(*(known[form] for form in forms(row["en"], "en"))):
                covered.append(bool(listed & forms(row[language], language)))
                if float(row[f"{language}_confidence"]) >= 0.5:
                    confident.append(covered[-1])
        print(
            f"{language}\t{exact / len(rows):.1%}\t{sum(covered) / len(rows):.1%}\t{len(covered)}\t"
            f"{sum(covered) / len(covered):.1%}\t{len(confident)}\t"
            f"{sum(confident) / max(1, len(confident)):.1%}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
