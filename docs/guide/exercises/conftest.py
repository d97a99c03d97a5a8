"""Hands each check the file that it is named after: test_gru gets gru.py."""

import importlib.util
from pathlib import Path

import pytest


def pytest_addoption(parser):
    help = "the folder of the files to check (default: the exercises' own)"
    parser.addoption("--work", type=Path, default=Path(__file__).parent, help=help)


@pytest.fixture
def work(request):
    name = request.node.name.removeprefix("test_")
    path = request.config.getoption("work") / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
