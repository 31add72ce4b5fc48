"""What a learner went through at each step, and checks of how it learns.

A replicate draws each choice from the model's chances given the real history, as the outcomes of other choices may be
unknown. So every statistic counts choices that the past picks out, and their surplus is then a martingale.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.checks import FEWEST, verdicts
from irlx.analysis.draws import spread_out
from irlx.analysis.menus import Menus
from irlx.analysis.statistics import Statistic, as_normal, of_choices
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.timeline import Timeline
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.model.generative import GenerativeModel
from irlx.model.learning.problem import LearnerProblem

WORK, MOST_DRAWS = 2e7, 400  # options over all draws
BINS, RARE = 10, 0.8  # of the curve; and the share of its pair's likeliest arrival under which one is rare
OUTCOMES = ("after a loss", "after a win", "after a rare loss", "after a rare win")


class Signals(NamedTuple):
    """Means over the draws, for each option of the timeline. Those that are held out have none."""

    chance: Floats
    value: Floats
    utility: Floats  # of its step, as is the next
    error: Floats


def each_draw(
    model: GenerativeModel, draws: Values, rng: np.random.Generator | None = None
) -> Iterator[tuple[Floats, Floats]]:
    """(4, options) the signals, and (K, options) the chances times those of each type; with `rng`, of a drawn one."""
    n, dynamics = model.n_pairs, model.agent.dynamics

    def signals(values: Values) -> Floats:
        return model.by_type(LearnerProblem.signals, values)  # type: ignore[arg-type]

    for values, found in model.each_draw(draws, signals):
        found = found.reshape(-1, 4, n)
        shares = dynamics.sum_by_state(model.attribute(values, found[:, 0], rng).counts)[:, dynamics.state]
        found[:, 0] = np.exp(found[:, 0])
        yield model.pool(np.einsum("kn,ksn->sn", shares, found)), model.pool(shares * found[:, 0])


def affordable(model: GenerativeModel, draws: Values) -> Values:
    return spread_out(
        draws, int(np.clip(WORK // (model.n_pairs * model.types.count), 2 * FEWEST, MOST_DRAWS))
    )


def averaged(model: GenerativeModel, draws: Values, progress: Progress) -> tuple[Signals, Floats]:
    """And the options' expected counts (K, options) for each type."""
    signals, counts, size = np.zeros(1), np.zeros(1), len(draws["weights"])
    for done, (own, expected) in enumerate(each_draw(model, draws)):
        progress(done, size, "summarising")
        signals, counts = signals + own / size, counts + expected / size
    return Signals(*signals), counts


class Counted(NamedTuple):
    """How often one option of each step is taken, in groups of the steps."""

    step: Ints
    option: Ints
    group: Ints
    labels: list[str]

    @classmethod
    def of(cls, option: Ints, group: Ints, labels: list[str], fitted: Ints) -> "Counted":
        """From an `option` (T,) or -1 for each step."""
        step = fitted[option[fitted] >= 0]
        return cls(step, option[step], group[step], labels)

    def summed(self, x: Floats) -> Floats:
        """(options,) to (groups,)."""
        return np.bincount(self.group, x[self.option], len(self.labels)) * 1.0

    def z_score(self, decisions: Decisions, log_policy: Floats) -> float:
        """One is added to each variance, so that a single rare choice is no alarm."""
        chances = np.exp(log_policy)
        surplus, variance = self.summed(decisions.counts() - chances), self.summed(chances * (1 - chances))
        return as_normal(np.sum(surplus**2 / (1 + variance)), max(np.sum(variance / (1 + variance)), 1))


def _option_with(timeline: Timeline, pair: Ints) -> Ints:
    """(T,) each step's option for a `pair` (T,) of its state, or -1."""
    return np.where(pair < 0, -1, timeline.chosen + pair - timeline.pair)


def _highest(timeline: Timeline, x: Floats) -> Ints:
    """(T,) the option with the most `x` (options,), or -1 if several tie or there is only one."""
    apart, found = timeline.apart.dynamics, np.full(len(timeline.pair), -1)
    best = np.flatnonzero(apart.greedy(np.nan_to_num(x, nan=-np.inf).round(9)) == 1)
    found[apart.state[best]] = best
    return np.where(np.diff(apart.first_pair) > 1, found, -1)


def _returns(timeline: Timeline, utility: Floats) -> Floats:
    """(T,) the sum of `utility` (T,) from each step to its episode's end."""
    return pd.Series(utility[::-1]).groupby(np.cumsum(timeline.opens)[::-1]).cumsum().to_numpy()[::-1]


def best_in_hindsight(timeline: Timeline, signals: Signals) -> Floats:
    """(options,) the mean return that its record ever had from each."""
    n, returns = timeline.mdp.dynamics.n_pairs, _returns(timeline, signals.utility[timeline.chosen])
    means = pd.Series(returns).groupby(timeline.record * n + timeline.pair).mean()
    return means.reindex(timeline.record[timeline.apart.dynamics.state] * n + timeline.option).to_numpy()


def curve(timeline: Timeline, merit: Floats, fitted: Ints) -> Counted:
    """Of the option with the most `merit` (options,), in bins of trials that widen, as learning slows."""
    last = int(np.quantile(timeline.trial[fitted], 0.98)) + 1
    edges = np.unique(np.rint(last * np.linspace(0, 1, BINS + 1) ** 1.5).astype(int))
    ends = np.r_[edges[1:-1], timeline.trial[fitted].max() + 1]
    labels = [f"{low + 1} to {high}" for low, high in zip(edges, ends, strict=False)]
    return Counted.of(
        _highest(timeline, merit), np.searchsorted(edges[1:-1], timeline.trial, "right"), labels, fitted
    )


def staying(timeline: Timeline, signals: Signals, fitted: Ints) -> Counted:
    """Of the action that was last taken in the state.

    It won if the rest of its episode paid more than the mean or, if that episode goes on, if its error was above 0.
    """
    before = timeline.before(timeline.state)
    episode = np.cumsum(timeline.opens)
    dynamics = timeline.mdp.dynamics
    returns = _returns(timeline, signals.utility[timeline.chosen])
    won = (returns > returns[fitted].mean())[before]
    won = np.where(episode[before] == episode, signals.error[timeline.chosen][before] > 0, won)
    chance = dynamics.continuing[timeline.pair, timeline.onto] * timeline.follows
    rare = (chance > 0) & (chance < RARE * dynamics.continuing.max(axis=1).toarray().ravel()[timeline.pair])
    stays = _option_with(timeline, np.where(before < 0, -1, timeline.pair[before]))
    return Counted.of(
        np.where(np.diff(timeline.first_option) > 1, stays, -1), won + 2 * rare[before], [*OUTCOMES], fitted
    )


def _statistics(timeline: Timeline, signals: Signals, fitted: Ints, subject: Ints) -> Iterator[Statistic]:
    mdp, apart, before = timeline.mdp, timeline.apart.dynamics, timeline.before(timeline.state)
    menus = Menus(mdp.dynamics.state[timeline.option], timeline.option, False, False)
    yield from of_choices(apart, np.arange(apart.n_pairs), menus, "features", len(fitted))
    favoured = curve(timeline, signals.chance, fitted)
    stays = staying(timeline, signals, fitted)
    one = 0 * before
    earlier = np.where((before < 0) | (before[before] < 0), -1, timeline.pair[before[before]])
    last = mdp.pairs(timeline.state, np.roll(mdp.dynamics.action[timeline.pair], 1))
    last = np.where(np.roll(timeline.closes, 1) | (np.roll(timeline.state, 1) == timeline.state), -1, last)
    same = 1 * (earlier == timeline.pair[before])
    counted = [
        ("learning", "the likelier choice, over the trials", favoured),
        ("staying", "staying after a win or a loss", stays),
        (
            "habits",
            "repeating the choice before last",
            Counted.of(_option_with(timeline, earlier), same, ["", ""], fitted),
        ),
        (
            "habits",
            "repeating the last action, in another state",
            Counted.of(_option_with(timeline, last), one, [""], fitted),
        ),
    ]
    for what, own in (("the likelier choice", favoured), ("staying", stays)) if subject.any() else ():
        each = own._replace(group=subject[own.step], labels=[""] * (subject.max() + 1))
        counted.append(("subjects", f"each subject's {what.removeprefix('the ')}", each))
    yield from (Statistic.z_score(name, what, own.z_score, uses_policy=True) for name, what, own in counted)


def check(
    model: GenerativeModel,
    timeline: Timeline,
    signals: Signals,
    draws: Values,
    shown: list[Counted],
    rng: np.random.Generator,
) -> tuple[list[dict[str, Any]], Floats]:
    """The checks, and the replicates' counts (replicate, groups) of all that are `shown`."""
    seen, apart = model.problem.decisions, timeline.apart.dynamics
    assert seen
    fitted, subject = apart.state[seen.pair], np.zeros(apart.n_states, np.int64)
    subject[fitted] = seen.subject
    wanted = list(_statistics(timeline, signals, fitted, subject))
    count, figures, shares = int(np.clip(WORK / 5 // apart.n_pairs, FEWEST, 100)), [], []
    order = np.resize(rng.permutation(len(draws["weights"])), count)
    for (chances, *_), _ in each_draw(model, {name: x[order] for name, x in draws.items()}, rng):
        log_policy, total = np.log(chances + 1e-300), np.r_[0, np.cumsum(chances)]
        low, high = apart.first_pair[fitted], apart.first_pair[fitted + 1]
        taken = np.searchsorted(total, total[low] + rng.random(len(low))) - 1
        copy = replace(seen, pair=taken.clip(low, high - 1))
        figures.append([[one.measure(x, log_policy) for one in wanted] for x in (seen, copy)])
        shares.append(np.concatenate([one.summed(copy.counts()) for one in shown]))
    return verdicts(wanted, *np.swapaxes(figures, 0, 1)), np.array(shares)
