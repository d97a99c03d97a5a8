"""A corpus with a file for each language, aligned line by line."""

import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat, zip_longest
from pathlib import Path

from tinymsnmt.messages import InputError, note
from tinymsnmt.text.languages import Opened, is_language, matches
from tinymsnmt.text.lines import PACKED
from tinymsnmt.text.normalize import normalize
from tinymsnmt.text.sentences import Sentence, read_sentences

_AFTER_PREFIX = re.compile(rf"\.([\w-]+)(?:\.txt|\.xml|\.sgm)?{PACKED}")
# These look like language codes, and count as one only when asked for by name.
_NOT_ENDINGS = {"tsv", "csv", "tmx", "txt", "xml", "gz", "xz", "zip", "md", "py", "tmp", "out"}
_DOUBTFUL_ENDINGS = {"bak", "ids", "log", "old", "sh"}  # bak is also Bashkir, for example


def open_prefix(prefix: Path, needed: Sequence[str], encoding: str | None) -> Opened:
    files: dict[str, Path] = {}
    beside = prefix.parent.iterdir() if prefix.parent.is_dir() else []
    for path in sorted(beside, key=lambda path: (len(path.name), path)):  # train.de before .de.gz
        ending = _AFTER_PREFIX.fullmatch(path.name, len(prefix.name))
        if ending and path.name.startswith(prefix.name) and not path.is_dir():
            if ending[1] == "tar" and path.is_file() and tarfile.is_tarfile(path):
                continue  # any other is in Rarámuri
            files.setdefault(ending[1], path)
    for language in needed or ([] if files else ["LANGUAGE"]):
        if not matches(language, files):
            if prefix.is_dir():
                raise InputError(
                    f"{prefix} is a folder. Give the prefix of the files in it, like "
                    f"{prefix / 'train'} for train.{language}, or name each, like {language}=FILE"
                )
            raise InputError(
                f"found neither the file {prefix} nor {prefix}.{language} (which may end in .gz, "
                f".xz, .bz2 or .txt). Check the path, or name the file, like {language}=FILE"
            )
    languages = [x for x in files if is_language(x) and x not in _NOT_ENDINGS | _DOUBTFUL_ENDINGS]
    for name in [] if needed else sorted(_DOUBTFUL_ENDINGS & files.keys()):
        note(f"{files[name]} is not taken for a language. If it is one, give it as {name}=FILE")
    return open_files(files, str(prefix), encoding)._replace(languages=languages)


def open_files(files: Mapping[str, Path], where: str, encoding: str | None) -> Opened:
    def read(names: list[str]) -> Iterator[list[str]]:
        paths = [files[name] for name in names]
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} does not exist. Check the path")
        sentences = [read_sentences(files[name], encoding, name) for name in names]
        return side_by_side(sentences, list(map(str, paths)))

    return Opened(where, list(files), list(files), read, [*filter(Path.exists, files.values())])


def side_by_side(files: Sequence[Iterator[Sentence]], names: Sequence[str]) -> Iterator[list[str]]:
    """Rows of sentences. Files may differ in length by blank lines at the end only."""
    rows = zip_longest(*files)
    blank = 0  # blank rows are held back until it is clear that they are not the end
    for count, row in enumerate(rows):
        if None in row:
            counts, has_text = [count] * len(files), False
            for cells in chain([row], rows):
                counts = [n + (cell is not None) for n, cell in zip(counts, cells, strict=True)]
                has_text |= any(cell and normalize(cell[0]) for cell in cells)
            if has_text:
                sizes = ", ".join(f"{name} has {n}" for name, n in zip(names, counts, strict=True))
                raise InputError(
                    f"the files have different numbers of lines: {sizes}. "
                    "Line N of each must be the same sentence: find the missing or extra lines"
                )
            return
        if len(documents := {document for _, document in row} - {""}) > 1:
            raise InputError(
                f"sentence {count + 1} of {', '.join(names)} is in different documents: "
                f"{', '.join(sorted(documents))}. Give them the same order and the same sentences"
            )
        sentences = [text for text, _ in row]
        if any(map(str.strip, sentences)) or len(files) == 1:
            yield from repeat([""] * len(files), blank)
            yield sentences
            blank = 0
        else:
            blank += 1
    yield from repeat([""] * len(files), blank)
