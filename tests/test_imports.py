"""Imports run one way: between the package's files, and between its parts."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tinymsnmt"
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(module):
    """Also those inside functions, which would hide a circle from Python."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in SOURCES else node.module


def find_circle(depth, more=()):
    edges = [(a, b) for a in SOURCES for b in imports(a) if b in SOURCES]
    graph = defaultdict(set)
    for edge in [*edges, *more]:
        importer, imported = (".".join(name.split(".")[:depth]) for name in edge)
        graph[importer] |= {imported} - {importer}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.mark.parametrize("depth", [2, None], ids=["parts", "files"])
def test_there_is_no_import_circle(depth):
    assert find_circle(depth) is None
    assert find_circle(depth, [("tinymsnmt.nn.adam", "tinymsnmt.training.loop")])
