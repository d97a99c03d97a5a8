"""Small corpora, models and runs for the tests."""

import json
import signal
import subprocess
import sys
import time

import numpy as np

import tinymsnmt
from tinymsnmt.models import EOS, RNN, Transformer, rnn, transformer
from tinymsnmt.nn.parameters import bind, flatten
from tinymsnmt.text.toy_corpus import generate
from tinymsnmt.training.job import make_job
from tinymsnmt.training.parallel.team import Team

ROWS = generate(440)
TRAIN, DEV, TEST = ROWS[:400], ROWS[400:420], ROWS[420:]
ARCHS = ["luong", "bahdanau", "transformer"]
COMMAND = [sys.executable, "-m", "tinymsnmt"]
# Linux forks. Under macOS's name it spawns, so both ways to start a process are tested there.
PLATFORMS = ["linux", "darwin"] if sys.platform == "linux" else [sys.platform]
STILL = {"steps": 1, "learning_rate": 1e-12}  # a child stays as it was handed down


def quick_train(out, train=TRAIN[:100], dev=DEV[:4], **options):
    defaults = {"source": ["de", "fr"], "target": "en", "preset": "tiny", "threads": 1}
    defaults |= {"device": "cpu"} | ({} if "epochs" in options else {"steps": 4})
    return tinymsnmt.train(train, dev, out=out, **defaults | options)


def interrupt_at(monkeypatch, last_step):
    """Presses Ctrl-C during this step. Returns a list of the steps that are taken."""
    steps, take = [], Team.run

    def take_and_interrupt(self, work, sources, targets, step, rate):
        steps.append(step)
        if step == last_step:
            signal.raise_signal(signal.SIGINT)
        return take(self, work, sources, targets, step, rate)

    monkeypatch.setattr(Team, "run", take_and_interrupt)
    return steps


def job_of(out, train=TRAIN[:100], dev=DEV[:4], **options):
    defaults = {"source": ["de", "fr"], "target": "en", "preset": "tiny", "device": "cpu"}
    return make_job(defaults | {"train": train, "dev": dev, "out": out} | options)


def write_corpus(prefix, rows):
    for language in rows[0]:
        text = "".join(row[language] + "\n" for row in rows)
        prefix.with_name(f"{prefix.name}.{language}").write_text(text, encoding="utf-8")
    return prefix


def read_log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run(*arguments, **options):
    """The real program, in a process of its own."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=120, check=False, **options)


def start(*arguments):
    """The real program. On Windows it has a console of its own, since Ctrl-C goes to all in one."""
    command, flags = [*COMMAND, *map(str, arguments)], getattr(subprocess, "CREATE_NO_WINDOW", 0)
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, creationflags=flags)


_PRESS_CTRL_C = """
import ctypes, sys, time
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.SetConsoleCtrlHandler(None, True)
for _ in range(int(sys.argv[2])):
    assert kernel.GenerateConsoleCtrlEvent(0, 0)
    time.sleep(0.01)
"""


def stop(process, name, times=1):
    """Sends a signal to what `start` gave, and returns the rest of its notes once all has ended."""
    try:
        if name == "SIGKILL":
            process.kill()
        elif name == "SIGINT" and sys.platform == "win32":
            command = [sys.executable, "-c", _PRESS_CTRL_C, str(process.pid), str(times)]
            subprocess.run(command, check=True)
        else:
            for _ in range(times):
                process.send_signal(getattr(signal, name))
                time.sleep(0.01)
        return process.communicate(timeout=60)[1]  # its children hold the pipe too
    finally:
        process.kill()


def new_model(arch, encoders=1, vocab_size=9, maxout_size=4, knows_empty=False, kind=RNN):
    sizes, rng = rnn.Sizes(4, 5, 3, maxout_size, 3, arch), np.random.default_rng(0)
    if arch == "transformer":
        kind, sizes = Transformer, transformer.Sizes(6, 5, 2, 2)
    return kind([vocab_size] * encoders, vocab_size, sizes, rng, knows_empty)


def random_model(encoders=1, vocab_size=9, seed=0, arch="luong", **options):
    """A float64 model with no zero weights, and its flat gradient."""
    model = new_model(arch, encoders, vocab_size, **options)
    values = np.random.default_rng(seed).normal(0, 0.6, len(flatten(model)))
    grads = np.zeros_like(values)
    bind(model, values, grads)
    return model, grads


def random_batch(encoders=1, rows=6, vocab_size=9, seed=0):
    """Ragged sources and targets."""
    rng = np.random.default_rng(seed)
    sides = [
        [[*rng.integers(3, vocab_size, rng.integers(1, 7)).tolist(), EOS] for _ in range(rows)]
        for _ in range(encoders + 1)
    ]
    return sides[:-1], sides[-1]


def bleu(translations, rows):
    return tinymsnmt.score([row["en"] for row in rows], translations)[0].bleu
