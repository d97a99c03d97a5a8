"""Corpora with every language in one file: tables, JSON Lines and TMX."""

import csv
import gzip
import io
import json
import random
import zipfile
from xml.sax.saxutils import escape

import pytest

from tinymsnmt import InputError
from tinymsnmt.text.corpus import open_corpus, read_corpus

CLEAN = [["Ein Hund", "A dog"], ["Grün", "Green"]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content, languages=("de", "en"), **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(open_corpus(tmp_path / name, languages, **options).rows)

    return write_and_read


def tmx(*units, head=""):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{k}"><seg>{v}</seg></tuv>' for k, v in u.items())
        + "</tu>"
        for u in units
    )
    return f'{head}<tmx version="1.4"><header/><body>{body}</body></tmx>'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("t.tsv", f"{de}\ten\nEin Hund\tA dog\nGrün\tGreen") for de in ["DE", " de ", "de_DE"]),
        ("t.TSV", "My corpus\n\nid\ten-US\tde-DE\n1\tA dog\tEin Hund\n\n\t\t\n2\tGreen\tGrün\n"),
        ("t.tab", "de\ten\nEin Hund\tA dog\nGrün\tGreen"),
        ("t.tsv", '"de"\t"en"\n"Ein Hund"\t"A dog"\n"Grün"\t"Green"\n'),
        (
            "t.tsv.gz",
            gzip.compress("de\ten\r\nEin Hund\tA dog\r\nGrün\tGreen\r\n".encode("utf-16")),
        ),
        ("t.csv", "Sätze, 2026;;\r\nde;en;note\r\nEin Hund;A dog;a, b, c\r\n;;\r\nGrün;Green;\r\n"),
        ("t.csv", '\ufeffde, en, de_id\r"Ein\rHund", "A dog",1\rGrün,Green,2\r'),
        ("t.csv", 'de,en\n"Ein\n\nHund",A\rdog\nGrün,Green\n'),
        ("t.jsonl", '{"de":"Ein Hund","en":"A dog","x":[]}\n\n{"EN":"Green","de":"Gr\\u00fcn"}'),
        ("t.jsonl", "\n".join(json.dumps({"translation": {"de": d, "en": e}}) for d, e in CLEAN)),
    ],
)
def test_reads_like_the_clean_table(read, name, content):
    assert read(name, content) == CLEAN


@pytest.mark.parametrize("seed", range(10))
def test_any_text_survives_every_format(read, seed):
    rng = random.Random(seed)
    words = ['"', "'", ",", ";", "\\", "<b>", "&", "de", "中", "🐌", "=1+1", "{"]
    rows = [[" ".join(rng.choices(words, k=rng.randint(1, 4))) for _ in "de"] for _ in range(30)]
    records = [{"de": de, "en": en} for de, en in rows]
    csv.writer(table := io.StringIO(), delimiter=rng.choice(",;")).writerows([["de", "en"], *rows])
    assert read("t.csv", table.getvalue()) == rows
    assert read("t.tsv", "\n".join(map("\t".join, [["de", "en"], *rows]))) == rows
    csv.writer(table := io.StringIO(), "excel-tab").writerows([["de", "en"], *rows])
    assert read("t.tsv", table.getvalue()) == rows
    assert read("t.jsonl", "\n".join(map(json.dumps, records))) == rows
    assert read("t.tmx", tmx(*({k: escape(v) for k, v in r.items()} for r in records))) == rows
    assert list(open_corpus(iter(records), ["de", "en"]).rows) == rows


def test_a_table_with_no_header_needs_columns(read):
    for name, content in [
        ("t.tsv", "A dog\tEin Hund\nGreen\tGrün"),
        ("t.csv", "A dog;Ein Hund\nGreen;Grün"),
    ]:
        with pytest.raises(InputError, match="--columns de en"):
            read(name, content)
        assert read(name, content, columns=["en", "de"]) == CLEAN
    assert read("t.txt", "de\ten\nEin Hund\tA dog\nGrün\tGreen", columns=["de", "en"]) == CLEAN


def test_variants_of_a_language_must_not_be_guessed(read):
    for name, content in [
        ("t.tsv", "pt-BR\tpt-PT\na\tb\n"),
        ("t.jsonl", '{"pt-BR": "a"}\n{"pt-BR": null, "pt-PT": "b"}'),
        ("t.tmx", tmx({"pt-BR": "a"}, {"pt-BR": "a", "pt-PT": "b"})),
    ]:
        with pytest.raises(InputError, match="pt-BR or pt-PT"):
            read(name, content, ["pt"])
        assert read(name, content, ["pt_pt"])[-1] == ["b"]
    assert read("t.tsv", "pt-BR\tpt\na\tb\n", ["pt"]) == [["b"]]


def test_all_languages_are_found_but_not_other_columns(read):
    assert read("t.csv", "Title\nid,de,comment,en\n1,a,b,c\n", None) == [["a", "c"]]
    assert read("t.jsonl", '{"id": 1, "de": "a"}\n{"en": "c"}', None) == [["a", ""], ["", "c"]]


def test_null_is_an_empty_cell_and_numbers_are_text(read):
    assert read("t.jsonl", '{"de": null, "en": 1.50}\n{"de": "a\\ud800\\nb"}') == [
        ["", "1.50"],
        ["a b", ""],
    ]


def test_tmx_gives_text_without_codes_and_opens_nothing(read, tmp_path):
    (tmp_path / "tmx14.dtd").write_text("not a DTD <<<")
    head = f'<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "{tmp_path}/tmx14.dtd">'
    de = 'Ein <bpt i="1">&lt;b></bpt><hi>Hund</hi><ept i="1">&lt;/b></ept><ph>{1<sub>x</sub>}</ph>'
    content = tmx({"DE-de": de, "en": "A\n dog"}, {"en": "Caf&eacute;"}, head=head)
    assert read("t.tmx", content.encode("utf-16")) == [CLEAN[0], ["", "Café"]]
    assert read("t.tmx", tmx({"de": "ü", "en": "u"}).encode("cp1252"), encoding="cp1252") == [
        ["ü", "u"]
    ]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
BAD = {
    "extra tab": ("t.tsv", "de\ten\na\tb\n\na\tb\tc\n", "line 4: 3 cells"),
    "missing tab": ("t.tsv", "de\ten\na b\n", "line 2: 1 cells"),
    "missing column": ("t.tsv", "de\tfr\na\tb\n", r"no language en \(it has de, fr\)"),
    "column twice": ("t.tsv", "de\tde\ten\na\tb\tc\n", "de or de"),
    "open quote": ("t.csv", 'de,en\n"a\nb",c\n"d,e\nf,g\n', "line 4"),
    "cut JSON": ("t.jsonl", '{"de": "a", "en": "b"}\n{"de": ', "line 2: not JSON"),
    "JSON list": ("t.jsonl", '["a", "b"]', "line 1: a row is like"),
    "JSON cell": ("t.jsonl", '{"de": ["a"], "en": "b"}', "line 1: de must be a string"),
    "deep JSON": ("t.jsonl", "[" * 900_000, "line 1"),
    "cut array": ("t.json", '[{"de": "a", "en": "b"},\n', "do not pair up"),
    "row of an array": ("t.json", '[\n{"de": "a",\n"en": "b"},\n{"de": a}]', "line 4: not JSON"),
    "long JSON row": ("t.jsonl", '{"de": "' + "a" * 1_100_000 + '"}', "line 1: .*limit"),
    "endless JSON row": ("t.json", '[{"de": "' + "a" * 5_000_000, "line 1: .*limit"),
    "Latin-1 JSON": ("t.jsonl", b'{"de": "a"}\n{"de": "\xe4"}', "line 2: .*--encoding"),
    "Latin-1 XML": ("t.tmx", tmx({"de": "\nä"}).encode("latin-1"), "line 2.*--encoding"),
    "long cell": ("t.csv", "de,en\na," + "b" * 140_000, "line 2: a cell is over the limit"),
    "stray line": ("t.tsv", 'de\ten\na\t"b\nc\nd\te"\n', "line 3: 1 cells"),
    "cut XML": ("t.tmx", tmx({"de": "a", "en": "b"})[:-9], "not valid XML.*line 1"),
    "deep XML": ("t.tmx", "<a>" * 10**5, "nested more than 100"),
    "long segment": ("t.tmx", tmx({"de": "a" * 1_100_000}), "longer than the limit"),
    "long tag": ("t.tmx", '<tmx a="' + "a" * 5_000_000, "megabytes"),
    "outside entity": (
        "t.tmx",
        tmx({"de": "&e;"}, head='<!DOCTYPE tmx [<!ENTITY e SYSTEM "t.tmx">]>'),
        "another file",
    ),
    "entity bomb": (
        "t.tmx",
        tmx({"de": "&e9;"}, head=f'<!DOCTYPE tmx [<!ENTITY e0 "ha ha ha">{LAUGHS}]>'),
        "limit",
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_files_are_refused_with_the_place(read, case):
    name, content, message = BAD[case]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, content)


def test_columns_and_delimiters_are_never_guessed_wrongly(read):
    columns = {"columns": ["de", "en"]}
    assert read("t.tsv", "en\tde\nA dog\tEin Hund\nGreen\tGrün", **columns) == CLEAN
    assert read("t.csv", "Ja, gut;Yes\nNein;No", **columns) == [["Ja, gut", "Yes"], ["Nein", "No"]]
    with pytest.raises(InputError, match="both ',' and ';'"):
        read("t.csv", "Ja, gut;Yes", **columns)
    with pytest.raises(InputError, match="no header"):
        read("t.tsv", "Guten Tag\tHello\nJa\tYes\nNein\tNo", None)


@pytest.mark.parametrize(
    "gap",
    [
        *("<ph>&lt;br/&gt;</ph>", '<ph type="lb"/>', r"<ph>\par </ph>", "<ph>&lt;w:tab/></ph>"),
        *("<ept>&lt;/p></ept>", "&#xB;", "&#12;", "&#x001f;", "\v"),
    ],
)
def test_a_break_in_tmx_parts_words(read, gap):
    en = r"A d<bpt>{\b </bpt>o<ph>&lt;pre></ph>&#x67;"
    assert read("t.tmx", tmx({"de": f"Ein{gap}Hund", "en": en})) == CLEAN[:1]


def test_control_characters_are_found_all_through_a_large_tmx(read):
    assert read("t.tmx", tmx({"de": "ab&#xB;" * 70_000}), ["de"]) == [[" ".join(["ab"] * 70_000)]]


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16LE", "UTF-16BE", "utf-8"])
def test_tmx_follows_its_declaration(read, encoding):
    head = f'<?xml version="1.0" encoding="{encoding}"?>'
    assert (
        read("t.tmx", tmx({"de": "Grün", "en": "Green"}, head=head).encode(encoding)) == CLEAN[1:]
    )


def test_a_units_first_variant_of_a_language_is_taken(read):
    unit = "".join(
        f'<tuv xml:lang="{language}"><seg>{text}</seg></tuv>'
        for language, text in [("de", "Grün"), ("en", "Green"), ("de", "b"), ("EN", "c")]
    )
    assert read("t.tmx", f"<tmx><body><tu>{unit}</tu></body></tmx>") == CLEAN[1:]


def test_regions_are_one_language_until_a_row_tells_them_apart(read, capsys):
    units = [{"de": "a", "en-US": "A"}, {"de-AT": "b", "en-GB": "B"}]
    for languages in (["de", "en"], None):
        assert read("t.tmx", tmx(*units), languages) == [["a", "A"], ["b", "B"]]
        assert "reading en-US, en-GB as en" in capsys.readouterr().err
    assert read("t.tmx", tmx(*units), ["de", "de-AT", "en-GB"]) == [["a", "", ""], ["", "b", "B"]]
    assert capsys.readouterr().err == ""
    assert read("t.tmx", tmx(*units, {"de": "c", "de-AT": "d"}), ["de"]) == [["a"], [""], ["c"]]
    assert "only a variant of de" in capsys.readouterr().err


def test_id_is_indonesian_where_it_holds_text(read, capsys):
    assert read("t.tmx", tmx({"id": "Kucing", "en": "Cat"}), None) == [["Kucing", "Cat"]]
    assert read("t.csv", "id,en\nKucing itu,The cat\n", None) == [["Kucing itu", "The cat"]]
    assert read("t.jsonl", '{"id": "Kucing itu", "en": "It"}', None) == [["Kucing itu", "It"]]
    assert capsys.readouterr().err == ""
    assert read("t.csv", "id,en\nKucing,Cat\n", None) == [["Cat"]]
    assert "id is not taken for a language" in capsys.readouterr().err


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_may_be_longer_than_a_line(read, indent):
    records = [{"de": f"[{n}], " + "ü" * 100, "en": "b"} for n in range(6000)]
    assert read("t.json", json.dumps(records, indent=indent)) == [[*r.values()] for r in records]


def test_columns_of_language_codes_are_not_a_header(read, capsys):
    rows = "de,en,Ein Hund,A dog\nde,en,Grün,Green\n"
    for languages in (["de", "en"], ["de"], None):
        with pytest.raises(InputError, match="no header"):
            read("t.csv", "from,to,term,meaning\n" + rows, languages)
    assert read("t.csv", rows, columns=["-", "-", "de", "en"]) == CLEAN
    assert capsys.readouterr().err == ""


def test_tsv_cells_may_hold_breaks_or_tabs_but_swallow_no_rows(read):
    table = io.StringIO()
    rows = [["Ein\n\nHund", "A\ndog"], ["Grün", 'Green\n"x"'], ["a\tb", "c"]]
    csv.writer(table, "excel-tab").writerows([["de", "en"], *rows])
    assert read("t.tsv", table.getvalue()) == [CLEAN[0], ["Grün", 'Green "x"'], ["a b", "c"]]
    assert read("t.tsv", 'de\ten\na\t"b\nc\td"\ne\t"f"') == [["a", '"b'], ["c", 'd"'], ["e", '"f"']]


BODY = "Ein Hund\tA dog\nGrün\tGreen\n"


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("t.tsv", f"\nde\ten\n{BODY}\n\t\n", None, None),
        ("t.tsv", BODY, ["de", "en"], None),
        ("t.tsv", f"de\ten\n{BODY}", ["de", "en"], None),
        ("t.tsv", f"de\ten\n{BODY}", ["en", "de"], "header gives the order"),
        ("t.tsv", f"My words\nde\ten\n{BODY}", None, "line 2 is taken as the header"),
        ("t.tsv", f"de\ten\n\t\nde\ten\n{BODY}", None, "left out 2 of its rows"),
        ("t.txt", f"de\ten\n{BODY}", None, "read as TSV"),
        ("t.txt", f"de;en\n{BODY}".replace("\t", ";"), None, "read as CSV"),
        ("t.txt", "Ein Hund\nGrün\n", None, None),
    ],
)
def test_each_choice_gets_one_line(read, capsys, name, content, columns, message):
    assert read(name, content, ["de"], columns=columns) == [["Ein Hund"], ["Grün"]]
    notes = capsys.readouterr().err.splitlines()
    assert [message in line for line in notes] == [True] * bool(message)


@pytest.mark.parametrize(
    "content", ["Deutsch,Englisch\nEin Hund.,A dog.\n", "German,English\nHund,dog\n"]
)
def test_columns_warns_of_a_row_that_looks_like_a_header(read, capsys, content):
    assert len(read("t.csv", content, columns=["de", "en"])) == 2
    assert "line 1 looks like a header" in capsys.readouterr().err


def zipped(*names, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name in names:
            archive.writestr(name, f"de\ten\n{BODY}".replace("\t", ","))
    return content.getvalue()


def test_a_zip_of_one_file_is_read_by_that_files_name(read):
    assert read("t.zip", zipped("a/", "a/b.csv", "__MACOSX/a/._b.csv")) == CLEAN
    for name, content, message in [
        ("t.zip", zipped("a.csv", "b.csv"), "zip archive of 2 files"),
        ("t.xlsx", zipped("[Content_Types].xml", "xl/workbook.xml"), "Excel"),
        ("t.zip", zipped("a.csv", method=zipfile.ZIP_BZIP2), "Unpack it"),
        ("t.zip", zipped("a.csv")[:40], "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            read(name, content)


def test_rows_are_dicts_keyed_as_asked(tmp_path):
    (path := tmp_path / "t.tsv").write_text(f"DE\ten-GB\n{BODY}", encoding="utf-8")
    assert next(read_corpus(path, ["en", "de"])) == {"en": "A dog", "de": "Ein Hund"}
    assert next(read_corpus(path)) == {"DE": "Ein Hund", "en-GB": "A dog"}
    assert list(read_corpus(path, "de")) == [{"de": "Ein Hund"}, {"de": "Grün"}]
    for missing in (tmp_path / "none.tsv", {"de": tmp_path / "none"}):
        with pytest.raises(InputError, match="none"):
            read_corpus(missing, ["de"])


def test_an_absent_optional_language_keeps_its_place(read):
    rows = read("t.tsv", f"de\ten\n{BODY}", ["fr", "de", "en"], optional=["fr", "de"])
    assert rows == [["", *row] for row in CLEAN]


def test_the_header_is_the_line_with_the_most_languages(read):
    assert read("t.tsv", f"Source:\tde\nde\ten\n{BODY}") == CLEAN


def test_a_word_among_words_and_phrases_is_no_header(read, capsys):
    assert len(read("t.tsv", f"Katze\tcat\n{BODY}", columns=["de", "en"])) == 3
    assert capsys.readouterr().err == ""
