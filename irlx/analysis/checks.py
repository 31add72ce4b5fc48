"""Posterior predictive checks: do the data look like replicates of them, each from another draw?

A figure fails if the data lie beyond every replicate, and also beyond the t quantile that shares FALSE_ALARMS among
all the figures. The first condition guards against skew, and the second against few replicates.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from irlx.analysis import statistics
from irlx.analysis.levels import of_levels
from irlx.analysis.menus import Menus, in_time_order
from irlx.analysis.replicates import Episodes, Occasions, Turns
from irlx.analysis.sequence import of_noise, of_order
from irlx.analysis.subjects import Everyone
from irlx.analysis.trips import Trips
from irlx.analysis.types import Replicates, each_draw
from irlx.arrays import Bools, Floats
from irlx.data.decisions import Decisions
from irlx.data.features import Features
from irlx.data.mdp import MDP
from irlx.mcmc.posterior import Values
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import narrowed
from irlx.model.types import SHARES, Types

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
        if decisions.independent and not (problem.types and problem.types.per == "episode"):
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
    problem: Problem,
    mdp: MDP,
    features: Features | None,
    data: Seen,
    policy: Floats,
    pilot: Decisions | None,
    everyone: Everyone | None = None,
) -> list[statistics.Statistic]:
    """The figures of any kind of fit. Episodes are judged if there is a `pilot`, which is a replicate."""
    seen, dynamics, size = data.decisions, problem.dynamics, data.decisions.count.sum()
    own, origin = (
        (everyone.problem.dynamics, everyone.panel.pair) if everyone else (dynamics, np.arange(len(policy)))
    )
    scores = statistics.scores_of(problem, seen, policy)
    wanted = list(statistics.of_choices(own, origin, data.menus, problem.basis.family, size))
    if features:
        wanted += of_levels(problem, mdp, features, seen, policy, scores, own, origin)
    if pilot:
        wanted += statistics.of_episodes(mdp, seen, pilot)
    if not seen.independent:
        wanted.append(statistics.of_history(dynamics, size))
    if data.ordered:
        wanted += of_order(dynamics, seen, data.menus, policy, scores)
        wanted += [of_noise(own)] if data.menus.occasions else []
    if len(seen.subjects) > 1 and not everyone:
        wanted += statistics.of_subjects(dynamics, seen, scores)
    return wanted


def _log_policies(
    policy_of: Callable[[Values], Floats], n_pairs: int, draws: Values, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    if len(draws["weights"]) == 1:
        yield from repeat(policy_of(draws)[0], count)
        return
    order = np.resize(rng.permutation(len(draws["weights"])), count)
    step = int(np.clip(100_000 // n_pairs, 1, FEWEST))
    for begin in range(0, count, step):
        yield from policy_of({name: x[order[begin : begin + step]] for name, x in draws.items()})


def check(
    problem: Problem,
    mdp: MDP,
    decisions: Decisions,
    draws: Values,
    shifts: Values,
    policy: Floats,
    rng: np.random.Generator,
    everyone: Everyone | None = None,
    new_subjects: bool = False,
    features: Features | None = None,
) -> list[dict[str, Any]]:
    """For each check, the figure that fits worst. `draws` are (draw, ...), and `policy` (n,) is their mean.

    With `everyone`, each subject acts on their own weights. Only `new_subjects` can then show how subjects differ.
    With `shifts`, a replicate comes from a draw of the transitions, and is judged under their mean.
    """
    data = Seen.of(problem, decisions, rng)
    seen, rows = data.decisions, len(data.decisions.pair)
    if (
        isinstance(problem.planner, RoutePlanner) and not seen.independent
    ):  # a path would leave the listed states
        alone = replace(seen, independent=True)
        apart = check(problem, mdp, alone, draws, shifts, policy, rng, features=features)
        return apart + _of_trips(Trips(problem, problem.planner, seen), draws, rng)
    # Replicates are made in the agents' own pairs, and most figures are of the MDP's.
    own, dynamics = (
        (everyone.panel.locate(seen), everyone.problem.dynamics) if everyone else (seen, problem.dynamics)
    )
    pooled = everyone.pooled if everyone else lambda copy: copy
    policy_of = everyone.log_policy if everyone else lambda values: problem.log_policy(**values)
    origin = everyone.panel.pair if everyone else np.arange(dynamics.n_pairs)
    design: Episodes | Turns | Occasions = (
        (Turns if data.ordered else Occasions)(own, dynamics)
        if seen.independent
        else Episodes(own, dynamics, data.room)
    )
    typical = problem.at({"gamma": draws["gamma"].mean()}) if problem.model.gamma else problem
    if new_subjects:
        wanted = list(
            statistics.of_subjects(problem.dynamics, seen, statistics.scores_of(typical, seen, policy))
        )
    else:
        ends = isinstance(design, Episodes) and dynamics.can_end and not design.cuts.guessed
        pilot = pooled(design.replicate(policy[origin], rng)) if ends else None
        wanted = _wanted(typical, mdp, features, data, policy, pilot, everyone)
    fixed = [None if s.uses_policy else s.measure(seen, policy) for s in wanted]
    most = int(np.clip(WORK // (rows + max(dynamics.size.transitions, problem.planner.cost)), FEWEST, MOST))
    observed, copied = np.empty((2, most, len(wanted)))

    def both(values: Values) -> Floats:
        acting = policy_of(values)
        return np.stack([acting, policy_of(narrowed(problem, values, shifts)) if shifts else acting], axis=1)

    for n, (acting, log_policy) in enumerate(_log_policies(both, len(origin), draws, most, rng), 1):
        copy = design.replicate(np.exp(acting), rng)
        together = pooled(copy)
        for j, (statistic, value) in enumerate(zip(wanted, fixed, strict=True)):
            again = value is None and (n == 1 or len(draws["weights"]) > 1)
            observed[n - 1, j] = (
                statistic.measure(own, log_policy) if again else observed[0, j] if value is None else value
            )
            copied[n - 1, j] = statistic.measure(copy if value is None else together, log_policy)
        if n % FIRST == 0 and not _in_doubt(wanted, observed[:n] - copied[:n]):
            break
    return verdicts(wanted, observed[:n], copied[:n])


def check_types(
    problem: Problem,
    types: Types,
    mdp: MDP,
    decisions: Decisions,
    draws: Values,
    policies: Floats,
    rng: np.random.Generator,
    features: Features | None = None,
) -> tuple[list[dict[str, Any]], Floats]:
    """The checks, and the policy (n,) of the types together, under which all are judged.

    Each replicate draws new types. `policies` (K, n) are mixed by where replicates take each type, as the labels of
    the observed decisions would flatter those.
    """
    data = Seen.of(problem, decisions, rng)
    seen, dynamics, rows = data.decisions, problem.dynamics, len(data.decisions.pair)
    design = Replicates(problem, types, seen, data.room)
    most = int(np.clip(WORK // (rows + types.count**2 * dynamics.size.transitions), FEWEST, 2 * FIRST))
    picks = np.resize(rng.permutation(len(draws["weights"])), most + PILOTS)
    made = (
        design(*one, rng) for one in each_draw(problem, types, {name: x[picks] for name, x in draws.items()})
    )
    taken = sum(next(made).counts() for _ in range(PILOTS)) * (not seen.independent)
    visits = draws[SHARES].mean(axis=0)[:, None] + dynamics.sum_by_state(np.reshape(taken, policies.shape))
    policy = dynamics.normalise(np.sum(visits[:, dynamics.state] * policies, axis=0))
    copies, log_policy = map(design.pooled, made), np.log(policy + 1e-300)
    pilot = next(copies)
    ends = not seen.independent and dynamics.can_end and not design.episodes.cuts.guessed
    wanted = _wanted(problem, mdp, features, data, policy, pilot if ends else None)
    observed, *copied = (
        [statistic.measure(one, log_policy) for statistic in wanted] for one in chain([seen, pilot], copies)
    )
    return verdicts(wanted, np.tile(observed, (most, 1)), np.array(copied)), policy


def _of_trips(trips: Trips, draws: Values, rng: np.random.Generator) -> list[dict[str, Any]]:
    seen, none = trips.observed, np.empty(0)
    network = trips.planner.network
    wanted = [] if trips.cuts.guessed else [statistics.of_length(seen)]
    wanted += [statistics.of_history(network, len(seen.pair)), *of_order(network, seen)]
    picks, times = np.unique(np.resize(rng.permutation(len(draws["weights"])), FEWEST), return_counts=True)
    each = (
        trips.replicates({name: x[i] for name, x in draws.items()}, n, rng)
        for i, n in zip(picks, times, strict=True)
    )
    copied = np.array(
        [[statistic.measure(copy, none) for statistic in wanted] for copies in each for copy in copies]
    )
    return verdicts(
        wanted, np.tile([statistic.measure(seen, none) for statistic in wanted], (FEWEST, 1)), copied
    )


def verdicts(wanted: list[statistics.Statistic], observed: Floats, copied: Floats) -> list[dict[str, Any]]:
    """From the figures (replicate, figure) of the data and of the replicates."""
    n, (beyond, distance) = len(copied), _judge(wanted, observed - copied)
    tails = sum(1 + statistic.two_sided for statistic in wanted)
    failed = beyond & (distance > stdtrit(n - 1, 1 - FALSE_ALARMS / tails) * np.sqrt(1 + 1 / n))
    low, high = np.quantile(copied, [0.05, 0.95], axis=0)
    varies, worst = np.ptp(np.r_[observed, copied], axis=0) > 1e-12, {}
    for j in np.lexsort((distance, failed)):
        if varies[j]:
            figures = {
                "observed": observed[:, j].mean(),
                "q05": low[j],
                "q95": high[j],
                "passed": not failed[j],
            }
            worst[wanted[j].name] = {"name": wanted[j].name, **figures, "what": wanted[j].what}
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
    return np.all(excess > 1e-9 * grain, axis=0), excess.mean(axis=0) / np.hypot(
        excess.std(axis=0, ddof=1), grain / 2
    )
