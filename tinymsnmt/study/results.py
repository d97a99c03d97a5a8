"""The numbers of a study, as results.json has them."""

from dataclasses import asdict
from itertools import chain, combinations, islice
from pathlib import Path
from statistics import StatisticsError, correlation, mean, stdev
from typing import Any, NamedTuple

from tinymsnmt.settings import Settings
from tinymsnmt.study.plan import SINGLE, Plan, Run, Variant
from tinymsnmt.study.scores import Score
from tinymsnmt.study.significance import Counts, interval, p_value
from tinymsnmt.study.similarity import similarities
from tinymsnmt.system import WEIGHTS, System, load_arrays
from tinymsnmt.training.data import Data
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.job import Job
from tinymsnmt.training.loop import has_other_rate
from tinymsnmt.training.run_folder import read_progress

SIMILARITY_ROWS = 5000  # of the dev set


class Outcome(NamedTuple):
    """Of one system with one seed."""

    score: Score
    counts: dict[str, Counts]  # for "bleu" and "chrf"
    models: list[Path]
    weights: list[float] | None = None  # if they were fitted


def summarize(
    plan: Plan, jobs: dict[Run, Job], outcomes: dict[Variant, list[Outcome]], data: Data
) -> dict[str, Any]:
    """`outcomes` has one for each seed."""
    similarity = similarities(data.dev.languages, islice(data.dev, SIMILARITY_ROWS))
    costs, target = {job.out: _cost(job, data) for job in jobs.values()}, plan.settings.target

    def bleu(variant: Variant) -> float:
        return mean(outcome.score.bleu for outcome in outcomes[variant])

    systems = []
    for variant, own in outcomes.items():
        baseline = plan.baseline or max((Variant((x,), SINGLE) for x in variant.sources), key=bleu)
        theirs = outcomes[baseline] if baseline != variant else []
        runs = list[dict[str, Any]]()
        for k, (_, _, models, weights) in enumerate(own):
            runs.append({"seed": plan.seeds[k], **_scores(own[k : k + 1], theirs[k : k + 1])})
            for key in ("parameters", "training_seconds", "steps"):  # of all its members together
                runs[-1][key] = sum(costs[folder][key] for folder in models)
            runs[-1] |= {"models": list(map(str, models)), "weights": weights}
        first, *others = ([costs[folder]["rows"] for folder in each.models] for each in own)
        systems.append(
            {
                "name": variant.name,
                "sources": list(variant.sources),
                "method": variant.method,
                "network": variant.network and variant.network.__name__,
                "baseline": baseline.name if theirs else None,
                **_scores(own, theirs),
                "bleu_spread": stdev(run["bleu"] for run in runs) if len(runs) > 1 else None,
                "continued": any(costs[x]["continued"] for each in own for x in each.models),
                "training_rows": first + sorted(set(chain(*others)) - set(first)),
                "parameters": runs[0]["parameters"],
                "training_seconds": mean(run["training_seconds"] for run in runs),
                "source_similarity": _mean(
                    [similarity[a][b] for a, b in combinations(variant.sources, 2)]
                ),
                "target_similarity": _mean([similarity[target][a] for a in variant.sources]),
                "runs": runs,
                "settings": _shared(plan.runs[Run(variant.members()[0], plan.seeds[0])]),
            }
        )
    return {
        "target": target,
        "test_rows": len(own[0].counts["bleu"].rows),
        "seeds": plan.seeds,
        "signature": own[0].score.signature,
        "chrf_signature": own[0].score.chrf_signature,
        "systems": systems,
        "similarity": similarity,
        "correlations": _correlations(
            [x for x in systems if len(x["sources"]) == 2 and not x["network"] and x["baseline"]]
        ),
    }


def _scores(system: list[Outcome], baseline: list[Outcome]) -> dict[str, Any]:
    """Each metric's mean over these seeds, its interval, and its gain if there is a baseline."""
    found: dict[str, Any] = {}
    for metric, prefix in (("bleu", ""), ("chrf", "chrf_")):
        ours, theirs = ([each.counts[metric] for each in x] for x in (system, baseline))
        found[metric] = score = mean(seed.score() for seed in ours)
        found[f"{prefix}interval"] = list(interval(ours))
        found[f"{prefix}gain"] = score - mean(seed.score() for seed in theirs) if theirs else None
        found[f"{prefix}p_value"] = p_value(theirs, ours) if theirs else None
    return found


def _shared(settings: Settings) -> dict[str, Any]:
    """What a system's members and seeds have in common."""
    return {k: v for k, v in asdict(settings).items() if k not in ("source", "method", "seed")}


def _cost(job: Job, data: Data) -> dict[str, Any]:
    system = System.open(folder := job.out)
    progress, record = read_progress(folder, system.settings), system.record
    # A model may count as finished under a length that it never trained for.
    record["continued"] |= has_other_rate(system.settings, job.settings, progress)
    if record["rows"] is None:
        record["rows"] = len(Examples(data.only(system.settings).train, system))
        record["parameters"] = sum(x.size for x in load_arrays(folder / WEIGHTS)[0].values())
    return record | {"training_seconds": progress.seconds, "steps": progress.step}


def _correlations(pairs: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Over pairs alone, as in the paper: the number of sources would drown the rest."""
    table: dict[str, dict[str, Any]] = {}
    for method in dict.fromkeys(pair["method"] for pair in pairs):
        own = [pair for pair in pairs if pair["method"] == method]
        table[method] = {"pairs": len(own)}
        for key in ("source_similarity", "target_similarity"):
            table[method][key] = _pearson([(pair[key], pair["gain"]) for pair in own])
    return table


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return mean(known) if known else None


def _pearson(points: list[tuple[Any, float]]) -> float | None:
    points = [point for point in points if point[0] is not None]
    try:
        return correlation(*zip(*points, strict=True)) if len(points) > 2 else None
    except StatisticsError:  # one side is constant
        return None
