"""How `score` reads its files."""

import json
import os
import sys

import pytest

from tests.helpers import run

LINES = ["the cat sleeps on a warm stone", "two boys carry a ladder home"]
TABLES = {
    "r.jsonl": "".join(json.dumps({"de": "x y", "en": line}) + "\n" for line in LINES),
    "r.csv": "de,en\n" + "".join(f"x y,{line}\n" for line in LINES),
    "r.tsv": "de\ten\n" + "".join(f"x y\t{line}\n" for line in LINES),
}


@pytest.fixture
def score(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(name, reference, *flags, output=LINES):
        (tmp_path / name).write_text(reference, encoding="utf-8")
        (tmp_path / "out.txt").write_text("\n".join(output), encoding="utf-8")
        result = cli("score", "out.txt", "--ref", name, "--json", *flags)
        result.record = json.loads("".join(result.lines))[0] if result.lines else None
        return result

    return call


@pytest.mark.parametrize("name", TABLES)
def test_a_table_needs_its_language(score, name):
    refused = score(name, TABLES[name])
    assert (refused.status, "is a table" in refused.err) == (2, True)
    result = score(name, TABLES[name], "--target", "en")
    assert (round(result.record["bleu"]), result.err) == (100, "")


def test_tables_with_no_header(score):
    rows = TABLES["r.tsv"].partition("\n")[2]
    assert (
        round(score("r.tsv", rows, "--target", "en", "--columns", "-", "en").record["bleu"]) == 100
    )
    assert round(score("r.tsv", "\n".join(LINES)).record["bleu"]) == 100
    assert "If it is a table" in score("r.txt", rows).err


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("ཁྱི་དེ་རྒྱུག་གི་འདུག", "intl"),
        ("ውሻው፡ይሮጣል።", "intl"),
        ("Շունը վազում է։", "intl"),
        ("کتا دوڑ رہا ہے۔", "intl"),
        ("ꦲꦱꦸꦩ꧀ꦭꦪꦸꦲꦶꦁꦢꦭꦤ꧀ꦒꦼꦝꦺꦧꦔꦼꦠ꧀", "char"),
        ("«Собака бежит» — да.", "13a"),
        ("“Ein Hund” läuft…", "13a"),
    ],
)
def test_the_tokeniser_suits_any_script(score, text, tokenizer):
    assert f"tok:{tokenizer}|" in score("r.txt", text, output=[text]).record["signature"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8(tmp_path):
    prefix = tmp_path / os.fsdecode(b"M\xe4rz")
    for language in ("de", "en"):
        prefix.with_suffix(f".{language}").write_text("\n".join(LINES))
    de, en = f"{prefix}.de", f"{prefix}.en"
    for flags in ([], ["--json"]):
        assert b"xe4rz.de" in run("score", "--ref", en, de, *flags).stdout
    aligned = run("corpus", "align", prefix, f"fr={de}", f"en={en}", "--pivot", "en", "--out", de)
    assert b"kept 2 rows" in aligned.stderr
