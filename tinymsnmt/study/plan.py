"""Which systems a study compares, and which models it must train for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.multisource import METHODS
from tinymsnmt.text.corpus import PathLike
from tinymsnmt.text.languages import check_names, find_language
from tinymsnmt.training.options import gather_options
from tinymsnmt.training.settings import Settings, flag, make_settings

SINGLE, ENSEMBLE = "single", "ensemble"


class Variant(NamedTuple):
    """A row of the table."""

    sources: tuple[str, ...]
    method: str

    @property
    def name(self) -> str:
        return "+".join(self.sources) + f".{self.method}" * (self.method != SINGLE)

    def members(self) -> "list[Variant]":
        """The trained models that it translates with."""
        if self.method == ENSEMBLE:
            return [Variant((language,), SINGLE) for language in self.sources]
        return [self]


class Run(NamedTuple):
    variant: Variant
    seed: int

    @property
    def name(self) -> str:
        return f"{self.variant.name}.seed{self.seed}"


@dataclass
class Plan:
    sources: list[str]
    target: str
    seeds: list[int]
    variants: list[Variant]  # the single sources first
    runs: dict[Run, Settings]  # all that must be trained


def study_options(given: Mapping[str, Any], config: PathLike | None) -> dict[str, Any]:
    """train's options and four more. Its `--seed` and `--method` count as lists of one."""
    given = dict(given)
    for one, several in (("seed", "seeds"), ("method", "methods")):
        if one in given and several in given:
            raise InputError(f"give either --{one} or --{several}, not both")
        if one in given:
            given[several] = [given.pop(one)]
    options = gather_options(given, config, ["test", "combinations", "methods", "seeds"])
    if "test" not in options:
        raise InputError("--test is missing. Give it, or put test in the --config file")
    return options


def make_plan(options: Mapping[str, Any]) -> Plan:
    settings = make_settings({**options, "source_dropout": None})
    if len(settings.source) < 2:
        raise InputError("compare needs at least two languages in --source. For one, use train")
    seeds = _several(options, "seed", [settings.seed])
    for seed in seeds:
        check_number("--seeds", seed, 0, whole=True)
    methods = _several(options, "method", ["concat", "multi-encoder", ENSEMBLE])
    for method in methods:
        if method not in (*METHODS, ENSEMBLE):
            raise InputError(f"--methods takes {', '.join([*METHODS, ENSEMBLE])}, not {method!r}")

    groups = [*combinations(settings.source, 2), tuple(settings.source)]
    if "combinations" in options:
        groups = [_sources(name, settings.source) for name in _several(options, "combination", [])]
    variants = [Variant((language,), SINGLE) for language in settings.source]
    variants += [Variant(g, m) for g in dict.fromkeys(groups) if len(g) > 1 for m in methods]
    runs = [Run(each, seed) for seed in seeds for each in variants if each.method != ENSEMBLE]
    with_settings = {run: _settings(run, options) for run in runs}
    return Plan(settings.source, settings.target, seeds, variants, with_settings)


def _several(options: Mapping[str, Any], name: str, default: list[Any]) -> list[Any]:
    """The values of `seeds`, or else of a --config file's `seed`, and so on. Each counts once."""
    values = options.get(f"{name}s", options.get(name, default))
    values = values if isinstance(values, list | tuple) else [values]
    if not values or not all(isinstance(value, str | int) for value in values):
        raise InputError(f"{flag(name)}s must be a list of one or more, not {values!r}")
    return list(dict.fromkeys(values))


def _sources(combination: object, known: list[str]) -> tuple[str, ...]:
    names = check_names("--combinations", str(combination).split("+"))
    return tuple(find_language(name, known, "--source") for name in names)


def _settings(run: Run, options: Mapping[str, Any]) -> Settings:
    """The baselines do not depend on the methods, nor on source dropout."""
    sources, method = run.variant
    own: dict[str, Any] = {"source": list(sources), "seed": run.seed}
    own["method"] = "concat" if method == SINGLE else method
    if method in (SINGLE, "pooled"):
        own["source_dropout"] = None
    return make_settings({**options, **own})
