"""Statistics of a results folder. No two configs are ever averaged together."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import stdtrit

from irlx.arrays import Floats, Ints
from irlx.errors import InputError
from irlx.experiments.case import ASK, LABEL, POPULATION, flatten, is_labelled, left_out, optional_of
from irlx.experiments.markup import number
from irlx.experiments.results import Results, metrics_in

ROUNDING = 1e-9  # a smaller difference in loss is no difference
_ORDER = ["state_action", "state", "softmax", "soft_bellman", "epsilon_greedy", "linear", "log"]
_ORDER += [
    "demonstrator",
    "mh",
    "gmh",
    "lp",
    "birl",
    "mwal",
    "cloning",
    "hmc",
    "forest",
    "maxent",
    "optimality",
]

T = TypeVar("T")
K = TypeVar("K")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def rank(value: Any) -> tuple[int, float, str]:
    """Sorts numbers by size, then our names in the paper's order, then all else."""
    if is_number(value):
        return 0, value, ""
    return 1, _ORDER.index(value) if value in _ORDER else len(_ORDER), str(value)


def show(value: Any) -> str:
    return f"{value:.12g}" if is_number(value) else "null" if value is None else str(value)


class KeyValues(tuple[tuple[str, Any], ...]):
    """Some settings of a config, as (dotted key, value) pairs."""

    def __str__(self) -> str:
        return ", ".join(
            value if key == LABEL else f"{key.removeprefix('method.')}={show(value)}" for key, value in self
        )

    def without(self, *keys: str) -> "KeyValues":
        return KeyValues(pair for pair in self if pair[0] not in keys)

    def columns(self) -> dict[str, str]:
        return {key: show(value) for key, value in self}


def series_name(method: str, variant: KeyValues) -> str:
    return f"{method} ({variant})" if variant else method


def group(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else math.nan


def _standard_error(values: Floats) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan


class Measure(NamedTuple):
    """The loss, or another metric."""

    name: str = "loss"
    title: str = "L1 value loss"
    sense: int = 1  # -1 if higher is better

    @classmethod
    def find(cls, results: Results, name: str) -> "Measure":
        if name == cls().name:
            return cls()
        if name not in results.metrics:
            advice = "To add one, run again with metrics=NAME."
            known = ", ".join(["loss", *results.metrics])
            raise InputError(f"{results.folder} has no metric {name!r}. It has {known}. {advice}")
        said = results.manifest.get("metrics", {}).get(name, {})
        return cls(name, said.get("title") or name, -1 if said.get("higher_is_better") else 1)


class Difference(NamedTuple):
    """A mean of paired differences, and half the width of its Student's t interval (NaN from one pair)."""

    mean: float
    margin: float
    pairs: int

    @classmethod
    def of(cls, gaps: Floats, level: float = 0.95) -> "Difference":
        margin = stdtrit(len(gaps) - 1, (1 + level) / 2) * _standard_error(gaps)
        return cls(_mean(gaps), float(margin), len(gaps))

    @property
    def sign(self) -> int:
        """-1 or 1 if the whole interval is on that side of zero, and otherwise 0."""
        return int(np.sign(self.mean)) if abs(self.mean) > self.margin + ROUNDING else 0

    def __str__(self) -> str:
        mean, low, high = map(number, (self.mean, self.mean - self.margin, self.mean + self.margin))
        return mean if math.isnan(self.margin) else f"{mean} [{low}, {high}]"


@dataclass(frozen=True, eq=False)
class Entry:
    """The rows of one config."""

    config: str
    settings: dict[str, Any]  # by dotted key
    point: KeyValues  # the settings that vary in the folder, apart from the method's
    variant: KeyValues  # the method's settings that vary for this method, after any population or rule
    seeds: Ints  # (n,)
    losses: Floats  # (n,) or the values of another `measure`
    missing: int  # trials that failed or have not run
    seconds: float  # the mean
    converged: float  # the share of trials; NaN without a chain
    notes: Counter[str]
    measure: Measure = Measure()  # noqa: RUF009

    @property
    def method(self) -> str:
        return self.settings["method"]

    @property
    def series(self) -> str:
        return series_name(self.method, self.variant)

    @property
    def mean(self) -> float:
        return _mean(self.losses)

    @property
    def cost(self) -> float:
        """Lower is better."""
        return self.measure.sense * self.mean

    @property
    def se(self) -> float:
        return _standard_error(self.losses)

    @property
    def unconverged(self) -> bool:
        """Whether most of its trials' chains did not converge."""
        return self.converged < 0.5

    @property
    def mark(self) -> str:
        return "!" if self.unconverged else ""

    def percentile(self, q: float) -> float:
        return float(np.percentile(self.losses, q)) if len(self.losses) else math.nan

    def minus(self, other: "Entry", level: float = 0.95) -> Difference:
        """Its loss less the other's, over the seeds that both have."""
        _, ours, theirs = np.intersect1d(self.seeds, other.seeds, assume_unique=True, return_indices=True)
        return Difference.of(self.losses[ours] - other.losses[theirs], level)


def _varying(settings: Collection[Mapping[str, Any]]) -> dict[Any, list[str]]:
    """By method, and under None for all else, the keys that tell configs apart.

    A field counts only if it varies within one option of its group: a maze's size is no sweep of the size.
    """
    keys = {key for flat in settings for key in flat} - {"method", POPULATION, ASK, LABEL}
    values = defaultdict(set)
    for flat in settings:
        for key in (key for key in keys if not is_labelled(flat, key)):
            top, dot, _ = key.partition(".")
            values[key, flat.get(top) if dot else None].add(flat.get(key))
    found = defaultdict(set)
    for (key, option), seen in values.items():
        if len(seen) > 1:
            found[option if key.startswith("method.") else None].add(key)
    numeric = {key for flat in settings for key in keys if is_number(flat.get(key))}
    ordered = sorted(keys, key=lambda k: (k != "reward", k in numeric, not k.startswith("demo."), k))
    return {owner: [key for key in ordered if key in own] for owner, own in found.items()}


def summarise(results: Results, configs: Collection[str] | None = None, metric: str = "loss") -> list[Entry]:
    """An entry for each of `configs` (by default, all that have rows or are planned), by point and method.

    A method that has no value of the `metric` gets none.
    """
    rows, measure = results.rows, Measure.find(results, metric)
    scored = rows.metrics.map(lambda cell: metric in ["loss", *metrics_in([cell])])
    scored = scored.to_numpy(bool, na_value=metric == "loss")
    places = rows.groupby("config", observed=True).indices
    configs = configs or {*places, *results.plan.config}
    settings, omitted = {}, left_out(configs)
    present = {key for config in configs for key in flatten(json.loads(config))} & {
        "method.start",
        "method.policy",
    }
    for config in configs:
        flat = omitted | flatten(json.loads(config))
        flat = optional_of(flat["method"], present) | flat
        for whose in ("demo.", ""):  # one key then tells the discounts apart
            if flat.pop(f"{whose}sophisticated", False):
                flat[f"{whose}discount"] += " (sophisticated)"
        settings[config] = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in flat.items()}
    varying, missing = _varying(settings.values()), results.missing.to_dict()
    seeds, losses, seconds = (rows[name].to_numpy() for name in ("seed", metric, "seconds"))
    converged = rows.converged.to_numpy(float, na_value=np.nan)
    notes = rows.notes.to_numpy(object, na_value="")
    entries = []
    for config, flat in settings.items():
        at = places.get(config, np.empty(0, int))
        absent = missing.get(config, 0) + int(np.sum(~scored[at]))
        if len(at) and not absent and np.isnan(losses[at]).all():
            continue
        at = at[~np.isnan(losses[at])]
        point, variant = (
            KeyValues((key, flat[key]) for key in keys if key in flat and not is_labelled(flat, key))
            for keys in (varying.get(None, []), [POPULATION, ASK, LABEL, *varying.get(flat["method"], [])])
        )
        means = _mean(seconds[at]), _mean(converged[at])
        said = Counter(note for text in notes[at] for note in text.splitlines())
        entries.append(
            Entry(config, flat, point, variant, seeds[at], losses[at], absent, *means, said, measure)
        )

    def order(entry: Entry) -> Any:
        return [rank(v) for _, v in entry.point], rank(entry.method), [rank(v) for _, v in entry.variant]

    return sorted(entries, key=order)


def shared_settings(entries: list[Entry]) -> dict[str, Any]:
    return {k: v for k, v in entries[0].settings.items() if all(e.settings.get(k) == v for e in entries)}


def seed_count(entries: Iterable[Entry]) -> str:
    """For example `100 seeds`, or `5 to 100 seeds`."""
    counts = [len(entry.seeds) for entry in entries]
    low, high = min(counts), max(counts)
    most = "1 seed" if high == 1 else f"{high:,} seeds"
    return f"{low:,} to {most}" if low < high else most
