"""The numbers of a study, as results.json has them."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations, islice
from pathlib import Path
from statistics import StatisticsError, correlation, mean, stdev
from typing import Any, NamedTuple

from tinymsnmt.analysis.scores import Scorer
from tinymsnmt.analysis.similarity import similarities
from tinymsnmt.storage.folder import load_vocabularies
from tinymsnmt.study.plan import SINGLE, Plan, Run, Variant
from tinymsnmt.text.tokenizers import tokenizer_for
from tinymsnmt.training.data import Text
from tinymsnmt.training.run_folder import read_log
from tinymsnmt.training.settings import Settings

SIMILARITY_ROWS = 5000  # of the dev set


class Outcome(NamedTuple):
    translations: list[str]
    models: list[Path]


def summarize(
    plan: Plan, outcomes: dict[Run, Outcome], test: list[dict[str, str]], dev: Text
) -> dict[str, Any]:
    references = [row[plan.target] for row in test]
    scorer = Scorer([references], tokenizer_for(references, plan.target))
    scores = {run: scorer.score(outcome.translations) for run, outcome in outcomes.items()}
    similarity = similarities(dev.languages, islice(dev.rows, SIMILARITY_ROWS))

    def bleu(variant: Variant) -> float:
        return mean(scores[Run(variant, seed)].bleu for seed in plan.seeds)

    systems = []
    for variant in plan.variants:
        is_single = variant.method == SINGLE
        baseline = max((Variant((name,), SINGLE) for name in variant.sources), key=bleu)
        runs: list[dict[str, Any]] = []
        for seed in plan.seeds:
            run, rival = Run(variant, seed), outcomes[Run(baseline, seed)].translations
            p = None if is_single else scorer.p_value(rival, outcomes[run].translations)
            own = {"seed": seed, "bleu": scores[run].bleu, "chrf": scores[run].chrf, "p_value": p}
            runs.append(own | _cost(outcomes[run].models))
        pairs = combinations(variant.sources, 2)
        systems.append(
            {
                "sources": list(variant.sources),
                "method": variant.method,
                "bleu": bleu(variant),
                "bleu_spread": stdev(run["bleu"] for run in runs) if len(runs) > 1 else None,
                "chrf": mean(run["chrf"] for run in runs),
                "baseline": None if is_single else baseline.name,
                "gain": None if is_single else bleu(variant) - bleu(baseline),
                "p_value": None if is_single else max(run["p_value"] for run in runs),
                "parameters": runs[0]["parameters"],
                "training_seconds": mean(run["training_seconds"] for run in runs),
                "source_similarity": _mean([similarity[a][b] for a, b in pairs]),
                "target_similarity": _mean([similarity[plan.target][a] for a in variant.sources]),
                "runs": runs,
                "settings": _shared(plan.runs[Run(variant.members()[0], plan.seeds[0])]),
            }
        )
    first = next(iter(scores.values()))
    return {
        "target": plan.target,
        "test_rows": len(test),
        "seeds": plan.seeds,
        "signature": first.signature,
        "chrf_signature": first.chrf_signature,
        "systems": systems,
        "similarity": similarity,
        "correlations": _correlations([each for each in systems if len(each["sources"]) == 2]),
    }


def _shared(settings: Settings) -> dict[str, Any]:
    """What a system's members and seeds have in common."""
    return {k: v for k, v in asdict(settings).items() if k not in ("source", "method", "seed")}


def _cost(models: Sequence[Path]) -> dict[str, Any]:
    """An ensemble costs what its members do together."""
    networks = [load_vocabularies(folder).blueprint().build() for folder in models]
    ends = [read_log(folder)[-1] for folder in models]
    return {
        "parameters": sum(p.value.size for each in networks for p in each.parameters().values()),
        "training_seconds": sum(end["seconds"] for end in ends),
        "steps": sum(end["step"] for end in ends),
    }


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
