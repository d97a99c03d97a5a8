"""The second paper's experiment: each language alone against the pool of all three.

    python -m scripts.pooling DATA RUNS

DATA has train, dev and test in es, pt, fr and en. The training rows are dealt into disjoint parts
of unequal size, so that no English sentence is in two of them.
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import tinymsnmt

ROWS = {"fr": 2_800, "es": 12_000, "pt": 12_000}  # the last gets what is left, if that is less
DEV_ROWS = 200
SETTINGS = {"arch": "transformer", "method": "pooled", "batch_size": 32, "validate_every": 1000}
SETTINGS |= {"dropout": 0.1, "warmup_steps": 200, "threads": 1, "resume": True}


def read(prefix: Path) -> list[dict[str, str]]:
    return list(tinymsnmt.read_corpus(prefix, [*ROWS, "en"]))


def run(data: Path, runs: Path, languages: list[str]) -> dict[str, float]:
    """Trains on these languages' parts. Returns the test BLEU of each, and of all at once."""
    rows = list({row["en"]: row for row in read(data / "train")}.values())
    random.Random(1).shuffle(rows)
    deck = iter(rows)
    parts = {
        name: [{name: r[name], "en": r["en"]} for r in islice(deck, n)] for name, n in ROWS.items()
    }
    folder = tinymsnmt.train(
        [parts[name] for name in languages],
        read(data / "dev")[:DEV_ROWS],
        out=runs / "+".join(languages),
        source=languages,
        target="en",
        epochs=9 if languages == ["fr"] else 3,  # so few rows need more passes to be a fair rival
        **SETTINGS,
    )
    test, scores = read(data / "test"), {}
    for source in [[name] for name in languages] + [languages] * (len(languages) > 1):
        translations = tinymsnmt.Translator.load(folder, source=source, threads=1).translate(test)
        scores["+".join(source)] = tinymsnmt.score([row["en"] for row in test], translations)[
            0
        ].bleu
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    flags = parser.parse_args()
    with ProcessPoolExecutor(2) as cores:  # the pool takes one core, and the three others share one
        groups = [list(ROWS), *([name] for name in ROWS)]
        jobs = [cores.submit(run, flags.data, flags.runs, group) for group in groups]
        pooled, *singles = (job.result() for job in jobs)
    alone = {name: f"{score:.1f}" for scores in singles for name, score in scores.items()}
    print("| Source | Alone | Pooled |\n|---|---|---|")
    for name, score in pooled.items():
        print(f"| {name} | {alone.get(name, '')} | {score:.1f} |")


if __name__ == "__main__":
    main()
