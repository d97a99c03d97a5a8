"""Small corpora, models and runs for the tests."""

import json
import subprocess
import sys

import numpy as np

import tinymsnmt
from tinymsnmt.models import SIZES
from tinymsnmt.models.decodable import EOS
from tinymsnmt.nn.parameters import bind, flatten
from tinymsnmt.storage.system import Blueprint
from tinymsnmt.text.grammar import generate

ROWS = generate(440)
TRAIN, DEV, TEST = ROWS[:400], ROWS[400:420], ROWS[420:]
COMMAND = [sys.executable, "-m", "tinymsnmt"]


def quick_train(out, train=TRAIN[:100], dev=DEV[:4], **options):
    defaults = {"source": ["de", "fr"], "target": "en", "preset": "tiny", "threads": 1}
    defaults |= {"device": "cpu"} | ({} if "epochs" in options else {"steps": 4})
    return tinymsnmt.train(train, dev, out=out, **defaults | options)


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


def random_model(encoders=1, vocab_size=9, seed=0, maxout_size=4, arch="lstm"):
    """A float64 model with no zero weights, and its flat gradient."""
    sizes = SIZES[arch](4, 5, 3, maxout_size) if arch == "lstm" else SIZES[arch](6, 5, 2, 2)
    model = Blueprint([vocab_size] * encoders, vocab_size, sizes).build()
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
