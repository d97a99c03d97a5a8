"""results.md."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tinymsnmt.study.estimate import duration


def markdown(results: Mapping[str, Any]) -> str:
    seeds, similarity = results["seeds"], results["similarity"]
    header = ["Sources", "Method", "BLEU", "chrF", "Gain", "Over", "p", "Parameters", "Training"]
    parts = [
        f"# Translation to {results['target']}",
        _table([*header, "Sources alike", "Like the target"], map(_row, results["systems"])),
        f"{results['test_rows']:,} test rows; seed{'s' * (len(seeds) > 1)} "
        f"{', '.join(map(str, seeds))}. The gain is in BLEU, over the best of a system's own "
        "sources alone, and p is from a paired bootstrap."
        + " Scores are means ± the standard deviation, and p is the seeds' largest."
        * (len(seeds) > 1),
        f"- BLEU: `{results['signature']}`\n- chrF: `{results['chrf_signature']}`",
        "## Lexical similarity on the dev set",
        _table(
            ["", *similarity],
            (
                [a, *(_number(own.get(b), ".3f") for b in similarity)]
                for a, own in similarity.items()
            ),
        ),
    ]
    keys = "source_similarity", "target_similarity"
    if rows := [
        [method, str(own["pairs"]), *(_number(own[key], "+.2f") for key in keys)]
        for method, own in results["correlations"].items()
        if own["pairs"] > 2
    ]:
        parts.append("Pearson's correlation of a pair's gain with its similarity:")
        parts.append(_table(["Method", "Pairs", "Sources alike", "Like the target"], rows))
    return "\n\n".join(parts) + "\n"


def _row(system: Mapping[str, Any]) -> list[str]:
    spread = system["bleu_spread"]
    return [
        "+".join(system["sources"]),
        system["method"],
        f"{system['bleu']:.1f}" + ("" if spread is None else f" ± {spread:.1f}"),
        f"{system['chrf']:.1f}",
        _number(system["gain"], "+.1f"),
        system["baseline"] or "",
        _number(system["p_value"], ".3f"),
        f"{system['parameters'] / 1e6:.2f} M",
        duration(system["training_seconds"]),
        _number(system["source_similarity"], ".3f"),
        _number(system["target_similarity"], ".3f"),
    ]


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
