"""Real MPI ranks on this machine."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import DEV, TRAIN, read_log, write_corpus
from tinymsnmt.cli.main import main

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and find_spec("mpi4py")), reason="needs mpich and mpi4py"
)


def mpiexec(mode, *arguments, ranks=2):
    program = ["tests.training.rank", mode] if mode else ["tinymsnmt"]
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", *program, *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.run(
        command, cwd=root, capture_output=True, text=True, timeout=100, check=False
    )


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """30 steps, over epochs of 7 batches whose last has one row."""
    data = tmp_path_factory.mktemp("data")
    train, dev = write_corpus(data / "train", TRAIN[:97]), write_corpus(data / "dev", DEV[:2])
    flags = "--source de fr --target en --preset tiny --batch-size 16 --steps 30 --log-every 1"
    flags += " --save-every 4 --validate-every 20 --device cpu"
    return ["train", "--train", str(train), "--dev", str(dev), *flags.split()]


@pytest.fixture(scope="module")
def one_process(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    assert main([*command, "--out", str(out), "--dropout", "0", "--threads", "1"]) == 0
    return read_log(out)


@pytest.fixture(scope="module")
def undisturbed(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert mpiexec(None, *command, "--out", out).returncode == 0
    return (out / "model.safetensors").read_bytes()


@needs_mpi
@pytest.mark.parametrize("mode", [None, "nccl", "no-nccl", "slurm", "one-gpu"])
def test_two_ranks_follow_one_process(command, one_process, tmp_path, mode):
    device = "cuda" if mode else "cpu"
    result = mpiexec(mode, *command, "--out", tmp_path, "--dropout", 0, "--device", device)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("kept step") == 1
    assert result.stdout == (f"GPU {int('nccl' in mode)}\n" if mode else "")
    assert ("through the host" in result.stderr) == (mode in ("no-nccl", "one-gpu"))
    assert len(one_process) == 30
    for ours, expected in zip(read_log(tmp_path), one_process, strict=True):
        assert ours["loss"] == pytest.approx(expected["loss"], abs=1e-3)
        assert ours["target_tokens"] == expected["target_tokens"]


@needs_mpi
@pytest.mark.parametrize(
    ("mode", "saved"), [("raise0", 8), ("raise1", 8), ("kill1", 8), ("term0", 9)]
)
def test_one_failure_ends_all_ranks_and_the_run_resumes(
    command, undisturbed, tmp_path, mode, saved
):
    assert mpiexec(mode, *command, "--out", tmp_path).returncode != 0
    resumed = mpiexec(None, *command, "--out", tmp_path, "--resume")
    assert f"resuming from step {saved}" in resumed.stderr
    assert (tmp_path / "model.safetensors").read_bytes() == undisturbed


@needs_mpi
def test_a_mistake_is_reported_once(command, tmp_path):
    result = mpiexec(None, *command, "--out", tmp_path, "--source", "cs", ranks=3)
    assert (result.returncode, result.stderr.count("error:")) == (2, 1)


def test_a_launcher_without_mpi4py_is_an_error(command, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    result = cli(*command, "--out", tmp_path)
    assert result.status == 2
    assert ".[mpi]" in result.err
