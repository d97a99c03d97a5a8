"""The docs cannot drift far from the code."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tinymsnmt.cli.parser import build_parser
from tinymsnmt.settings import NAMES, make_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CHAPTERS = sorted(ROOT.glob("docs/guide/[1-9]-*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda page: page.name)
def test_each_chapter_is_a_program_that_leaves_nothing_behind(chapter, tmp_path):
    (tmp_path / "chapter.py").write_text("\n".join(blocks(chapter, "python")), "utf-8")
    command = [sys.executable, "-I", "-W", "error::RuntimeWarning", "chapter.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    assert [path.name for path in tmp_path.iterdir()] == ["chapter.py"]


def test_the_code_that_the_guide_quotes_is_in_the_package():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("tinymsnmt/**/*.py"))
    tables = re.findall(r"In the code \|\n((?:\|.*\n)+)", "".join(map(prose, CHAPTERS)))
    cells = [row.split("|")[-2] for table in tables for row in table.splitlines()]
    quotes = [quote for cell in cells for quote in re.findall(r"`([^`]+)`", cell)]
    assert (len(CHAPTERS), len(quotes) > 60) == (9, True)
    assert [quote for quote in quotes if quote not in source] == []


def test_every_command_in_the_docs_parses():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"(?:^|\| )tinymsnmt ([^#|>\n]*)", text, re.M)
    for command in (each for each in commands if "[" not in each):  # not a synopsis
        build_parser().parse_args(command.split())
    assert len(commands) > 20


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/python.md", "python")), {})
    assert re.search(r"^w .* ok$", capsys.readouterr().out, re.M)


def test_every_setting_is_explained_and_the_un_setting_is_valid():
    text = "".join(page.read_text("utf-8") for page in PAGES).replace("-", "_")
    assert [name for name in NAMES if not re.search(rf"[`_]{name}\b", text)] == []
    (toml,) = blocks("docs/commands.md", "toml")
    assert make_settings(tomllib.loads(toml) | {"source": "fr", "target": "en"}).steps == 400_000
