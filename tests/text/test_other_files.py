"""What is not a corpus gets a message with the cause, and what only looks odd is read."""

import gzip
import tarfile

import pytest

from tests.helpers import TEST
from tinymsnmt import read_corpus
from tinymsnmt.text.corpus import open_corpus

XLIFF = "<xliff version='2.0'>\n<unit><segment><source>Ja</source></segment></unit>\n</xliff>\n"
DECLARATION = '<?xml version="1.0"?>'
PO = 'msgid "Yes"\nmsgstr "Ja"\n'


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        pack = gzip.compress if name.endswith(".gz") else bytes
        (tmp_path / name).write_bytes(pack(text.encode()))
        return name

    return write


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("app.xliff", DECLARATION + XLIFF, "XLIFF"),
        ("app.XLF.gz", XLIFF, "XLIFF"),
        ("app.sdlxliff", XLIFF, "XLIFF"),
        ("app.xml", DECLARATION + XLIFF, "XLIFF"),
        ("app.txt", XLIFF, "XLIFF"),
        ("app.tmx", XLIFF, "XLIFF"),
        ("app.xml", f"{DECLARATION}\n<resources><string>Ja</string></resources>", "is XML"),
        ("app.po", PO, "PO format"),
        ("app.pot", PO, "PO format"),
    ],
)
def test_a_format_that_is_not_read_is_named(cli, write, name, content, cause):
    write(name, content)
    for command in [
        f"corpus concat {name}",
        f"corpus concat {name} --source de",
        f"corpus concat {name} --source de en",
        f"corpus concat de={name}",
        f"score --ref {name} {name} --target de",
    ]:
        result = cli(*command.split())
        assert (result.status, result.lines) == (2, []), command
        assert cause in result.err and "Export" in result.err, command


def test_po_may_still_name_a_language(write):
    write("t.po", "Sim\n"), write("t.en", "Yes\n")
    assert list(read_corpus("t")) == [{"en": "Yes", "po": "Sim"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.tsv", "", "is empty"),
        ("t.csv", "\n \n", "is empty"),
        ("t.jsonl", "", "is empty"),
        ("t.tsv", "Deutsch\tEnglisch\nJa, bitte\tYes, please\n", "['Deutsch', 'Englisch']"),
        ("t.csv", "Deutsch;Englisch\nGuten Tag;Hello\n", "['Deutsch', 'Englisch']"),
        ("t.json", '{"de": {"0": "Ja"}, "en": {"0": "Yes"}}', "by rows"),
        ("t.json", '{"de": ["Ja"], "en": ["Yes"]}', "by rows"),
    ],
)
def test_a_refusal_names_its_cause(cli, write, name, content, cause):
    result = cli("corpus", "concat", write(name, content), "--source", "de", "en")
    assert (result.status, cause in result.err) == (2, True)


def test_a_folder_is_no_prefix_unless_files_beside_it_make_it_one(cli, write, tmp_path):
    (tmp_path / "dev").mkdir()
    assert "dev is a folder" in cli("corpus", "concat", "dev", "--source", "de").err
    write("dev.de", "Ja\n")
    assert cli("corpus", "concat", "dev", "--source", "de").lines == ["Ja"]


def test_a_csv_file_may_be_named_tsv(write):
    assert list(read_corpus(write("a.tsv", 'de;en\n"Ja; gut";Yes\n'))) == [
        {"de": "Ja; gut", "en": "Yes"}
    ]
    assert list(read_corpus(write("b.tsv", 'de\n"Ja", gut\n'), "de")) == [{"de": '"Ja", gut'}]


def test_tar_is_a_language_unless_the_file_is_an_archive(write, capsys):
    write("a.es", "Gracias\n"), write("a.tar", "Matétera ba\n"), write("b.es", "Gracias\n")
    with tarfile.open("b.tar.gz", "w:gz") as archive:
        archive.add("b.es")
    assert list(read_corpus("a")) == [{"es": "Gracias", "tar": "Matétera ba"}]
    assert list(read_corpus("b")) == [{"es": "Gracias"}]
    assert capsys.readouterr().err == ""


def test_a_file_that_could_be_a_language_is_not_skipped_in_silence(write, capsys):
    write("a.ru", "Да\n"), write("a.bak", "Эйе\n")
    assert list(read_corpus("a")) == [{"ru": "Да"}]
    assert "a.bak is not taken for a language" in capsys.readouterr().err
    assert list(read_corpus("a", ["bak"])) == [{"bak": "Эйе"}]


@pytest.mark.parametrize("gap", ["", "\t", " \t ", "de\ten"])
def test_an_empty_row_of_a_table_keeps_its_place_where_output_lines_up(cli, write, gap):
    lines = ["the dog runs up the hill", "", "the cat sleeps in the sun"]
    table = write("t.tsv", f"de\ten\nHund\t{lines[0]}\n{gap}\nKatze\t{lines[2]}\n\t\n\n")
    assert [en for (en,) in open_corpus(table, ["en"], keep_empty=True).rows] == lines
    assert [row["de"] for row in read_corpus(table)] == ["Hund", "Katze"]
    scored = cli("score", "--ref", table, "--target", "en", write("out", "\n".join(lines)))
    assert scored.lines[1].startswith("100.00")


def test_translate_writes_a_line_for_an_empty_row(cli, write, models):
    table = write("t.csv", f'de,note\n"{TEST[0]["de"]}",\n,\n"{TEST[1]["de"]}",\n')
    text = write("t.de", f"{TEST[0]['de']}\n\n{TEST[1]['de']}\n")
    lines = cli("translate", models.de, "--input", table).lines
    assert lines == cli("translate", models.de, "--input", text).lines
    assert list(map(bool, lines)) == [True, False, True]
