"""A study as its user sees it: a sequence of systems, a table, and results.md."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from tinymsnmt.messages import InputError
from tinymsnmt.progress import duration
from tinymsnmt.study.significance import Counts, p_value

_HEADER = ["Sources", "Method", "BLEU", "95%", "Gain", "p", "chrF", "95%", "Gain", "p", "Over"]
_HEADER += ["Parameters", "Training", "Sources alike", "Like the target", "Rows"]


class Study(Sequence[dict[str, Any]]):
    """A dict for each line of the table, which it prints as. `results` is all of results.json."""

    def __init__(
        self, _results: dict[str, Any], _counts: dict[str, list[dict[str, Counts]]], _folder: Path
    ) -> None:
        self.results, self._counts, self._folder = _results, _counts, _folder

    def __len__(self) -> int:
        return len(self.results["systems"])

    def __getitem__(self, index: Any) -> Any:
        return self.results["systems"][index]

    def __repr__(self) -> str:
        return _table(_HEADER, map(_row, self))

    def _repr_html_(self) -> str:
        return _table(_HEADER, map(_row, self), "html")

    def p_value(self, system: str, other: str) -> float:
        """Of the difference in BLEU between any two systems, each given by its "name"."""
        if not {system, other} <= self._counts.keys():
            raise InputError(f"give two of {', '.join(self._counts)}")
        ours, theirs = ([seed["bleu"] for seed in self._counts[name]] for name in (system, other))
        return p_value(theirs, ours)

    def curves(self) -> Any:
        """The learning curves of its models, as a matplotlib figure."""
        from tinymsnmt.study.figures import learning_curves

        folders = [folder for system in self for run in system["runs"] for folder in run["models"]]
        return learning_curves(*dict.fromkeys(folders))


def markdown(results: Mapping[str, Any]) -> str:
    seeds, similarity = results["seeds"], results["similarity"]
    twins = results["test_twins"]
    sizes = {rows for system in results["systems"] for rows in system["training_rows"]}
    parts = [
        f"# Translation to {results['target']}",
        _table(_HEADER, map(_row, results["systems"])),
        f"{results['test_rows']:,} test rows; seed{'s' * (len(seeds) > 1)} "
        f"{', '.join(map(str, seeds))}. Each score has its 95% interval, its gain, and the "
        "two-sided p of that gain."
        + " Scores are means, ± the standard deviation. Intervals and p count the seeds' spread."
        * (len(seeds) > 1)
        + " The models did not all train on the same rows: see the last column." * (len(sizes) > 1)
        + f" Training left out {twins:,} rows that repeat test rows." * bool(twins)
        + " These are dev rows, which chose the models, so the scores are too high."
        * results["test_is_dev"]
        + " A continued model's learning rate followed another length, so a new run would differ."
        * any(system["continued"] for system in results["systems"]),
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
    method = [system["method"], system["network"], "continued" * system["continued"]]
    return [
        "+".join(system["sources"]),
        ", ".join(filter(None, method)),
        f"{system['bleu']:.1f}" + ("" if spread is None else f" ± {spread:.1f}"),
        *_certainty(system, ""),
        f"{system['chrf']:.1f}",
        *_certainty(system, "chrf_"),
        system["baseline"] or "",
        f"{system['parameters'] / 1e6:.2f} M",
        duration(system["training_seconds"]),
        _number(system["source_similarity"], ".3f"),
        _number(system["target_similarity"], ".3f"),
        " / ".join(f"{rows:,}" for rows in dict.fromkeys(system["training_rows"])),
    ]


def _certainty(system: Mapping[str, Any], prefix: str) -> list[str]:
    (low, high), gain, p = (system[prefix + key] for key in ("interval", "gain", "p_value"))
    return [f"{low:.1f}-{high:.1f}", _number(gain, "+z.1f"), _number(p, ".3f")]


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], style: str = "github") -> str:
    return str(tabulate(list(rows), header, style, disable_numparse=True))
