"""The paper's claims, each judged at each setting by paired differences of loss."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise, product, takewhile
from typing import Any, NamedTuple

import numpy as np

from irlx.experiments.case import ASK, DEMONSTRATOR, LABEL, POPULATION, QUESTIONS, SCENARIO_KEYS
from irlx.experiments.subjects import HIERARCHIES
from irlx.experiments.summary import Difference, Entry, KeyValues, group, series_name, show

PAPERS_SAMPLERS = ("mh", "gmh")
BASELINES = ("lp", "birl", "mwal")
LENGTH, STATES = "demo.length", "env.n_states"


class Finding(NamedTuple):
    """The claim that the loss of `entry` is lower than that of `other`, or its other metric better."""

    entry: Entry
    other: Entry
    against: str  # what to call `other`
    difference: Difference

    @property
    def verdict(self) -> str:
        return {-1: "holds", 0: "undecided", 1: "fails"}[self.difference.sign * self.entry.measure.sense]

    def reversed(self) -> "Finding":
        return _finding(self.other, self.entry, self.entry.series)


def _finding(entry: Entry, other: Entry, against: str) -> Finding:
    return Finding(entry, other, against, entry.minus(other))


def _finished(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if len(entry.seeds)]


def _grouped(entries: list[Entry], key: Callable[[Entry], Any]) -> Iterable[list[Entry]]:
    return group(_finished(entries), key).values()


def _scenario(entry: Entry, *more: str) -> Any:
    """Its settings that make the data, and those under the `more` keys."""
    return tuple(x for x in entry.settings.items() if x[0].partition(".")[0] in (*SCENARIO_KEYS, *more))


def _across_points(entry: Entry, other: Entry) -> Finding:
    """`other` is named with what it assumed differently."""
    assumed = () if other.method == DEMONSTRATOR else tuple(x for x in other.point if x not in entry.point)
    return _finding(entry, other, series_name(other.method, KeyValues(other.variant + assumed)))


def against_demonstrator(entries: list[Entry]) -> dict[Entry, Finding]:
    """For each method's entry. What inference assumes is nothing to the demonstrator, so it need not match."""
    by_seeds = sorted(_finished(entries), key=lambda entry: len(entry.seeds))
    references = {_scenario(entry): entry for entry in by_seeds if entry.method == DEMONSTRATOR}
    return {
        entry: _finding(entry, references[_scenario(entry)], DEMONSTRATOR)
        for entry in _finished(entries)
        if entry.method != DEMONSTRATOR and _scenario(entry) in references
    }


def against(entries: list[Entry], name: str) -> Iterator[Finding]:
    """Every other entry against those of that method, or series: at its own point or, failing that, on its data."""
    finished = _finished(entries)
    chosen = group((entry for entry in finished if name in (entry.method, entry.series)), _scenario)
    for entry in (entry for entry in finished if name not in (entry.method, entry.series)):
        same_data = chosen.get(_scenario(entry), [])
        for other in [other for other in same_data if other.point == entry.point] or same_data:
            yield _across_points(entry, other)


def samplers_win(entries: list[Entry]) -> Iterator[Finding]:
    """`mh` and `gmh` against the demonstrator and each baseline. Swept chain lengths are compared like for like."""
    demonstrator = against_demonstrator(entries)
    for rivals in _grouped(entries, lambda entry: entry.point):
        for entry in (entry for entry in rivals if entry.method in PAPERS_SAMPLERS):
            if entry in demonstrator:
                yield demonstrator[entry]
            for other in (other for other in rivals if other.method in BASELINES):
                shared = {key for key, _ in entry.variant} & {key for key, _ in other.variant} - {LABEL}
                if all(entry.settings[key] == other.settings[key] for key in shared):
                    yield _finding(entry, other, series_name(other.method, other.variant.without(*shared)))


def falls_with_length(entries: list[Entry]) -> Iterator[tuple[Finding, list[str]]]:
    """Each method's longest demonstration against its shortest, with the steps between at which loss rises."""
    inferred = (e for e in _finished(entries) if e.method != DEMONSTRATOR)
    on_paths = (entry for entry in inferred if not entry.settings["demo.per_state"])
    for line in group(on_paths, lambda entry: (entry.point.without(LENGTH), entry.series)).values():
        if len(line) > 1:
            line.sort(key=lambda entry: entry.settings[LENGTH])
            rises = [
                f"{show(short.settings[LENGTH])} to {show(long.settings[LENGTH])}"
                for short, long in pairwise(line)
                if long.minus(short).sign * long.measure.sense > 0
            ]
            yield _finding(line[-1], line[0], "its shortest T"), rises


def printed_variants(entries: list[Entry]) -> Iterator[Finding]:
    """Each method as its source prints it, against the same method with only that setting corrected."""
    for own in _grouped(entries, lambda entry: (entry.point, entry.method)):
        for entry in own:
            if keys := [key for key, value in entry.variant if value == "printed"]:
                rest = entry.variant.without(*keys)
                alike = (other for other in own if other.variant.without(*keys) == rest)
                yield from (_finding(entry, other, other.series) for other in alike if other is not entry)


def hmc_wins(entries: list[Entry]) -> Iterator[Finding]:
    """Not the paper's claim: `hmc` against the best other method on the same data, whatever that assumed.

    Subjects must be fitted, and questions asked, in the same way, or the difference would not be the method's.
    Each label has a best of its own.
    """
    for rivals in _grouped(entries, lambda e: _scenario(e, POPULATION, ASK)):
        inferring = (entry for entry in rivals if entry.method not in ("hmc", DEMONSTRATOR))
        for others in group(inferring, lambda entry: entry.settings.get(LABEL)).values():
            best = min(others, key=lambda entry: entry.cost)
            yield from (_across_points(entry, best) for entry in rivals if entry.method == "hmc")


def hierarchy_wins(entries: list[Entry]) -> Iterator[Finding]:
    """Nor is this: each hierarchy against pooling and separate fits, by the same method with the same settings."""
    for own in _grouped(entries, lambda e: (e.point, e.method, e.variant.without(POPULATION))):
        kinds = {entry.settings.get(POPULATION): entry for entry in own}
        for ours, theirs in product(HIERARCHIES, ("pooled", "separate")):
            if ours in kinds and theirs in kinds:
                yield _finding(kinds[ours], kinds[theirs], theirs)


class Curve(NamedTuple):
    """The losses of one rule over the numbers of questions."""

    average: Entry  # each seed's loss is its mean over those above 0
    last: Entry
    catches_up: int | None  # the fewest from which its mean stays as low as the last of `random`
    behind: Finding | None  # the average of `value` less its own


def _average(line: list[Entry]) -> Entry:
    seeds = reduce(np.intersect1d, (entry.seeds for entry in line))
    losses = np.mean([entry.losses[np.isin(entry.seeds, seeds)] for entry in line], axis=0)
    return replace(line[-1], seeds=seeds, losses=losses)


def curves(entries: list[Entry]) -> Iterator[Curve]:
    """Nor is this: the rules that choose questions, on the numbers of questions that all of them have."""
    asked = [entry for entry in entries if entry.settings.get(QUESTIONS)]
    for own in _grouped(asked, lambda e: (e.point.without(QUESTIONS), e.method, e.variant.without(ASK))):
        lines = group(own, lambda entry: entry.settings[ASK])
        shared = set.intersection(*({entry.settings[QUESTIONS] for entry in line} for line in lines.values()))
        if not shared or len(lines) < 2:
            continue
        lines = {rule: [e for e in line if e.settings[QUESTIONS] in shared] for rule, line in lines.items()}
        averages = {rule: _average(line) for rule, line in lines.items()}
        for rule, line in lines.items():
            target = lines["random"][-1].cost if "random" in lines else -np.inf
            level = list(takewhile(lambda entry, most=target: entry.cost <= most, reversed(line)))  # type: ignore[misc]
            behind = "value" in lines and rule != "value"
            rival = _finding(averages["value"], averages[rule], rule) if behind else None
            yield Curve(averages[rule], line[-1], level[-1].settings[QUESTIONS] if level else None, rival)


def rankings(entries: list[Entry]) -> Iterator[tuple[KeyValues, str]]:
    """If the number of states is swept, each point's methods from best to worst, as in `a < b ~ c`."""
    for point, rivals in group(_finished(entries), lambda entry: entry.point).items():
        if STATES in dict(point) and len(rivals) > 1:
            rivals.sort(key=lambda entry: entry.cost)
            better = "<" if rivals[0].measure.sense > 0 else ">"
            rest = (f" {better if a.minus(b).sign else '~'} {b.series}" for a, b in pairwise(rivals))
            yield point, rivals[0].series + "".join(rest)


def picked(entries: list[Entry]) -> Iterator[tuple[Entry, float]]:
    """Among the fits to the same data, the share of seeds in which each has the highest of its scores."""
    same_data = group(
        entries, lambda entry: tuple(x for x in entry.point if x[0].partition(".")[0] in SCENARIO_KEYS)
    )
    for rivals in same_data.values():
        if len(rivals) > 1 and len(seeds := reduce(np.intersect1d, (entry.seeds for entry in rivals))):
            scores = [dict(zip(entry.seeds, entry.losses, strict=True)) for entry in rivals]
            winners = np.argmax([[own[seed] for seed in seeds] for own in scores], axis=0)
            yield from ((entry, float(np.mean(winners == i))) for i, entry in enumerate(rivals))
