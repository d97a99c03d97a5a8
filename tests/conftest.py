import sys
from types import SimpleNamespace

import pytest

from tests import strict_cupy
from tests.helpers import DEV, TRAIN, quick_train, write_corpus
from tinymsnmt.cli.main import main


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Folders of four tiny models that have learned most of the toy grammar. Do not change them."""
    root = tmp_path_factory.mktemp("models")
    options = {
        "de": {"source": ["de"]},
        "fr": {"source": ["fr"]},
        "concat": {},
        "multi": {"method": "multi-encoder"},
    }
    schedule = {"steps": 200, "batch_size": 16, "validate_every": 200}
    return SimpleNamespace(
        **{k: quick_train(root / k, TRAIN, DEV, **schedule, **own) for k, own in options.items()}
    )


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", strict_cupy.module())
    return sys.modules["cupy"]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, lines=out.split("\n")[:-1], err=err)

    return call


@pytest.fixture
def train_command(tmp_path):
    """The arguments that train a tiny de+fr model into tmp_path / "run"."""
    train, dev = write_corpus(tmp_path / "train", TRAIN), write_corpus(tmp_path / "dev", DEV[:4])
    flags = "--source de fr --target en --preset tiny --device cpu"
    return ["train", "--train", train, "--dev", dev, "--out", tmp_path / "run", *flags.split()]
