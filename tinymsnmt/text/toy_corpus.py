"""The demo's generated corpus. German hides some things that French shows, and the reverse."""

import random
from typing import NamedTuple

from tinymsnmt.messages import check_number


class _Noun(NamedTuple):
    en: str
    de: str
    de_gender: str
    fr: str
    fr_gender: str


_OBJECTS = [
    # One German word, two French ones.
    _Noun("clock", "Uhr", "f", "horloge", "f"),
    _Noun("watch", "Uhr", "f", "montre", "f"),
    _Noun("snail", "Schnecke", "f", "escargot", "m"),
    _Noun("slug", "Schnecke", "f", "limace", "f"),
    _Noun("dove", "Taube", "f", "colombe", "f"),
    _Noun("pigeon", "Taube", "f", "pigeon", "m"),
    # One French word, two German ones. French also has one word for "his" and "her".
    _Noun("lawyer", "Anwalt", "m", "avocat", "m"),
    _Noun("avocado", "Avocado", "f", "avocat", "m"),
    _Noun("towel", "Handtuch", "n", "serviette", "f"),
    _Noun("napkin", "Serviette", "f", "serviette", "f"),
    # Clear in both.
    _Noun("dog", "Hund", "m", "chien", "m"),
    _Noun("book", "Buch", "n", "livre", "m"),
]
# German, French, English.
_SUBJECTS = [
    ("Der Bäcker", "Le boulanger", "The baker"),
    ("Der Gärtner", "Le jardinier", "The gardener"),
    ("Die Königin", "La reine", "The queen"),
    ("Die Schauspielerin", "L'actrice", "The actress"),
    ("Das Kind", "L'enfant", "The child"),
]
_VERBS = [
    ("sieht", "voit", "sees"),
    ("sucht", "cherche", "looks for"),
    ("findet", "trouve", "finds"),
    ("zeichnet", "dessine", "draws"),
]
_PLACES = [
    ("", "", ""),
    ("im Garten", "dans le jardin", "in the garden"),
    ("in der Küche", "dans la cuisine", "in the kitchen"),
    ("am Strand", "sur la plage", "on the beach"),
]
_AND = ("und", "et", "and")
# The German stem, the French masculine and feminine, and English.
_ADJECTIVES = [("klein", "petit", "petite", "small"), ("hübsch", "joli", "jolie", "pretty")]
_DETERMINERS = [
    ("d", "le", "la", "the"),
    ("ein", "un", "une", "a"),
    ("sein", "son", "sa", "his"),
    ("ihr", "son", "sa", "her"),
]


def generate(count: int, seed: int = 1) -> list[dict[str, str]]:
    """`count` generated rows of de, fr and en. No two have the same German, or the same French."""
    check_number("count", count, 0, most=100_000, whole=True)  # the grammar would run out
    rng, seen = random.Random(seed), set[str]()
    rows: list[dict[str, str]] = []
    while len(rows) < count:
        first, second = (_object(rng, noun) for noun in rng.sample(_OBJECTS, 2))
        objects = [first, _AND, second] if rng.random() < 0.8 else [first]
        phrases = [rng.choice(_SUBJECTS), rng.choice(_VERBS), *objects, rng.choice(_PLACES)]
        de, fr, en = (" ".join(words).strip() + "." for words in zip(*phrases, strict=True))
        if seen.isdisjoint([de, fr]):
            seen.update([de, fr])
            rows.append({"de": de, "fr": fr, "en": en})
    return rows


def _object(rng: random.Random, noun: _Noun) -> tuple[str, str, str]:
    determiner, adjective = rng.choice(_DETERMINERS), rng.choice([None, None, *_ADJECTIVES])
    form = 1 if noun.fr_gender == "m" else 2
    return (
        _german(determiner[0], adjective[0] if adjective else "", noun),
        _french(determiner[form], f"{adjective[form]} {noun.fr}" if adjective else noun.fr),
        _english(determiner[3], f"{adjective[3]} {noun.en}" if adjective else noun.en),
    )


def _german(stem: str, adjective: str, noun: _Noun) -> str:
    """In the accusative."""
    gender = "mfn".index(noun.de_gender)
    determiner = stem + (["en", "ie", "as"] if stem == "d" else ["en", "e", ""])[gender]
    ending = ["en", "e", "e" if stem == "d" else "es"][gender]
    return f"{determiner} {adjective}{ending} {noun.de}" if adjective else f"{determiner} {noun.de}"


def _french(determiner: str, rest: str) -> str:
    if rest[0] in "aeiouh":  # the h of "horloge" is mute
        determiner = {"le": "l'", "la": "l'", "sa": "son"}.get(determiner, determiner)
    return determiner + rest if determiner == "l'" else f"{determiner} {rest}"


def _english(determiner: str, rest: str) -> str:
    return f"an {rest}" if determiner == "a" and rest[0] in "aeiou" else f"{determiner} {rest}"
