"""The docs' links lead somewhere, their commands parse, and their programs run."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import tinymsnmt
from tinymsnmt.cli.parser import parse
from tinymsnmt.settings import FIELDS, make_settings

ROOT = Path(__file__).parent.parent
NOTEBOOK, MINIMAL = ROOT / "docs/tour.ipynb", ROOT / "scripts/minimal.py"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), NOTEBOOK]
CHAPTERS = sorted(ROOT.glob("docs/guide/[1-9]*.md"))
ANSWERS = ROOT / "docs/guide/answers"  # the lab imports them
PYTHON_PAGES = [ROOT / "docs/python.md", ROOT / "docs/own-layers.md"]

PUBLIC = {
    f"{module.__name__}.{name}"
    for module in (tinymsnmt, tinymsnmt.nn, tinymsnmt.models)
    for name in module.__all__
} | {"tinymsnmt.models.rnn.Sizes", "tinymsnmt.models.transformer.Sizes"}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def markdown(page):
    text = page.read_text("utf-8")
    if page.suffix != ".ipynb":
        return text
    forms = {"markdown": "{}\n", "code": "```python\n{}\n```\n"}
    cells = json.loads(text)["cells"]
    return "".join(forms[cell["cell_type"]].format("".join(cell["source"])) for cell in cells)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", markdown(page), re.S)


def prose(page):
    return re.sub(r"```.*?```", "", markdown(page), flags=re.S)


def program(page):
    return page.read_text("utf-8") if page.suffix == ".py" else "\n".join(blocks(page, "python"))


def run(page, tmp_path):
    """Returns what its program printed, and the files that it left, temporary ones too."""
    (script := tmp_path / "program.py").write_text(program(page), "utf-8")
    (folder := tmp_path / "work").mkdir()
    paths = os.pathsep.join(map(str, [ROOT, ANSWERS]))
    env = os.environ | {"PYTHONPATH": paths, "TMPDIR": str(folder), "PYTHONUTF8": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", script]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout, list(folder.iterdir())


def private_names(code):
    """What it takes from the package that is not public, and any attribute with an underscore."""
    used = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            if re.match("_[^_]", node.attr):
                used.add(node.attr)
            elif ast.unparse(node.value) in ("tinymsnmt", "tinymsnmt.nn", "tinymsnmt.models"):
                used.add(ast.unparse(node))
    return {name for name in used - PUBLIC if name.startswith(("tinymsnmt.", "_"))}


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_every_command_in_the_docs_parses():
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"(?:^|\| |^(?:srun|mpirun) .*?)tinymsnmt ([^#|<>\n]*)", text, re.M)
    for command in (command for command in commands if "[" not in command):  # not a synopsis
        parse(shlex.split(command))
    assert len(commands) > 20


def test_every_setting_is_explained():
    text = "".join(map(markdown, PAGES)).replace("-", "_")
    assert [name for name in FIELDS if not re.search(rf"[`_]{name}\b", text)] == []


def test_the_un_setting_is_valid():
    (toml,) = blocks(ROOT / "docs/commands.md", "toml")
    assert make_settings(tomllib.loads(toml) | {"source": "fr", "target": "en"}).steps == 400_000


def test_every_public_name_is_in_the_reference():
    text = markdown(ROOT / "docs/python.md")
    assert [name for name in PUBLIC if not re.search(rf"\b{name.split('.')[-1]}\b", text)] == []


@each(CHAPTERS)
def test_each_chapter_is_a_program_that_leaves_nothing_behind(page, tmp_path):
    assert "assert " in program(page)  # it checks its own claims
    _, files = run(page, tmp_path)
    assert files == []


@each(PYTHON_PAGES)
def test_the_python_pages_run(page, tmp_path):
    printed, _ = run(page, tmp_path)
    assert re.search(r"^\S+ .* ok$", printed, re.M)  # a line of a gradient report


def test_the_minimal_translator_learns_the_toy_corpus(tmp_path):
    printed, files = run(MINIMAL, tmp_path)
    assert float(re.search(r"^BLEU (\S+)", printed, re.M)[1]) > 90
    assert files == []


@each([*CHAPTERS, *PYTHON_PAGES, NOTEBOOK, MINIMAL, *sorted(ROOT.glob("docs/guide/*/*.py"))])
def test_the_examples_use_only_public_names(page):
    assert private_names(program(page)) == set()


@pytest.mark.parametrize(
    "code",
    [
        "from tinymsnmt.nn.adam import adam_step",
        "import tinymsnmt.system",
        "tinymsnmt.nn.parameters.bind",
        "model._encode()",
    ],
)
def test_a_private_name_would_be_seen(code):
    assert private_names(code)


def test_the_notebook_is_stored_with_the_outputs_of_one_clean_run():
    cells = json.loads(NOTEBOOK.read_text("utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell["outputs"]]
    assert "error" not in {output["output_type"] for output in outputs}
    shown = [output.get("data") or {"text/plain": output["text"]} for output in outputs]
    assert {"image/png", "text/html"} <= set().union(*shown)
    text = "".join("".join(data["text/plain"]) for data in shown)
    assert re.findall(r"(?<!\w)(?:/\w+/|[A-Z]:\\)\S*", text) == []  # no path of anyone's machine
