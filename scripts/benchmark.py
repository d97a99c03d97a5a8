"""Our speed beside eager PyTorch's, taking turns on the same batches.

    python -m scripts.benchmark train data/train --source de fr [--arch ...] [--preset ...]
    python -m scripts.benchmark search data/test_2016_flickr runs/de

PyTorch runs the same model, unless --against names another decoder, or another model's folder. A
Transformer's search is set beside CTranslate2's, for which it must have --copy-tags 0.
Each contender lives in a process of its own, so that its memory can be told apart (on Linux).
"""

import argparse
import multiprocessing
import multiprocessing.util
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from scripts.memory import peak_mib
from tinymsnmt import Translator, read_corpus
from tinymsnmt.backend.cpu import usable_cores
from tinymsnmt.decoding.parts import PartReader, idle_tags
from tinymsnmt.models.decodable import Sources
from tinymsnmt.settings import make_settings
from tinymsnmt.system import System
from tinymsnmt.text.segments import join
from tinymsnmt.training.batching import Batches
from tinymsnmt.training.data import Text
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.loop import take_step
from tinymsnmt.training.parallel.team import Team
from tinymsnmt.training.vocabularies import learn_system

Batch = tuple[Sources, list[list[int]]]
Work = Callable[[Any], Any]
BATCH_SIZE, BEAM, RATE = 64, 5, 1e-3


def our_training(system: System, threads: int, device: str) -> Work:
    team = Team(system, device, threads if device == "cpu" else 1, BATCH_SIZE)
    multiprocessing.util.Finalize(None, team.close, exitpriority=0)

    def work(batches: list[tuple[int, Batch]]) -> None:
        for step, batch in batches:
            team.run(take_step, *batch, step, RATE)
        float(team.values[0])  # waits for a GPU

    return work


def torch_training(system: System, threads: int, device: str) -> Work:
    import torch

    from scripts import torch_model, torch_transformer

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    settings = system.settings
    kind = torch_model.Model if settings.arch == "lstm" else torch_transformer.Model
    ours = system.build_network(np.random.default_rng(settings.seed))
    model = kind(ours, settings.dropout).to(device)
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # TF32, as ours
    adam = torch.optim.AdamW(
        model.parameters(), RATE, weight_decay=settings.weight_decay, fused=True
    )

    def work(batches: list[tuple[int, Batch]]) -> None:
        for _, (sources, targets) in batches:
            adam.zero_grad()
            (model.loss(sources, targets, settings.label_smoothing) / tokens(targets)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
            adam.step()
        next(model.parameters()).sum().item()  # waits for a GPU

    return work


def our_search(folder: Path, threads: int, beam: int = BEAM, batch_size: int = BATCH_SIZE) -> Work:
    translator = Translator.load(folder, threads=threads, device="cpu")
    return lambda rows: translator.translate(rows, beam=beam, batch_size=batch_size)


def ctranslate_search(folder: Path, threads: int, beam: int = BEAM) -> Work:
    from scripts import ctranslate

    return ctranslate.load(folder, threads, beam, BATCH_SIZE)


def torch_search(folder: Path, threads: int) -> Work:
    import torch

    from scripts.torch_model import Model

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    system = System.load(folder, np)
    model = Model(system.network).eval()

    reader, target = PartReader([system], system.settings.source), system.target

    def work(rows: list[dict[str, str]]) -> list[str]:
        read = [reader.parts(list(row.values())) for row in rows]  # sentences and tags, as ours
        parts, texts = sorted(chain(*read), key=lambda part: part.longest), {}
        for start in range(0, len(parts), BATCH_SIZE):
            batch = parts[start : start + BATCH_SIZE]
            sources = system.encoder_inputs([part.pieces[0] for part in batch])
            limits = [system.habits.output_limit(part.longest) for part in batch]
            found = model.beam_search(sources, limits, BEAM, idle_tags(batch, target))
            for part, ids in zip(batch, found, strict=True):
                texts[id(part)] = target.decode(ids, part.units)
        return [join(texts[id(part)] for part in own) for own in read]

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
    makers: dict[str, tuple[Any, ...]], jobs: list[tuple[Any, int]], unit: str
) -> tuple[float, list[float], list[Any]]:
    """Each job has a size. The first warms up. Returns the ratio, our times and last results."""
    with ExitStack() as stack:
        contenders = [stack.enter_context(Contender(*make)) for make in makers.values()]
        rounds = [[c.submit(c.timed, job).result() for c in contenders] for job, _ in jobs][1:]
        peaks = [contender.submit(peak_mib).result() for contender in contenders]
    for k, name in enumerate(makers):
        speed = median(size / turn[k][0] for (_, size), turn in zip(jobs[1:], rounds, strict=True))
        print(f"{name:12}{speed:9,.0f} {unit} a second, peak {peaks[k]:,.0f} MiB")
    ratios = [theirs[0] / ours[0] for ours, theirs in rounds]
    print(f"ratio       {median(ratios):9.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return median(ratios), [ours[0] for ours, _ in rounds], [result for _, result in rounds[-1]]


def tokens(sentences: Any) -> int:
    return sum(map(len, sentences))


def product_flops(system: System, batch: Batch) -> int:
    """In the products with weight matrices: 2 a weight and token forward, and 4 backward."""
    (sources, targets), flops = batch, 0
    for name, parameter in system.network.parameters().items():
        if parameter.value.ndim == 2 and not name.endswith(".table") and "bridge" not in name:
            on_source = re.search(r"^encoders|\.key\.|crosses.*\.pair\.", name)
            flops += parameter.value.size * (
                sum(map(tokens, sources)) / len(sources) if on_source else tokens(targets)
            )
    if "readout.output.W" not in system.network.parameters():  # it is the target's table
        flops += len(system.target) * system.settings.embedding_size * tokens(targets)
    return 6 * flops


def best_flop_rate(threads: int) -> float:
    x, seconds = np.ones((2048, 2048), np.float32), []
    with threadpool_limits(threads, "blas"):
        for _ in range(10):
            start = time.perf_counter()
            x @ x
            seconds.append(time.perf_counter() - start)
    return 2 * len(x) ** 3 / min(seconds)


def benchmark_training(flags: argparse.Namespace) -> float:
    options = vars(flags) | {"accumulate": 1, "clip_norm": 1, "batch_size": BATCH_SIZE}
    settings, languages = make_settings(options), [*flags.source, flags.target]
    rival = make_settings(options | {"decoder": flags.against}) if flags.against else settings
    rows = (list(row.values()) for row in read_corpus(flags.corpus, languages))
    system = learn_system(text := Text("the corpus", rows, languages), settings)
    examples = Examples(text, system)
    batches = Batches(examples.lengths, settings)
    steps = 2 if (flags.preset, flags.device) == ("paper", "cpu") else 15
    jobs = []
    for first in range(1, (flags.rounds + 1) * steps + 1, steps):
        job = [(step, examples.batch(batches.rows(step))) for step in range(first, first + steps)]
        jobs.append((job, sum(tokens(targets) for _, (_, targets) in job)))

    hardware = flags.threads, flags.device
    makers = {"tinymsnmt": (our_training, system, *hardware)}
    makers["PyTorch"] = torch_training, replace(system, settings=rival), *hardware
    ratio, seconds, _ = race(makers, jobs, "target tokens")
    if flags.device == "cuda":
        return ratio
    system.network = system.build_network()
    flops = [sum(product_flops(system, batch) for _, batch in job) for job, _ in jobs[1:]]
    ours, best = median(np.divide(flops, seconds)), best_flop_rate(flags.threads)
    print(f"products    {ours / 1e9:9.0f} GFLOP/s, {ours / best:.0%} of at best {best / 1e9:.0f}")
    return ratio


def benchmark_search(flags: argparse.Namespace) -> None:
    settings, common = System.open(flags.model).settings, (flags.model, flags.threads)
    rows = list(read_corpus(flags.corpus, settings.source))
    jobs = [(rows[:200], 200)] + [(rows, len(rows))] * flags.rounds

    def compare(ours: list[str], theirs: list[str], who: str) -> None:
        print(f"{sum(map(str.__eq__, ours, theirs))} of {len(theirs)} are the same as by {who}")

    name, rival = "PyTorch", (torch_search, flags.against or flags.model, flags.threads)
    if settings.arch == "transformer":  # its beam has other rules, so greedy search is the proof
        name, rival = "CTranslate2", (ctranslate_search, *common)
        greedy = (search(*common, 1)(rows) for search in (our_search, ctranslate_search))
        compare(*greedy, "CTranslate2, greedily")
    _, _, (ours, theirs) = race(
        {"tinymsnmt": (our_search, *common), name: rival}, jobs, "sentences"
    )
    compare(ours, theirs, name)
    compare(ours, our_search(*common, batch_size=1)(rows[:200]), "our unbatched search")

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
    train.add_argument("--decoder")
    train.add_argument("--against", metavar="DECODER")
    search.add_argument("--against", metavar="MODEL", type=Path)
    train.add_argument("--preset", default="small")
    train.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    search.add_argument("model", type=Path)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    flags = parse()
    flags.function(flags)
