"""Words, the page, the pictures and the dictionary."""

import base64
import csv
import io
import re
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.helpers import TEST, TRAIN, quick_train, write_corpus
from tinymsnmt import Attention, SourceAttention
from tinymsnmt.pictures.attention import align_words
from tinymsnmt.pictures.dictionary import dictionary
from tinymsnmt.pictures.page import COLOURS, page, shade
from tinymsnmt.pictures.words import Alignment, Block, group_pieces, shares
from tinymsnmt.text.subwords import END_PIECE, UNKNOWN_PIECE


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ("▁A ▁T - sh irt , ▁ é t é . ▁it ' s", "A T-shirt , été . it's"),
        ("▁l ' hom me ▁jus qu ’ à ▁O ' Hara", "l' homme jusqu’ à O'Hara"),
        ("▁पर मे श ् वर । ▁क ि", "परमेश्वर । कि"),
        ("▁ال كت اب ،", "الكتاب ،"),
        ("▁ 狗在 公园 。 ▁ก ั บ", "狗在 公园 。 กั บ"),
    ],
)
def test_pieces_become_words_that_can_be_shaped(pieces, words):
    assert group_pieces(pieces.split())[0] == words.split()


def test_weights_are_summed_over_a_source_word_and_averaged_over_a_target_word():
    weights = np.array([[0.1, 0.2, 0.3, 0.4], [0.3, 0.4, 0.1, 0.2], [0, 0, 0, 1]])
    de = SourceAttention("de", 0, ["▁Hu", UNKNOWN_PIECE], weights[:, :2])
    fr = SourceAttention("fr", 0, ["▁chien", END_PIECE], weights[:, 2:])
    alignment = align_words(Attention("dog", ["▁d", "og", END_PIECE], [de, fr]))
    assert [block.words for block in alignment.blocks] == [["Hu\ufffd"], ["chien", "</s>"]]
    together = np.hstack([block.weights for block in alignment.blocks])
    np.testing.assert_allclose(together, [[0.5, 0.2, 0.3], [0, 0, 1]])
    assert shares([alignment]) == pytest.approx({"de": 1 / 1.4, "fr": 0.4 / 1.4})


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("kind", ["concat", "multi", "de fr", "concat fr", "pooled"])
def test_the_page_has_a_map_for_each_source_and_keeps_text_as_text(cli, models, tmp_path, kind):
    folders = [getattr(models, name, None) for name in kind.split()]
    if kind == "pooled":
        rows = [row | {"de": row["de"] + " <script>"} for row in TRAIN[:50]]
        folders = [quick_train(tmp_path / "run", rows, method="pooled", arch="transformer")]
    rows = [TEST[0] | {"de": "<script> Uhr"}, dict.fromkeys(TEST[0], ""), TEST[1] | {"de": ""}]
    out = tmp_path / "new" / "page.html"
    result = cli("attention", *folders, "--input", write_corpus(tmp_path / "a", rows), "--out", out)
    assert sum(float(line.split("\t")[1]) for line in result.lines) == pytest.approx(1, abs=0.002)
    parsed = Page(html := out.read_text("utf-8"))
    assert parsed.tags.count("img") == {"concat fr": 6}.get(kind, 4)
    assert re.findall(r"Row (\d)", parsed.text) == ["1", "3"]
    assert ("by construction" in html) == ("by construction" in result.err) == (kind != "concat")
    assert ("<script>" in parsed.text) == (kind == "pooled")  # the others never saw a <
    assert "script" not in parsed.tags
    assert not re.search(r'(src|href)="(?!data:)', html)


def test_the_map_has_a_pixel_for_each_pair_of_words():
    image = pytest.importorskip("PIL.Image")
    weights = np.random.default_rng(0).random((3, 2))
    html = "".join(page({1: Alignment("", [*"abc"], [Block("de", 0, [*"xy"], weights, 1)])}, True))
    data = base64.b64decode(re.search(r'base64,([^"]*)', html)[1])
    np.testing.assert_array_equal(image.open(io.BytesIO(data)), shade(weights.T, COLOURS[0]))


def test_warnings_name_the_row_of_the_input(cli, models, tmp_path):
    rows = [TEST[0], TEST[1] | {"de": "Собака бежит", "en": ""}, TEST[2]]
    arguments = [models.de, "--input", write_corpus(tmp_path / "a", rows)]
    drawn = cli("attention", *arguments, "--rows", 2, "--out", tmp_path / "a.html")
    for result in drawn, cli("dictionary", *arguments):
        assert "row 2, training never saw" in result.err


def test_pictures(cli, models, tmp_path):
    pytest.importorskip("matplotlib")
    command = ["attention", models.concat, "--input", write_corpus(tmp_path / "a", TEST), "--out"]
    assert "row 1" in cli(*command, tmp_path / "a.png").err
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert cli(*command, tmp_path / "a.pdf", "--rows", 5, 2).status == 0
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "a.pdf").read_bytes())) == 2


def test_a_character_that_no_font_has_gets_one_warning(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    from tinymsnmt.pictures.figure import save_attention

    block = Block("de", 0, ["$\\no$", "\U00018b00"], np.ones((1, 2)), 1)  # Khitan
    save_attention([Alignment("", ["a"], [block])], True, tmp_path / "a.png")
    assert capsys.readouterr().err.count("no font has \U00018b00") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--out a.txt", ".html"), ("--out a.html --rows 21", "row 21"), ("--out a.pdf", "[plot]")],
)
def test_mistakes(cli, models, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "tinymsnmt.pictures.figure", raising=False)
    corpus = write_corpus(tmp_path / "in", TEST)
    result = cli("attention", models.concat, "--input", corpus, *flags.split())
    assert (result.status, message in result.err, list(tmp_path.glob("a.*"))) == (2, True, [])


def test_the_dictionary_counts_links_whatever_the_case_and_lists_no_formula():
    def alignment(target, source):
        weights = np.eye(len(target.split()), len(source.split())) + 0.1
        return Alignment("", target.split(), [Block("de", 0, source.split(), weights, 1)])

    pairs = [("Dog .", "Hund ."), ("dog", "Köter"), ("dog", "hund"), ("dog </s>", "Hund </s>")]
    pairs += [("=1+1 -sum", "@ =SUM"), ("alone", ".")]
    assert list(dictionary([alignment(*pair) for pair in pairs], ["de"], "en")) == [
        ["en", "count", "de", "de_count", "de_confidence"],
        ["dog", "4", "Hund", "3", "0.75"],
        ["alone", "1", "", "0", "0.00"],
        ["sum", "1", "SUM", "1", "1.00"],
    ]


@pytest.mark.parametrize("languages", [("de", "fr", "en"), ("de", "fr")])
def test_the_dictionary_finds_words_with_or_without_the_target(cli, models, tmp_path, languages):
    rows = [*TRAIN[:150], dict.fromkeys(languages, "dog " * 5000)]
    corpus = write_corpus(tmp_path / "a", [{k: row[k] for k in languages} for row in rows])
    lines = cli("dictionary", models.multi, "--input", corpus).lines
    table = {row["en"]: row for row in csv.DictReader(lines, delimiter="\t")}
    truth = {"dog": "Hund chien", "book": "Buch livre", "queen": "Königin reine"}
    truth |= {"snail": "Schnecke escargot", "dove": "Taube colombe", "lawyer": "Anwalt avocat"}
    assert sum(table[en][k] in truth[en].split() for en in truth for k in ("de", "fr")) >= 6
    uses = sum("dog" in row["en"] for row in TRAIN[:150])
    assert "en" not in languages or table["dog"]["count"] == str(uses)
    (tmp_path / "a.fr").unlink()
    assert "fr=FILE" in cli("dictionary", models.multi, "--input", corpus).err
