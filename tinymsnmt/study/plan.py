"""Which systems a study compares, and which models it must train for them."""

from dataclasses import dataclass
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.multisource import METHODS
from tinymsnmt.networks import STOCK, user_classes
from tinymsnmt.settings import SHAPE, Settings, flag, make_settings
from tinymsnmt.text.arguments import in_order
from tinymsnmt.text.corpus import CorpusLike, PathLike
from tinymsnmt.text.languages import check_names, find_language
from tinymsnmt.training.job import Job, Options, gather_options, make_job, with_arch_of

SINGLE, HIERARCHICAL, ENSEMBLE, FITTED = "single", "hierarchical", "ensemble", "fitted-ensemble"
MAX_SOURCES = 16  # which make 120 pairs


class Variant(NamedTuple):
    """A row of the table."""

    sources: tuple[str, ...]
    method: str
    network: type | None = None  # a user's

    @property
    def name(self) -> str:
        method = f".{self.method}" * (self.method != SINGLE)
        network = f".{self.network.__name__}" if self.network else ""
        return "+".join(self.sources) + method + network

    def members(self) -> "list[Variant]":
        """The trained models that it translates with."""
        if self.method in (ENSEMBLE, FITTED):
            return [Variant((language,), SINGLE) for language in self.sources]
        return [self]


class Run(NamedTuple):
    variant: Variant
    seed: int

    @property
    def name(self) -> str:
        return f"{self.variant.name}.seed{self.seed}"

    @property
    def network(self) -> type | None:
        """A stock class chooses only the architecture."""
        return None if self.variant.network in STOCK.values() else self.variant.network


@dataclass
class Plan:
    settings: Settings  # with all the sources
    seeds: list[int]
    variants: list[Variant]  # the single sources first
    runs: dict[Run, Settings]  # all that must be trained
    baseline: Variant | None  # for every system; None is the best of its own sources


def parse_study(
    given: Options, config: PathLike | None, cores: int | None
) -> tuple[Job, Plan, CorpusLike]:
    """What all the runs share, the plan, and the test set.

    The options are train's and five more. Its `--seed` and `--method` count as lists of one.
    """
    given = dict(given)
    for one, several in (("seed", "seeds"), ("method", "methods")):
        if one in given and several in given:
            raise InputError(f"give either --{one} or --{several}, not both")
        if one in given:
            given[several] = [given.pop(one)]
    more = ["test", "combinations", "methods", "seeds", "baseline"]
    options = gather_options(given, config, more)
    if "test" not in options:
        raise InputError("--test is missing. Give it, or put test in the --config file")
    if "init" in options:
        raise InputError("compare trains from scratch. Give --init to train")
    plan = make_plan(options)
    shared = {name: value for name, value in options.items() if name not in ("method", "network")}
    return make_job(shared | {"resume": False}, cores), plan, options["test"]


def make_plan(options: Options) -> Plan:
    settings = make_settings({**options, "method": None})
    networks, sources = user_classes(options.get("network")), settings.source
    if len(sources) < 2 and not networks:
        raise InputError("compare needs at least two languages in --source. For one, use train")
    if len(sources) > MAX_SOURCES:
        raise InputError(f"compare takes at most {MAX_SOURCES} languages in --source. Give fewer")
    if len({kind.__name__.lower() for kind in networks}) < len(networks):
        raise InputError("two of --network have the same name. Rename one")
    seeds = _several(options, "seed", [settings.seed])
    for seed in seeds:
        check_number("--seeds", seed, 0, whole=True)
    methods = _several(options, "method", ["concat", "multi-encoder", ENSEMBLE, FITTED])
    for method in methods:
        if method not in (known := [*METHODS, HIERARCHICAL, ENSEMBLE, FITTED]):
            raise InputError(f"--methods takes {', '.join(known)}, not {method!r}")
    methods += [HIERARCHICAL] * (settings.combiner == HIERARCHICAL)

    groups = [*combinations(sources, 2), tuple(sources)]
    if "combinations" in options:
        groups = [_sources(name, sources) for name in _several(options, "combination", [])]
    variants = [Variant((language,), SINGLE) for language in sources]
    for group in groups:
        for method in methods if len(group) > 1 else [SINGLE]:
            kinds = networks if method in (SINGLE, *METHODS) else []
            variants += [Variant(group, method, kind) for kind in (None, *kinds)]
    if networks and not any(variant.network for variant in variants):
        raise InputError(f"--network needs one of {', '.join(METHODS)} among the --methods")
    named = {variant.name: variant for variant in variants}
    if "baseline" in options and str(options["baseline"]) not in named:
        raise InputError(f"--baseline must be one of {', '.join(named)}")
    trained = [each for each in named.values() if each.members() == [each]]
    runs = {
        Run(each, seed): make_settings(_run_options(each, seed, options))
        for seed in seeds
        for each in trained
    }
    return Plan(settings, seeds, list(named.values()), runs, named.get(options.get("baseline", "")))


def _several(options: Options, name: str, default: list[Any]) -> list[Any]:
    """The values of `seeds`, or else of a --config file's `seed`, and so on. Each counts once."""
    values = options.get(f"{name}s", options.get(name, default))
    values = [values] if isinstance(values, str | Integral) else [*in_order(values, f"{name}s")]
    if not values or not all(isinstance(value, str | Integral) for value in values):
        raise InputError(f"{flag(name)}s must be a list of one or more, not {values!r}")
    return list(dict.fromkeys(x.item() if isinstance(x, np.generic) else x for x in values))


def _sources(combination: object, known: list[str]) -> tuple[str, ...]:
    names = check_names("--combinations", str(combination).split("+"))
    return tuple(find_language(name, known, "--source") for name in names)


def _run_options(variant: Variant, seed: int, options: Options) -> dict[str, Any]:
    """The baselines do not depend on the methods, nor on source dropout."""
    own: dict[str, Any] = {"source": list(variant.sources), "seed": seed}
    methods = {SINGLE: "concat", HIERARCHICAL: "multi-encoder"}
    own["method"] = methods.get(variant.method, variant.method)
    own["combiner"] = HIERARCHICAL if variant.method == HIERARCHICAL else "concat"
    if variant.method in (SINGLE, "pooled"):
        own["source_dropout"] = None
    own = with_arch_of(variant.network, {**options, **own})
    if own.get("arch", "lstm") != options.get("arch", "lstm"):  # the given shape is for the others
        own |= dict.fromkeys(SHAPE)
    return own
