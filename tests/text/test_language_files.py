"""Corpora with a file for each language."""

import bz2
import gzip
import lzma
import os
import random
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from tinymsnmt import InputError
from tinymsnmt.text.corpus import open_corpus

DE, EN = "Ein Mädchen läuft.\nZwei Hunde\nGut\n", "A girl runs.\nTwo dogs\nGood\n"
CLEAN = [list(row) for row in zip(DE.splitlines(), EN.splitlines(), strict=True)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(de, en=EN, ending="", **options):
        for language, content in (("de", de), ("en", en)):
            raw = content.encode() if isinstance(content, str) else content
            (tmp_path / f"a, b.{language}{ending}").write_bytes(raw)
        return list(open_corpus(tmp_path / "a, b", ["de", "en"], **options).rows)

    return write_and_read


VARIANTS = {
    "CRLF": DE.replace("\n", "\r\n"),
    "CR": DE.replace("\n", "\r"),
    "mark": DE.encode("utf-8-sig"),
    "marks of joined files": DE.replace("\nZ", "\n\ufeffZ"),
    "no final newline": DE[:-1],
    "UTF-16": DE.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + DE).encode("utf-16-be"),
    "UTF-32": DE.encode("utf-32"),
    "gzip": gzip.compress(DE.encode()),
    "xz": lzma.compress(DE.encode()),
    "bzip2": bz2.compress(DE.encode("utf-16")),
    "decomposed": unicodedata.normalize("NFD", DE),
    "spaces": " " + DE.replace("\n", " \t\n "),
    "blank lines at the end": DE + "\n \n\n",
    **{repr(c): DE.replace("Zwei ", "Zwei" + c) for c in "\u2028\u2029\x85\f\v\r\t\x1c"},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_reads_like_the_clean_file(read, capsys, name):
    assert read(VARIANTS[name]) == CLEAN
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("ending", [".gz", ".xz", ".bz2", ".txt", ".txt.gz", ".xml", ".sgm"])
def test_a_prefix_finds_these_endings(read, ending):
    assert read(DE, ending=ending) == CLEAN


@pytest.mark.parametrize("seed", range(10))
def test_any_text_survives_any_encoding(read, seed):
    rng = random.Random(seed)
    words = ["ä", "中文", "हिंदी", "🐌", '"', "…", "a\u200cb", "x\xa0y", "&amp;"]
    rows = [[" ".join(rng.choices(words, k=rng.randrange(4))) for _ in "de"] for _ in range(20)]
    end, encoding = rng.choice(["\n", "\r\n", "\r"]), rng.choice(["utf-8", "utf-16", "gb18030"])
    de, en = ("".join(row[c] + end for row in rows).encode(encoding) for c in (0, 1))
    assert read(de, en, encoding=encoding) == rows


def test_a_cr_file_may_be_longer_than_a_line_may_be(read):
    assert len(read(("x" * 999 + "\r") * 1500, "y\n" * 1500)) == 1500


def test_other_encodings_need_the_flag(read):
    with pytest.raises(InputError, match=r"b\.de, line 2: .*--encoding"):
        read(b"Hund\nM\xe4dchen\nGut\n")
    assert read(DE.encode("latin-1"), encoding="latin-1") == CLEAN
    for wrong in ("klingon", "base64"):
        with pytest.raises(InputError, match=f"--encoding {wrong}"):
            read(DE, encoding=wrong)


def test_unequal_files_give_every_count(read):
    with pytest.raises(InputError, match=r"b\.de has 8, .*b\.en has 6"):
        read("x\n" * 8, "y\n" * 6)


def test_empty_lines_keep_later_rows_aligned(read):
    assert read("a\n\n\nd\n\n", "A\nB\n\nD\n\n") == [
        *(["a", "A"], ["", "B"], ["", ""], ["d", "D"], ["", ""])
    ]
    assert read(DE + "\n\n", EN + "\n") == CLEAN


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"ok\n" + b"word " * 10_000_000, "line 2: longer than the limit"),
        (lambda: gzip.compress(b"a" * 10**7) * 300, "line 1: longer than the limit"),
        (lambda: random.Random(0).randbytes(10**5), "line 1"),
        (lambda: DE.encode("utf-16-le"), "utf-16-le"),
        (lambda: gzip.compress(DE.encode())[:-9], "archive is damaged"),
        (lambda: lzma.compress(DE.encode())[:30] + bytes(40), "archive is damaged"),
    ],
)
def test_what_is_not_text_is_refused_in_little_memory(read, make, message):
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_seg_files_give_the_sentences_alone(read):
    iwslt = """<?xml version="1.0" encoding="UTF-8"?>
<mteval><srcset setid="dev"><doc docid="1">
<description>Zwei
Zeilen</description>
<seg id="1"> F&E &amp; mehr &notiz </seg>
<seg id="2">1 < 2,
oder?</seg><seg id="3"/>
</doc></srcset></mteval>
"""
    wmt = '\n<refset>\n<p>\n<seg id="1">R&D</seg>\n<SEG>b</SEG>\n<seg id="3">c</seg>\n</p></refset>'
    assert read(iwslt, wmt) == [["F&E & mehr &notiz", "R&D"], ["1 < 2, oder?", "b"], ["", "c"]]


def test_talk_files_give_the_sentences_alone(read):
    about = "<url>x</url>\n<description>a\nb</description>\n<title>Titel</title>\n<transcript>\n"
    de = about + DE.replace("Gut", '<reviewer href="y">R</reviewer>\n' + about + "Gut")
    assert read(de, f'<doc docid="1">\n{about}{EN}</doc>\n') == CLEAN


@pytest.mark.parametrize(
    "content", ["<seg>a\n<seg>b</seg>", "<seg>a</seg></seg>", "<seg>a", "<dataset id='x'>\n<seg>"]
)
def test_markup_that_would_misalign_is_refused(read, content):
    with pytest.raises(InputError, match=r"b\.de"):
        read(content)


def test_named_files_and_what_can_go_wrong(tmp_path):
    (de := tmp_path / "x=1.txt").write_text(DE, encoding="utf-8")
    (en := tmp_path / "c.en").write_text(EN)
    for corpus in ([f"en={en}", f"DE={de}", "fr=unused"], {"de": de, "en": en}):
        assert list(open_corpus(corpus, ["de", "en"]).rows) == CLEAN
    assert list(open_corpus(de, ["de"]).rows) == [row[:1] for row in CLEAN]
    for corpus, message in [
        ([f"de={de}"], "no language en"),
        ([f"de={de}", "en=nowhere"], "nowhere does not exist"),
        ([f"de={de}", f"de={en}"], "twice"),
        ([f"de={de}", f"en={tmp_path}"], "cannot read"),
        ([de, en], "de=a.txt"),
        (en, "has only en. Give the prefix"),
        (tmp_path / "c", r"c\.de"),
        ([], "empty"),
        (3, "or a path"),
    ]:
        with pytest.raises(InputError, match=message):
            list(open_corpus(corpus, ["de", "en"]).rows)


def test_a_prefix_knows_its_languages(tmp_path):
    for name in ["t.de", "t.de.gz", "t.pt-BR.txt", "t.tsv", "t.backup", "t.x.fr", "tt.cs"]:
        (tmp_path / name).write_text(name)
    corpus = open_corpus(tmp_path / "t", None)
    assert (corpus.languages, list(corpus.rows)) == (["de", "pt-BR"], [["t.de", "t.pt-BR.txt"]])


def test_documents_in_another_order_are_refused(read):
    a, b = (f'<doc docid="{name}">\n<seg id="1">{name}</seg>\n</doc>\n' for name in "ab")
    assert read(f"<srcset>\n{a}{b}", f"<refset>\n{a}{b}") == [["a", "a"], ["b", "b"]]
    with pytest.raises(InputError, match="different documents: a, b"):
        read(f"<srcset>\n{a}{b}", f"<refset>\n{b}{a}")


def test_cr_and_lf_in_one_long_file_are_refused(read):
    with pytest.raises(InputError, match="mixes CR and LF"):
        read(("x" * 999 + "\r") * 1500 + "y\nz\n", "y\n" * 1502)


def test_markup_is_announced_unless_the_name_says_it(read, capsys, tmp_path):
    talk = "<url>x</url>\n" + DE
    assert read(talk) == CLEAN
    assert "markup is left out" in capsys.readouterr().err
    (tags := tmp_path / "train.tags.de-en.de").write_text(talk, encoding="utf-8")
    assert len(list(open_corpus(tags, ["de"]).rows)) == 3
    assert capsys.readouterr().err == ""


def test_a_sentence_that_starts_with_a_tag_is_text(read):
    de = ["<url> ist ein Platzhalter", "<p> auch", "<title> &amp; mehr"]
    assert [row[0] for row in read("\n".join(de))] == de


def test_a_seg_on_two_lines_keeps_the_limit(read):
    with pytest.raises(InputError, match=r"line 2: .*limit of 1,000,000"):
        read(f"<seg>{'a' * 600_000}\n{'b' * 600_000}</seg>\n", "x\n")


@pytest.mark.parametrize(
    ("line", "count", "warns"),
    [
        ("a\tb\n", 3, True),
        ("a\tb\n", 50, True),
        ('{"de": "a"}\n', 3, True),
        ("a\tb\nc\n", 3, False),
    ],
)
def test_lines_that_all_look_like_rows_get_a_warning(read, capsys, line, count, warns):
    lines = (line * count).count("\n")
    assert len(read(line * count, "x\n" * lines)) == lines
    assert capsys.readouterr().err.count("If it is a table") == warns


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(("name", "sent"), [("p.txt", b"Hund\n"), ("p.tsv", b"en\tde\nx\tHund\n")])
def test_a_row_on_an_open_pipe_arrives_at_once(tmp_path, name, sent):
    os.mkfifo(pipe := tmp_path / name)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(lambda: next(open_corpus(pipe, ["de"]).rows))
        with open(pipe, "wb", buffering=0) as writer:
            writer.write(sent)
            assert first.result(timeout=60) == ["Hund"]


def test_extra_text_counts_even_before_blank_lines(read):
    with pytest.raises(InputError, match=r"b\.de has 5"):
        read(DE + "Mehr\n\n")


def test_the_line_limit_is_exact_with_any_line_end(read):
    assert len(read("a" * 10**6 + "\r\nb\r\n", "x\ny\n")) == 2
    with pytest.raises(InputError, match="line 1: longer"):
        read("a" * (10**6 + 1) + "\n", "x\n")


def test_errors_in_markup_count_the_blank_lines_above(read):
    with pytest.raises(InputError, match="line 4"):
        read("\n\n<seg>a\n<seg>b</seg>")
