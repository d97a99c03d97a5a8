"""Checks and times the GPU path, and prints one table. Needs Multi30k, and PyTorch with CUDA.

python -m scripts.gpu_check data
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import tinymsnmt
from scripts import benchmark
from tinymsnmt.backend.device import array_library
from tinymsnmt.backend.twins import cuda_twins
from tinymsnmt.cli.gradcheck import cases
from tinymsnmt.messages import one_line
from tinymsnmt.text.corpus import open_corpus
from tinymsnmt.training.validation import bleu

Result = tuple[bool, str]  # whether it passed, and what was measured


class Checks:
    def __init__(self, data: Path, work: Path, device: str) -> None:
        self.data, self.work, self.device, self.xp = data, work, device, array_library(device)

    def train(self, name: str, corpus: str = "val", **options: Any) -> Path:
        options = {"source": ["de", "fr"], "target": "en", "device": self.device} | options
        return tinymsnmt.train(
            self.data / corpus, self.data / "val", out=self.work / name, **options
        )

    def kernels(self) -> Result:
        compiled = self.xp is not np and cuda_twins(self.xp) is not None
        return compiled, "compiled" if compiled else "not in use"

    def gradients(self) -> Result:
        # The whole models would take millions of launches. `against_numpy` covers them.
        layers = [case for name, case in cases(self.xp).items() if "source" not in name]
        reports = [tinymsnmt.check_gradients(*case) for case in layers]
        worst = np.max([error for report in reports for error in report.errors.values()])
        return all(report.ok for report in reports), f"worst relative error {worst:.1e}"

    def against_numpy(self) -> Result:
        options = {"method": "multi-encoder", "steps": 20, "dropout": 0, "log_every": 1}
        losses = []
        for name, device in (("numpy", "cpu"), ("device", self.device)):
            log = self.train(name, device=device, **options) / "log.jsonl"
            losses.append([json.loads(line)["loss"] for line in log.read_text().splitlines()])
        difference = np.abs(np.subtract(*losses)).max()
        return bool(difference < 0.01), f"20 losses differ by at most {difference:.1e}"

    def exact_resume(self) -> Result:
        options = {"decay_fraction": 0, "validate_every": 10}  # so the schedules are the same
        whole = self.train("whole", steps=20, **options)
        self.train("parts", steps=10, **options)
        parts = self.train("parts", steps=20, resume=True, **options)
        same = len({(folder / "model.safetensors").read_bytes() for folder in (whole, parts)}) == 1
        return same, "the same bytes" if same else "the models differ"

    def multi30k(self) -> Result:
        translator = tinymsnmt.Translator.load(
            self.train("de", "train", source=["de"], epochs=2), device=self.device
        )
        german, english = zip(*open_corpus(self.data / "val", ["de", "en"]).rows, strict=True)
        score = bleu(translator.translate(german), english, "en")
        return score > 30, f"de to en, 2 epochs: dev BLEU {score:.1f}"

    def speed(self) -> Result:
        arguments = [
            "train",
            str(self.data / "train"),
            "--preset",
            "paper",
            "--device",
            self.device,
        ]
        ratio = benchmark.benchmark_training(benchmark.parse([*arguments, "--rounds", "5"]))
        return ratio >= 1, f"paper trains {ratio:.2f} times as fast as in PyTorch"


def attempt(check: Callable[[], Result]) -> tuple[bool, str]:
    """A row of the table. One failure does not hide the others."""
    start = time.perf_counter()
    try:
        with redirect_stdout(sys.stderr):
            passed, measured = check()
    except Exception as error:
        passed, measured = False, one_line(error)
    verdict, seconds = "ok" if passed else "FAILED", time.perf_counter() - start
    return passed, f"{check.__name__.replace('_', ' '):15}{verdict:8}{seconds:5.0f} s  {measured}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cuda", help="cpu tries out this script itself")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        try:
            checks = Checks(flags.data, Path(work), flags.device)
        except tinymsnmt.InputError as error:
            parser.error(str(error))
        names = ["kernels", "gradients", "against_numpy", "exact_resume", "multi30k", "speed"]
        results = [attempt(getattr(checks, name)) for name in names]
    print("\n".join(row for _, row in results))
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
