"""The docs cannot drift far from the code."""

import re
import tomllib
from pathlib import Path

import pytest

from tinymsnmt.training.settings import NAMES, make_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        text = (page.parent / (path or page.name)).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/python.md", "python")), {})
    assert re.search(r"^w .* ok$", capsys.readouterr().out, re.M)


def test_every_setting_is_explained_and_the_un_setting_is_valid():
    text = "".join(page.read_text("utf-8") for page in PAGES).replace("-", "_")
    assert [name for name in NAMES if not re.search(rf"[`_]{name}\b", text)] == []
    (toml,) = blocks("docs/commands.md", "toml")
    assert make_settings(tomllib.loads(toml) | {"source": "fr", "target": "en"}).steps == 400_000
