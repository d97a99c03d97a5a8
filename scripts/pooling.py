"""The second paper's experiment: each language alone against the pool of all three.

    python -m scripts.pooling DATA RUNS

DATA has train, dev and test in es, pt, fr and en. The training rows are dealt into disjoint parts
of unequal size, so that no English sentence is in two of them. Every model trains until its dev
score stops rising, so the pool cannot win by having more steps.
"""

import argparse
import json
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import tinymsnmt

ROWS = {"fr": 1_000, "es": 4_000, "pt": 4_000}
DEV_ROWS = 400
SETTINGS: dict[str, Any] = {"method": "pooled", "batch_size": 32, "threads": 1, "resume": True}
SETTINGS |= {"embedding_size": 64, "encoder_size": 64, "attention_size": 32, "vocab_size": 2000}
SETTINGS |= {"jumps": 0, "copy_tags": 0}  # the paper has neither
# Patience ends each run, so the rate's schedule must not depend on the run's length.
SETTINGS |= {"epochs": 1000, "validate_every": 500, "patience": 3}
SETTINGS |= {"decay": "inverse-sqrt", "learning_rate": 0.008, "warmup_steps": 200}
# Greedy BLEU is so noisy that it would end a run that is still learning.
SETTINGS |= {"metric": "accuracy", "average_last": 3}


def read(prefix: Path) -> list[dict[str, str]]:
    return list(tinymsnmt.read_corpus(prefix, [*ROWS, "en"]))


def train(data: Path, runs: Path, languages: list[str]) -> Path:
    """Trains on these languages' parts."""
    rows = list({row["en"]: row for row in read(data / "train")}.values())
    random.Random(1).shuffle(rows)
    deck = iter(rows)
    parts = {
        name: [{name: r[name], "en": r["en"]} for r in islice(deck, n)] for name, n in ROWS.items()
    }
    return tinymsnmt.train(
        [parts[name] for name in languages],
        read(data / "dev")[:DEV_ROWS],
        out=runs / "+".join(languages),
        source=languages,
        target="en",
        **SETTINGS,
    )


def steps(model: Path) -> int:
    return json.loads((model / "log.jsonl").read_text().splitlines()[-1])["step"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    flags = parser.parse_args()
    with ProcessPoolExecutor(2) as cores:  # the pool takes one core, and the three others share one
        groups = [list(ROWS), *([name] for name in ROWS)]
        jobs = [cores.submit(train, flags.data, flags.runs, group) for group in groups]
        pool, *singles = (job.result() for job in jobs)
    test = read(flags.data / "test")
    references = [row["en"] for row in test]

    def translate(model: Path, *source: str) -> list[str]:
        return tinymsnmt.Translator.load(model, source=source).translate(test)

    print(f"| Source | Steps alone | Alone | Pooled, {steps(pool):,} steps | Gain | p |")
    print("|---" * 6 + "|")
    for name, single in zip(ROWS, singles, strict=True):
        alone, pooled = tinymsnmt.score(references, translate(single, name), translate(pool, name))
        print(
            f"| {name} | {steps(single):,} | {alone.bleu:.1f} | {pooled.bleu:.1f} "
            f"| {pooled.bleu - alone.bleu:+.1f} | {pooled.p_value:.3f} |"
        )
    (together,) = tinymsnmt.score(references, translate(pool, *ROWS))
    print(f"| all three at once | | | {together.bleu:.1f} | | |")


if __name__ == "__main__":
    main()
