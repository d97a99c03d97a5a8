"""The checks that are too slow for the test suite. They need Multi30k, and Linux.

python -m scripts.stress data scale    # time and memory, up to 2 million rows
python -m scripts.stress data memory   # of an epoch of `small`, from German
python -m scripts.stress data kills    # a run that is killed 20 times, against one left alone
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scripts.memory import present_mib
from tinymsnmt.text.corpus import open_corpus

LANGUAGES = ["de", "fr", "en"]
KILLS = 20


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "tinymsnmt", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def start_training(train: Path, data: Path, out: Path, flags: str) -> subprocess.Popen[bytes]:
    corpora = ["--train", train, "--dev", data / "val", "--source", "de", "fr", "--target", "en"]
    return start("train", *corpora, "--out", out, *flags.split())


def watch(process: subprocess.Popen[bytes], log: Path | None = None) -> str:
    """The time until the log has a line, or else until the end, and the peak memory of all."""
    begin, logged, peak = time.perf_counter(), None, 0.0
    while process.poll() is None:
        peak = max(peak, present_mib(process.pid))
        if logged is None and log and log.exists() and log.stat().st_size:
            logged = time.perf_counter()
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"failed: {process.args}")
    return f"{(logged or time.perf_counter()) - begin:.0f} s, peak {peak:,.0f} MiB"


def write_rows(data: Path, prefix: Path, count: int) -> None:
    """Each row joins two random rows of Multi30k and a number: about a UN sentence's length."""
    rows = list(open_corpus(data / "train", LANGUAGES).rows)
    for column, language in enumerate(LANGUAGES):
        rng = random.Random(1)
        with open(f"{prefix}.{language}", "w", encoding="utf-8") as file:
            for number in range(count):
                print(rng.choice(rows)[column], number, rng.choice(rows)[column], file=file)


def scale(data: Path, work: Path) -> None:
    for count in (200_000, 2_000_000):
        write_rows(data, work / "big", count)
        out = work / str(count)
        process = start_training(work / "big", data, out, "--steps 20 --log-every 1")
        print(f"{count:,} rows, to the first step: {watch(process, out / 'log.jsonl')}", flush=True)
    start_training(data / "train", data, work / "tiny", "--preset tiny --steps 300").wait()
    for count in (5_000, 50_000):
        write_rows(data, work / "big", count)
        process = start("translate", work / "tiny", "--input", work / "big", "--beam", 1)
        print(f"translating {count:,} rows: {watch(process)}", flush=True)


def memory(data: Path, work: Path) -> None:
    print(watch(start_training(data / "train", data, work / "de", "--source de --epochs 1")))


def kills(data: Path, work: Path) -> None:
    flags = "--preset tiny --steps 300 --batch-size 16 --validate-every 100 --log-every 1"
    flags += " --save-every 2 --resume"  # so often that many kills fall within a save
    watch(start_training(data / "val", data, work / "whole", flags))
    rng, log = random.Random(1), work / "killed/log.jsonl"
    for step in [0, *sorted([99, *rng.sample(range(1, 280), KILLS - 2)])]:  # 100 validates
        process = start_training(data / "val", data, work / "killed", flags)
        begun = time.time()
        while step and not (
            log.exists() and log.stat().st_mtime > begun and log.read_text().count("\n") >= step
        ):
            if process.poll() is not None:
                raise SystemExit(f"the run ended by itself, with status {process.returncode}")
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2 if step else 1))
        process.kill()
        process.wait()
    watch(start_training(data / "val", data, work / "killed", flags))
    if len({(work / run / "model.safetensors").read_bytes() for run in ("whole", "killed")}) > 1:
        raise SystemExit("the models differ")
    print(f"after {KILLS} kills, model.safetensors is the same, byte for byte")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("check", choices=["scale", "memory", "kills"])
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        {"scale": scale, "memory": memory, "kills": kills}[flags.check](flags.data, Path(work))


if __name__ == "__main__":
    main()
