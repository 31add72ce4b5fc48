"""Posterior predictive checks: do the data look like replicates of them, each from another draw?

A figure fails if the data lie beyond every replicate, and also beyond the t quantile that shares FALSE_ALARMS among
all the figures. The first condition guards against skew, and the second against few replicates.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, logsumexp, stdtrit

from irlx.analysis import statistics
from irlx.analysis.draws import spread_out
from irlx.analysis.levels import of_levels
from irlx.analysis.menus import Menus, in_time_order
from irlx.analysis.sequence import of_noise, of_order
from irlx.analysis.trips import Trips
from irlx.arrays import Bools, Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.study import Study
from irlx.mcmc.posterior import Values
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import narrowed

FALSE_ALARMS, RATIO_ALARMS = 0.009, 0.001  # of the figures from replicates, and of a `ratio_check`
MOST_ROWS, LONGEST = 400_000, 10_000  # with more rows, check a random part, and so many steps of an episode
FEWEST, FIRST, MOST = 20, 60, 600  # replicates. Those after FIRST only settle a doubt
WORK = 1_500_000  # rows and transitions, over all replicates
PILOTS = 10  # replicates that show where each type goes
DOUBTFUL = 2.5  # standard deviations, under which no figure will fail


class Seen(NamedTuple):
    """The data as they are checked."""

    decisions: Decisions  # by subject, and then by episode
    menus: Menus
    ordered: bool  # whether each subject's rows are in the order of time

    @classmethod
    def of(cls, problem: Problem, decisions: Decisions, rng: np.random.Generator) -> "Seen":
        decisions = decisions if decisions.step.any() else replace(decisions, independent=True)
        menus = Menus.of(problem)
        ordered = not decisions.independent or in_time_order(decisions, menus, problem.dynamics.action)
        if decisions.independent and problem.variation.classes.per == "subject":
            columns = decisions.pair, decisions.count, decisions.subject, decisions.subjects
            decisions = Decisions.tallied(decisions.n_pairs, *columns) if ordered else decisions.tally()
        return cls(_sample(decisions, rng), menus, ordered)

    @property
    def room(self) -> int:
        """For the decisions of a replicate."""
        return 4 * len(self.decisions.pair) + 4 * int(self.decisions.step.max()) + 20_000


def _sample(decisions: Decisions, rng: np.random.Generator) -> Decisions:
    """About MOST_ROWS rows at most, with each subject's together, and each episode's."""
    if len(decisions.pair) > MOST_ROWS:
        early = decisions.step < max(LONGEST, MOST_ROWS // (decisions.episode.max() + 1))
        group = decisions.subject if len(decisions.subjects) >= 1000 else decisions.episode
        kept = rng.random(group.max() + 1, np.float32) < MOST_ROWS / early.sum()
        decisions = decisions.take(np.flatnonzero(early & kept[group])[: 2 * MOST_ROWS])
    decisions = decisions.take(np.lexsort((decisions.episode, decisions.subject)))
    return replace(decisions, episode=np.cumsum(np.diff(decisions.episode, prepend=-1) != 0) - 1)


def _wanted(
    model: GenerativeModel,
    problem: Problem,
    study: Study,
    data: Seen,
    policy: Floats,
    pilot: Decisions | None,
) -> list[statistics.Statistic]:
    """The test statistics of any kind of fit. Episodes are judged if there is a `pilot`, which is a replicate."""
    seen, dynamics, size, mdp = data.decisions, problem.dynamics, data.decisions.count.sum(), study.mdp
    own, origin = model.agent.dynamics, model.origin[: model.n_pairs]
    scores = statistics.scores_of(problem, seen, policy)
    wanted = list(statistics.of_choices(own, origin, data.menus, problem.basis.family, size))
    wanted += of_levels(model, problem, study, seen, policy, scores)
    if pilot:
        wanted += statistics.of_episodes(mdp, seen, pilot)
    if not seen.independent:
        wanted.append(statistics.of_history(dynamics, size))
    if data.ordered:
        wanted += of_order(dynamics, seen, data.menus, policy, scores)
        wanted += [of_noise(own)] if data.menus.occasions else []
    if len(seen.subjects) > 1 and not model.panel:
        wanted += statistics.of_subjects(dynamics, seen, scores)
    return wanted


class _Checker:
    """Replicates of the data, each from another draw and with new draws of any types."""

    def __init__(self, model: GenerativeModel, data: Seen, draws: Values, rng: np.random.Generator) -> None:
        self.model, self.seen, self.rng, dynamics = model, data.decisions, rng, model.agent.dynamics
        self.design, k = model.replicates(data.decisions, data.room), model.types.count
        # The types are mixed by where replicates take each, as the labels of the observed decisions would flatter them.
        self.mixing = np.ones((k, dynamics.n_states))
        if k > 1:
            made = [self.replicate(*one) for one in self.each(model.log_policies, draws, PILOTS)]
            shares = np.mean([np.bincount(kind, x.count, k) / x.count.sum() for x, kind in made], axis=0)
            self.mixing *= shares[:, None] + 1e-9
            for copy, kind in () if self.seen.independent else made:
                np.add.at(self.mixing, (kind, dynamics.state[copy.pair]), 1)
        self.mixing = (self.mixing / self.mixing.sum(axis=0))[:, dynamics.state]

    def each(
        self, function: Callable[[Values], Floats], draws: Values, count: int
    ) -> Iterator[tuple[Values, Floats]]:
        """So many of `draws` in a random order, each with what the `function` gives for it."""
        if len(draws["weights"]) == 1:
            return repeat(next(self.model.each_draw(draws, function)), count)
        order = np.resize(self.rng.permutation(len(draws["weights"])), count)
        return self.model.each_draw({name: x[order] for name, x in draws.items()}, function)

    def replicate(self, values: Values, log_policies: Floats) -> tuple[Decisions, Ints]:
        return self.design(np.exp(log_policies), self.model.draw_types(values, self.rng), self.rng)

    def mixed(self, log_policies: Floats) -> Floats:
        return log_policies[0] if len(log_policies) == 1 else logsumexp(log_policies, axis=0, b=self.mixing)

    def judge(
        self, wanted: list[statistics.Statistic], draws: Values, shifts: Values
    ) -> list[dict[str, Any]]:
        """With `shifts`, a replicate comes from a draw of the transitions, and is judged under their mean."""
        model, seen, own = self.model, self.seen, self.design.seen
        most = int(np.clip(WORK // (len(seen.pair) + model.cost), FEWEST, MOST))
        observed, copied = np.empty((2, most, len(wanted)))

        def both(values: Values) -> Floats:
            acting = model.log_policies(values)
            judged = model.log_policies(narrowed(model.problem, values, shifts)) if shifts else acting
            return np.stack([acting, judged], axis=1)

        for n, (values, (acting, judged)) in enumerate(self.each(both, draws, most), 1):
            # Replicates are made in the agents' own pairs, and most statistics are of the MDP's.
            copy, log_policy = self.replicate(values, acting)[0], self.mixed(judged)
            together = model.pooled(copy)
            for j, one in enumerate(wanted):
                again = n == 1 or (one.uses_policy and len(draws["weights"]) > 1)
                real = own if one.uses_policy else seen
                observed[n - 1, j] = one.measure(real, log_policy) if again else observed[0, j]
            copied[n - 1] = [one.measure(copy if one.uses_policy else together, log_policy) for one in wanted]
            if n % FIRST == 0 and not _in_doubt(wanted, observed[:n] - copied[:n]):
                break
        return verdicts(wanted, observed[:n], copied[:n])


def check(
    model: GenerativeModel,
    study: Study,
    draws: Values,
    shifts: Values,
    policies: Floats,
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    """For each check, the statistic that fits worst.

    `draws` are (draw, ...). `policies` (2, K, n) are each type's, averaged over them: of its subjects, and of its mean.
    """
    problem, dynamics, variation = model.problem, model.problem.dynamics, model.variation
    data, trips = Seen.of(problem, study.decisions, rng), None
    if isinstance(problem.planner, RoutePlanner) and not data.decisions.independent:
        # A path would leave the listed states.
        trips = Trips(model, problem.planner, data.decisions)
        data = Seen.of(problem, replace(data.decisions, independent=True), rng)
    checker, seen = _Checker(model, data, draws, rng), data.decisions
    policy, typical = dynamics.normalise(np.sum((model.pool(checker.mixing) + 1e-9) * policies, axis=1))
    known, pilot = problem.tangent(draws)[0], None
    known = known.at({"gamma": draws["gamma"].mean()}) if known.model.gamma else known
    if not seen.independent and model.agent.dynamics.can_end and not checker.design.cuts.guessed:
        pilot = model.pooled(checker.replicate(*next(checker.each(model.log_policies, draws, 1)))[0])
    found = checker.judge(_wanted(model, known, study, data, policy, pilot), draws, shifts)
    if variation.draws_subjects and len(np.unique(seen.subject)) > 1:
        # The subjects' own policies were fitted to these data, and would hide how they differ.
        wanted = list(statistics.of_subjects(dynamics, seen, statistics.scores_of(known, seen, typical)))
        given = narrowed(problem, spread_out(draws, MOST), shifts)
        strangers = variation.new_subjects(given, variation.design, problem.finite, rng)
        found += checker.judge(wanted, strangers, {})
    return found + (_of_trips(trips, draws, rng) if trips else [])


def _of_trips(trips: Trips, draws: Values, rng: np.random.Generator) -> list[dict[str, Any]]:
    seen, none, network = trips.observed, np.empty(0), trips.planner.network
    wanted = [] if trips.cuts.guessed else [statistics.of_length(seen)]
    wanted += [statistics.of_history(network, len(seen.pair)), *of_order(network, seen)]
    picks, times = np.unique(np.resize(rng.permutation(len(draws["weights"])), FEWEST), return_counts=True)
    copies = (
        copy
        for i, n in zip(picks, times, strict=True)
        for copy in trips.replicates({name: x[i] for name, x in draws.items()}, n, rng)
    )
    observed, *copied = ([one.measure(x, none) for one in wanted] for x in chain([seen], copies))
    return verdicts(wanted, np.tile(observed, (FEWEST, 1)), np.array(copied))


def verdicts(wanted: list[statistics.Statistic], observed: Floats, copied: Floats) -> list[dict[str, Any]]:
    """From the figures (replicate, figure) of the data and of the replicates."""
    n, (beyond, distance) = len(copied), _judge(wanted, observed - copied)
    tails = sum(1 + statistic.two_sided for statistic in wanted)
    failed = beyond & (distance > stdtrit(n - 1, 1 - FALSE_ALARMS / tails) * np.sqrt(1 + 1 / n))
    low, high = np.quantile(copied, [0.05, 0.95], axis=0)
    varies, worst = np.ptp(np.r_[observed, copied], axis=0) > 1e-12, {}
    for j in np.lexsort((distance, failed)):
        if varies[j]:
            name, what = wanted[j].name, wanted[j].what
            figures = {"observed": observed[:, j].mean(), "q05": low[j], "q95": high[j]}
            worst[name] = {"name": name, **figures, "passed": not failed[j], "what": what}
    return [worst[name] for name in dict.fromkeys(statistic.name for statistic in wanted) if name in worst]


def ratio_check(name: str, what: str, nats: float, sentence: str, df: int = 1) -> dict[str, Any]:
    """A check with no replicates: a model with `df` more parameters gains `nats`, by chance half a chi-square.

    The answer prints the `sentence` if it fails, so that gives the finding and the remedy.
    """
    low, high, limit = chdtri(df, [0.95, 0.05, RATIO_ALARMS]) / 2
    figures = {"observed": nats, "q05": low, "q95": high, "passed": bool(nats <= limit)}
    return {"name": name, **figures, "what": what} | ({} if figures["passed"] else {"sentence": sentence})


def _in_doubt(wanted: list[statistics.Statistic], excess: Floats) -> bool:
    """Whether more replicates might change the verdict of a check."""
    (beyond, distance), names = _judge(wanted, excess), np.array([statistic.name for statistic in wanted])
    settled = names[beyond & (distance >= [statistic.sure for statistic in wanted])]
    return bool(np.any(beyond & (distance > DOUBTFUL) & ~np.isin(names, settled)))


def _judge(wanted: list[statistics.Statistic], excess: Floats) -> tuple[Bools, Floats]:
    """From `excess` (replicate, figure): whether the data lie beyond all, and by how many standard deviations."""
    grain = np.array([statistic.grain for statistic in wanted])
    excess = excess * np.where([s.two_sided for s in wanted], np.sign(excess.mean(axis=0)), 1)
    spread = np.hypot(excess.std(axis=0, ddof=1), grain / 2)
    return np.all(excess > 1e-9 * grain, axis=0), excess.mean(axis=0) / spread
