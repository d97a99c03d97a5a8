"""Our speed beside eager PyTorch's, taking turns on the same batches.

    python -m scripts.benchmark train data/train --source de fr [--arch ...] [--preset ...]
    python -m scripts.benchmark search data/test_2016_flickr runs/de

Each contender lives in a process of its own, so that its memory can be told apart (on Linux).
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from tinymsnmt.storage.system import Blueprint

from scripts.memory import peak_mib
from tinymsnmt import Translator
from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.backend.device import array_library
from tinymsnmt.models import transformer
from tinymsnmt.models.decodable import Sources
from tinymsnmt.settings import Settings, make_settings
from tinymsnmt.system import load_system
from tinymsnmt.text.corpus import read_corpus
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.data import Text, learn_vocabularies
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.parallel.team import Team, plan

Batch = tuple[Sources, list[list[int]]]
Work = Callable[[Any], Any]
BATCH_SIZE, BEAM, RATE = 64, 5, 1e-3


def our_training(blueprint: Blueprint, settings: Settings, threads: int, device: str) -> Work:
    xp = array_library(device)
    team = Team(blueprint, settings, xp, *plan(threads if xp is np else 1, BATCH_SIZE))

    def work(batches: list[tuple[int, Batch]]) -> None:
        for step, batch in batches:
            team.update(step, RATE, team.backpropagate(*batch, step)[1])
        float(team.values[0])  # waits for a GPU

    return work


def torch_training(blueprint: Blueprint, settings: Settings, threads: int, device: str) -> Work:
    import torch

    from scripts import torch_model, torch_transformer

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    kind = torch_model.Model if settings.arch == "lstm" else torch_transformer.Model
    model = kind(blueprint.build(np.random.default_rng(settings.seed)), settings.dropout)
    model.to(device)
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # TF32, as ours
    adam = torch.optim.Adam(model.parameters(), RATE, fused=True)

    def work(batches: list[tuple[int, Batch]]) -> None:
        for _, (sources, targets) in batches:
            adam.zero_grad()
            (model.loss(sources, targets, settings.label_smoothing) / tokens(targets)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
            adam.step()
        next(model.parameters()).sum().item()  # waits for a GPU

    return work


def our_search(folder: Path, threads: int, batch_size: int = BATCH_SIZE) -> Work:
    translator = Translator.load(folder, threads=threads, device="cpu")
    return lambda rows: translator.translate(rows, beam=BEAM, batch_size=batch_size)


def torch_search(folder: Path, threads: int) -> Work:
    import torch

    from scripts.torch_model import Model

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    vocabularies, network = load_system(folder, np)
    model = Model(network).eval()

    def work(rows: list[dict[str, str]]) -> list[str]:
        pieces = [[vocabularies.of[name].encode(text) for name, text in r.items()] for r in rows]
        longest = [max(map(len, row)) for row in pieces]
        order, texts = sorted(range(len(rows)), key=longest.__getitem__), [""] * len(rows)
        for start in range(0, len(rows), BATCH_SIZE):
            batch = order[start : start + BATCH_SIZE]
            sources = vocabularies.encoder_inputs([pieces[i] for i in batch])
            found = model.beam_search(sources, [2 * longest[i] + 10 for i in batch], BEAM)
            for i, ids in zip(batch, found, strict=True):
                texts[i] = vocabularies.target.decode(ids)
        return texts

    return work


class Contender(ProcessPoolExecutor):
    """A process that has made `make(*arguments)`, and times calls of it."""

    _work: Work

    def __init__(self, make: Callable[..., Work], *arguments: Any) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), self._make, (make, *arguments))

    @staticmethod
    def _make(make: Callable[..., Work], *arguments: Any) -> None:
        Contender._work = make(*arguments)

    @staticmethod
    def timed(job: Any) -> tuple[float, Any]:
        start = time.perf_counter()
        result = Contender._work(job)
        return time.perf_counter() - start, result


def race(
    makers: dict[str, Callable[..., Work]],
    arguments: list[Any],
    jobs: list[tuple[Any, int]],
    unit: str,
) -> tuple[float, list[float], list[Any]]:
    """Each job has a size. The first warms up. Returns the ratio, our times and last results."""
    with ExitStack() as stack:
        contenders = [stack.enter_context(Contender(make, *arguments)) for make in makers.values()]
        rounds = [[c.submit(c.timed, job).result() for c in contenders] for job, _ in jobs][1:]
        peaks = [contender.submit(peak_mib).result() for contender in contenders]
    for k, name in enumerate(makers):
        speed = median(size / turn[k][0] for (_, size), turn in zip(jobs[1:], rounds, strict=True))
        print(f"{name:10}{speed:9,.0f} {unit} a second, peak {peaks[k]:,.0f} MiB")
    ratios = [theirs[0] / ours[0] for ours, theirs in rounds]
    print(f"ratio     {median(ratios):9.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return median(ratios), [ours[0] for ours, _ in rounds], [result for _, result in rounds[-1]]


def tokens(sentences: Any) -> int:
    return sum(map(len, sentences))


def product_flops(blueprint: Blueprint, batch: Batch) -> int:
    """In the products with weight matrices: 2 a weight and token forward, and 4 backward."""
    sources, targets = batch
    if isinstance(blueprint.sizes, transformer.Sizes):
        E, F, layers, _ = blueprint.sizes
        block = layers * (6 * E * E + 2 * E * F)  # half of the cross-attention is on each side
        return 6 * (
            block * tokens(sources[0]) + (block + E * blueprint.vocab_size) * tokens(targets)
        )
    E, H, A, R = blueprint.sizes
    features = E + 2 * H * len(sources) + H
    source_weights = 2 * (E + H) * 4 * H + 2 * H * A
    target_weights = features * (4 * H + 2 * R) + len(sources) * H * A + R * blueprint.vocab_size
    return 6 * (source_weights * sum(map(tokens, sources)) + target_weights * tokens(targets))


def best_flop_rate(threads: int) -> float:
    x, seconds = np.ones((2048, 2048), np.float32), []
    with threadpool_limits(threads, "blas"):
        for _ in range(10):
            start = time.perf_counter()
            x @ x
            seconds.append(time.perf_counter() - start)
    return 2 * len(x) ** 3 / min(seconds)


def benchmark_training(flags: argparse.Namespace) -> float:
    options = {
        name: getattr(flags, name) for name in ("source", "target", "method", "preset", "arch")
    }
    settings, languages = (
        make_settings(options | {"accumulate": 1, "clip_norm": 1}),
        [*flags.source, flags.target],
    )
    text = Text("the corpus", read_corpus(flags.corpus, languages).rows, languages)
    vocabularies = learn_vocabularies(text, settings, {}, None)
    examples, blueprint = Examples(text, vocabularies), vocabularies.blueprint()
    batches, steps = (
        Batches(examples.lengths, BATCH_SIZE, None, 1),
        2 if (flags.preset, flags.device) == ("paper", "cpu") else 15,
    )
    jobs = []
    for first in range(1, (flags.rounds + 1) * steps + 1, steps):
        job = [(step, examples.batch(batches.rows(step))) for step in range(first, first + steps)]
        jobs.append((job, sum(tokens(targets) for _, (_, targets) in job)))

    makers = {"tinymsnmt": our_training, "PyTorch": torch_training}
    arguments = [blueprint, settings, flags.threads, flags.device]
    ratio, seconds, _ = race(makers, arguments, jobs, "target tokens")
    if flags.device == "cuda":
        return ratio
    flops = [sum(product_flops(blueprint, batch) for _, batch in job) for job, _ in jobs[1:]]
    ours, best = median(np.divide(flops, seconds)), best_flop_rate(flags.threads)
    print(
        f"products  {ours / 1e9:9.0f} GFLOP/s, {ours / best:.0%} of the machine's {best / 1e9:.0f}"
    )
    return ratio


def benchmark_search(flags: argparse.Namespace) -> None:
    languages = Translator.load(flags.model, device="cpu").source
    rows = [dict(zip(languages, r, strict=True)) for r in read_corpus(flags.corpus, languages).rows]
    jobs = [(rows[:200], 200)] + [(rows, len(rows))] * flags.rounds
    makers = {"tinymsnmt": our_search, "PyTorch": torch_search}
    _, _, (ours, theirs) = race(makers, [flags.model, flags.threads], jobs, "sentences")
    unbatched = our_search(flags.model, flags.threads, batch_size=1)(rows)
    for name, texts in (("our unbatched search", unbatched), ("PyTorch", theirs)):
        print(f"{sum(map(str.__eq__, ours, texts))} of {len(rows)} are the same as by {name}")

    command, seconds = [sys.executable, "-m", "tinymsnmt", "translate", flags.model], []
    for _ in range(flags.rounds):
        start = time.perf_counter()
        with subprocess.Popen([*command, "--input", flags.corpus], stdout=subprocess.PIPE) as run:
            assert run.stdout and run.stdout.readline()
            seconds.append(time.perf_counter() - start)
            run.kill()
    print(f"launch to the first line: {median(seconds):.2f} s")


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    train, search = jobs.add_parser("train"), jobs.add_parser("search")
    for job, function in ((train, benchmark_training), (search, benchmark_search)):
        job.set_defaults(function=function)
        job.add_argument("corpus")
        job.add_argument("--threads", type=int, default=usable_cores())
        job.add_argument("--rounds", type=int, default=7)
    train.add_argument("--source", nargs="+", default=["de"])
    train.add_argument("--target", default="en")
    train.add_argument("--method", default="concat")
    train.add_argument("--arch", default="lstm")
    train.add_argument("--preset", default="small")
    train.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    search.add_argument("model", type=Path)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    flags = parse()
    flags.function(flags)
