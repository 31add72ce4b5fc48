"""From an experiment file and the command line to the cases of a sweep, refusing every mistake on the way."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field

from irlx.cli.compose import GROUPS, Composer, parse_overrides, parse_values
from irlx.envs.scenario import Scenario, check_utility
from irlx.errors import InputError, suggestion
from irlx.experiments.asking import ASKING, Asking, with_answers
from irlx.experiments.case import (
    ASK,
    DEMONSTRATOR,
    LABEL,
    MODEL_KEYS,
    POPULATION,
    REGISTRIES,
    SCENARIO_KEYS,
    Case,
    check_labels,
    flatten,
)
from irlx.experiments.metrics import METRICS
from irlx.experiments.results import ATTEMPT_SCHEMA
from irlx.experiments.subjects import check_fit
from irlx.experiments.sweep import Sweep
from irlx.methods import METHODS, Method
from irlx.model.config import build, build_model
from irlx.model.demonstrator import Demonstrator, Utility
from irlx.model.population import Kind
from irlx.settings import Settings

MAX_CASES = 20_000
MAX_ROWS = 5_000_000

SweepBlock = dict[str, list[Any]]  # each dotted key's values; it stands for their product


class _Seeds(Settings):
    seeds: int = Field(ge=1)
    first_seed: int = Field(ge=0, le=10**15)


class _Assumed(Settings):
    utility: Utility


class _Fitting(Settings):
    population: Kind
    label: str | None = Field(min_length=1, max_length=40)


def _block(values: Any, source: str) -> SweepBlock:
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise InputError(f"{source}: expected `key: value` lines, and found {values!r}.")
    block = {}
    for key, value in flatten(values).items():
        listed = value if isinstance(value, list) else [value]
        block[key] = parse_values(key, value) if isinstance(value, str) else listed
        if not block[key]:
            raise InputError(f"{source}: {key} is empty: it gives no value.")
    return block


def _file_blocks(composer: Composer, experiment: str | None) -> list[SweepBlock]:
    """The file's top-level keys hold for each entry of its `blocks`, unless the entry sets them."""
    source = f"experiment={experiment}"
    values = composer.option("experiment", experiment) if experiment else {}
    entries = values.pop("blocks", [{}])
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{source}: `blocks` must be a list of one or more sets of keys.")
    common = {"method": composer.defaults["method"]} | _block(values, source)
    return [common | _block(entry, source) for entry in entries]


def _override(blocks: list[SweepBlock], overrides: SweepBlock) -> Iterator[SweepBlock]:
    """The command line wins. A name that only some blocks list, such as a method, goes to those blocks alone."""
    for block in blocks:
        changed = dict(block)
        for key, values in overrides.items():
            listed = [value for other in blocks for value in other.get(key, []) if isinstance(value, str)]
            changed[key] = [v for v in values if v not in listed or v in block.get(key, [v])]
        if all(changed.values()):
            yield changed


def _single(key: str, blocks: list[SweepBlock], default: Any) -> Any:
    values = blocks[0].get(key, [default])
    if len(values) > 1 or any(block.get(key, [default]) != values for block in blocks[1:]):
        hint = " seeds=N runs seeds 0 to N-1, and first_seed moves the start." if "seed" in key else ""
        raise InputError(f"{key} takes one value for the whole sweep.{hint}")
    return values[0]


class _Axis:
    """Every value of one top-level key in a block. A group's field applies to the options that have it."""

    def __init__(self, key: str, block: SweepBlock, composer: Composer) -> None:
        self.key = key
        self.known: set[str] = set()  # the dotted keys that some option has
        self._options: list[tuple[Any, SweepBlock]] = []
        if key not in GROUPS:
            self._options = [(value, {}) for value in block.get(key, [composer.defaults[key]])]
            return
        for option in [composer.option(key, name) for name in block.get(key, [])] or [composer.defaults[key]]:
            fields = {f"{key}.{field}": field for field in self._fields(option)}
            self.known |= set(fields)
            swept = {fields[dotted]: block[dotted] for dotted in block if dotted in fields}
            self._options.append((option, swept))

    def _fields(self, option: Mapping[str, Any]) -> list[str]:
        if self.key == "demo":
            return list(Demonstrator.model_fields)
        if (self.key, option["name"]) == ("method", DEMONSTRATOR):
            return []
        name = str(option["name"])
        kind = REGISTRIES[self.key].load(name)
        if getattr(kind, "name", None) != name:  # its rows would pass for those of the class that it extends
            raise InputError(f"{self.key}={name}: its class {kind.__name__} must set name = {name!r}.")
        return list(kind.model_fields)

    def count(self) -> int:
        return sum(math.prod(map(len, swept.values())) for _, swept in self._options)

    def __iter__(self) -> Iterator[Any]:
        for option, swept in self._options:
            for values in itertools.product(*swept.values()):
                yield option | dict(zip(swept, values, strict=True)) if swept else option


def _check_fields(blocks: list[SweepBlock], axes: list[dict[str, _Axis]], overrides: SweepBlock) -> None:
    for key in dict.fromkeys(key for block in blocks for key in block if "." in key):
        group = key.partition(".")[0]
        known = set().union(*(axis[group].known for axis in axes))
        left_behind = group in overrides and key not in overrides  # set for an option now replaced
        if key not in known and not left_behind:
            reason = "" if group == "demo" else f": no chosen {group} has it"
            raise InputError(f"Unknown key {key!r}{reason}. {suggestion(key, known)}")


def _methods(axis: _Axis) -> Iterator[Method | None]:
    load = cache(METHODS.load)  # finding a plugin's class is slow
    for spec in axis:
        fields = {key: value for key, value in spec.items() if key != "name"}
        yield None if spec["name"] == DEMONSTRATOR else load(spec["name"]).parse(fields, "method")


def _cases(axes: dict[str, _Axis]) -> Iterator[Case]:
    def configs(keys: Sequence[str]) -> Iterator[dict[str, Any]]:
        return (dict(zip(keys, v, strict=True)) for v in itertools.product(*(axes[key] for key in keys)))

    scenarios = [Scenario.from_config(config) for config in configs(SCENARIO_KEYS)]
    if all(s.demo.per_state for s in scenarios) and len({s.demo.length for s in scenarios}) > 1:
        raise InputError("demo.length is swept, but demo.per_state replaces it. Set only one of them.")
    models = [
        (build_model(x), _Assumed.parse({"utility": x["utility"]}).utility) for x in configs(MODEL_KEYS)
    ]
    methods = list(_methods(axes["method"]))
    kinds = [_Fitting.parse(config) for config in configs([POPULATION, LABEL])]
    askings = [build(ASKING, config[ASK]) for config in configs([ASK])]
    for scenario, (model, utility), fitting, asked in itertools.product(scenarios, models, kinds, askings):
        check_utility("utility", utility, scenario.env)
        scenario.check_discounting(model)
        outline, asking = scenario.outline(model), asked if isinstance(asked, Asking) else None
        if asking and (utility != scenario.demo.utility or model.discounting):
            raise InputError(
                f"ask={asking.name} needs the true utility, and an exponential and naive discount."
            )
        if model.learns and (
            asking or scenario.env.has_total or model.discounting or model.present_bias != 1
        ):
            raise InputError(
                "agent=learner cannot go with ask, a total, a hyperbolic discount or present bias in a sweep."
            )
        if model.learns and (scenario.demo.per_state or not scenario.demo.length):
            raise InputError(
                "agent=learner needs steps in order: set demo.length above 0, and no demo.per_state."
            )
        outline = with_answers(asking, scenario, outline) if asking else outline
        for method in methods:
            if method:
                check_fit(method, outline, scenario.demo, fitting.population)
            yield Case(
                scenario,
                model,
                method,
                fitting.population,
                asking if method else None,
                fitting.label,
                utility,
            )


def _metrics(blocks: list[SweepBlock]) -> tuple[str, ...]:
    """They are not swept: every row gets all of them."""
    names = sorted({str(name) for block in blocks for name in block.get("metrics", []) if name} - {"loss"})
    for name in names:
        if getattr(kind := METRICS.load(name), "name", None) != name:
            raise InputError(f"metrics={name}: its class {kind.__name__} must set name = {name!r}.")
        if name in (*ATTEMPT_SCHEMA.names, "elapsed") or not name.isidentifier():
            raise InputError(f"metrics={name}: that cannot name a new column. Rename the metric.")
    return tuple(names)


def expand(arguments: Sequence[str], config_dir: Path | None = None) -> Sweep:
    composer, overrides = Composer("run", config_dir), parse_overrides(arguments)
    experiment = _single("experiment", [overrides], None)
    experiment = None if experiment is None else str(experiment)
    blocks = list(_override(_file_blocks(composer, experiment), overrides))
    if not blocks:
        raise InputError(f"The sweep is empty: no block of experiment={experiment} has all of these choices.")
    for key in dict.fromkeys(key for block in blocks for key in block):
        composer.check_key(key)
    asked = _Seeds.parse({key: _single(key, blocks, composer.defaults[key]) for key in _Seeds.model_fields})
    keys = (*SCENARIO_KEYS, *MODEL_KEYS, POPULATION, LABEL, ASK, "method")
    axes = [{key: _Axis(key, block, composer) for key in keys} for block in blocks]
    _check_fields(blocks, axes, overrides)
    count = sum(math.prod(axis.count() for axis in block.values()) for block in axes)
    if count > MAX_CASES:
        raise InputError(f"The sweep has {count:,} points times methods, and the limit is {MAX_CASES:,}.")
    if (rows := count * asked.seeds) > MAX_ROWS:
        raise InputError(f"The sweep has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
    by_scenario: dict[str, dict[str, Case]] = {}
    for case in itertools.chain.from_iterable(map(_cases, axes)):
        by_scenario.setdefault(repr(case.scenario), {})[case.config] = case
    cases = [case for group in by_scenario.values() for case in group.values()]
    check_labels(case.config for case in cases)
    return Sweep(cases, range(asked.first_seed, asked.first_seed + asked.seeds), experiment, _metrics(blocks))
