"""The checks that are too slow for the test suite. They need Linux, and DATA is Multi30k.

python -m scripts.stress DATA scale    # time and memory, up to a million rows
python -m scripts.stress DATA memory   # of an epoch of `small`, from German
python -m scripts.stress DATA kills    # a run that is killed 20 times, against one left alone
python -m scripts.stress overwrites    # 30 kills and interrupts of --overwrite, on the toy corpus
"""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from scripts.memory import present_mib
from tinymsnmt import Translator, toy_corpus
from tinymsnmt.text.corpus import open_corpus
from tinymsnmt.training.claim import NEXT

LANGUAGES = ["de", "fr", "en"]
KILLS, STOPS = 20, 30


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
    for count in (100_000, 1_000_000):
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


def overwrites(_: Path, work: Path) -> None:
    """Each stop falls at a random moment after the command has claimed the folder."""
    rows, rng, seen = toy_corpus(104), random.Random(1), Counter[str]()
    for name, part in (("val", rows[:4]), ("old", rows[4:54]), ("new", rows[54:])):
        for language in LANGUAGES:
            text = "".join(row[language] + "\n" for row in part)
            (work / f"{name}.{language}").write_text(text, encoding="utf-8")
    flags = "--preset tiny --threads 1 --batch-size 4 --steps 12 --validate-every 4 --save-every 1"

    def scores(folder: Path) -> list[float]:
        return Translator.load(folder, threads=1).rescore(rows[:4])

    def begin_overwrite(out: Path) -> subprocess.Popen[bytes]:
        shutil.copytree(work / "before", out)
        process = start_training(work / "new", work, out, f"{flags} --overwrite")
        while process.poll() is None and not any(out.glob(f"{NEXT}/*.txt")):
            time.sleep(0.002)
        return process

    watch(start_training(work / "old", work, work / "before", f"{flags} --method multi-encoder"))
    process, begun = begin_overwrite(work / "alone"), time.time()
    process.wait()
    seconds = (work / "alone").stat().st_mtime - begun  # until its last file was moved
    models = {"old": scores(work / "before"), "new": scores(work / "alone")}
    for trial in range(STOPS):
        process = begin_overwrite(out := work / str(trial))
        time.sleep(rng.uniform(0, 1.05 * seconds))
        process.send_signal(number := (signal.SIGKILL, signal.SIGINT)[trial % 2])
        process.wait()
        expected = "old" if (out / NEXT).exists() else "new"
        if scores(out) != models[expected]:
            raise SystemExit(f"after stop {trial}, the folder is not the {expected} model")
        has_saved = (out / NEXT / "checkpoint.safetensors").exists()
        seen[f"{number.name}: the {expected} model" + ", and a new checkpoint" * has_saved] += 1
        watch(start_training(work / "new", work, out, f"{flags} --resume"))
        if len({(run / "model.safetensors").read_bytes() for run in (out, work / "alone")}) > 1:
            raise SystemExit(f"after stop {trial} and --resume, the models differ")
    print(*(f"{count:3} left by {what}" for what, count in sorted(seen.items())), sep="\n")
    print(f"after each of {STOPS} stops, --resume gave the same model.safetensors, byte for byte")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default="data")
    checks = {check.__name__: check for check in (scale, memory, kills, overwrites)}
    parser.add_argument("check", choices=checks)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        checks[flags.check](flags.data, Path(work))


if __name__ == "__main__":
    main()
