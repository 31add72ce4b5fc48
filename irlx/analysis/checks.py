"""Posterior predictive checks: do the data look like replicates of them, each from another draw?

A figure fails if the data lie beyond every replicate, and also beyond the t quantile that shares FALSE_ALARMS among
all the figures. The first condition guards against skew, and the second against few replicates.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np
from scipy.special import chdtri, stdtrit

from irlx.analysis import symptoms
from irlx.analysis.replicates import Episodes, Occasions
from irlx.analysis.subjects import Everyone
from irlx.analysis.trips import Trips
from irlx.analysis.types import Replicates, each_draw
from irlx.arrays import Bools, Floats
from irlx.files.mdp import MDP
from irlx.mcmc.posterior import Values
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.decisions import Decisions
from irlx.model.doubt import narrowed
from irlx.model.problem import Problem
from irlx.model.types import SHARES, Types

FALSE_ALARMS, RATIO_ALARMS = 0.009, 0.001  # of the figures from replicates, and of a `ratio_check`
MOST_ROWS, LONGEST = 400_000, 10_000  # with more rows, check a random part, and so many steps of an episode
FEWEST, FIRST, MOST = 20, 60, 600  # replicates. Those after FIRST only settle a doubt
WORK = 1_500_000  # rows and transitions, over all replicates
PILOTS = 10  # replicates that show where each type goes
SURE = 10  # standard deviations, at which no doubt is left


def _sample(decisions: Decisions, rng: np.random.Generator) -> Decisions:
    """About MOST_ROWS rows at most, with each episode's together."""
    if decisions.independent:
        decisions = decisions.tally()
    if len(decisions.pair) > MOST_ROWS:
        early = decisions.step < max(LONGEST, MOST_ROWS // (decisions.episode.max() + 1))
        group = decisions.subject if len(decisions.subjects) >= 1000 else decisions.episode
        kept = rng.random(group.max() + 1, np.float32) < MOST_ROWS / early.sum()
        decisions = decisions.take(np.flatnonzero(early & kept[group])[: 2 * MOST_ROWS])
    return decisions.take(np.argsort(decisions.episode, kind="stable"))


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
) -> list[dict[str, Any]]:
    """For each check, the figure that fits worst. `draws` are (draw, ...), and `policy` (n,) is their mean.

    With `everyone`, each subject acts on their own weights. Only `new_subjects` can then show how subjects differ.
    With `shifts`, a replicate comes from a draw of the transitions, and is judged under their mean.
    """
    seen = _sample(decisions if decisions.step.any() else replace(decisions, independent=True), rng)
    if (
        isinstance(problem.planner, RoutePlanner) and not seen.independent
    ):  # a path would leave the listed states
        apart = check(problem, mdp, replace(seen, independent=True), draws, shifts, policy, rng)
        return apart + _of_trips(Trips(problem, problem.planner, seen), draws, rng)
    size, rows = seen.count.sum(), len(seen.pair)
    # Replicates are made in the agents' own pairs, and most figures are of the MDP's.
    own, dynamics = (
        (everyone.panel.locate(seen), everyone.problem.dynamics) if everyone else (seen, problem.dynamics)
    )
    pooled = everyone.pooled if everyone else lambda copy: copy
    policy_of = everyone.log_policy if everyone else lambda values: problem.log_policy(**values)
    origin = everyone.panel.pair if everyone else np.arange(dynamics.n_pairs)
    room = 4 * rows + 4 * int(seen.step.max()) + 20_000
    design = Occasions(own, dynamics) if seen.independent else Episodes(own, dynamics, room)
    wanted = [] if new_subjects else list(symptoms.of_choices(dynamics, origin, problem.basis.family, size))
    if not (seen.independent or new_subjects):
        if dynamics.can_end:
            wanted += symptoms.of_episodes(mdp, seen, pooled(design.replicate(policy[origin], rng)))
        wanted.append(symptoms.of_history(problem.dynamics, size))
    if len(seen.subjects) > 1 and (new_subjects or not everyone):
        wanted += symptoms.of_subjects(problem, seen, policy)
    fixed = [None if s.uses_policy else s.measure(seen, policy) for s in wanted]
    most = int(np.clip(WORK // (rows + max(dynamics.size.transitions, problem.planner.cost)), FEWEST, MOST))
    observed, copied = np.empty((2, most, len(wanted)))

    def both(values: Values) -> Floats:
        acting = policy_of(values)
        return np.stack([acting, policy_of(narrowed(problem, values, shifts)) if shifts else acting], axis=1)

    for n, (acting, log_policy) in enumerate(_log_policies(both, len(origin), draws, most, rng), 1):
        copy = design.replicate(np.exp(acting), rng)
        for j, (symptom, value) in enumerate(zip(wanted, fixed, strict=True)):
            again = value is None and (n == 1 or len(draws["weights"]) > 1)
            observed[n - 1, j] = (
                symptom.measure(own, log_policy) if again else observed[0, j] if value is None else value
            )
            copied[n - 1, j] = symptom.measure(copy if value is None else pooled(copy), log_policy)
        if n % FIRST == 0 or n == most:
            beyond, distance = _judge(wanted, observed[:n] - copied[:n])
            if not np.any(beyond & (distance < SURE)):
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
) -> tuple[list[dict[str, Any]], Floats]:
    """The checks, and the policy (n,) of the types together, under which all are judged.

    Each replicate draws new types. `policies` (K, n) are mixed by where replicates take each type, as the labels of
    the observed decisions would flatter those.
    """
    seen = decisions if decisions.step.any() else replace(decisions, independent=True)
    if not (seen.independent and types.per == "episode"):  # a tally would lose the episodes
        seen = _sample(seen, rng)
    dynamics, size, rows = problem.dynamics, seen.count.sum(), len(seen.pair)
    design = Replicates(problem, types, seen, 4 * rows + 4 * int(seen.step.max()) + 20_000)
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
    wanted = list(symptoms.of_choices(dynamics, np.arange(len(policy)), problem.basis.family, size))
    if not seen.independent:
        wanted += [
            *(symptoms.of_episodes(mdp, seen, pilot) if dynamics.can_end else ()),
            symptoms.of_history(dynamics, size),
        ]
    if len(seen.subjects) > 1:
        wanted += symptoms.of_subjects(problem, seen, policy)
    observed, *copied = (
        [symptom.measure(one, log_policy) for symptom in wanted] for one in chain([seen, pilot], copies)
    )
    return verdicts(wanted, np.tile(observed, (most, 1)), np.array(copied)), policy


def _of_trips(trips: Trips, draws: Values, rng: np.random.Generator) -> list[dict[str, Any]]:
    seen, none = trips.observed, np.empty(0)
    wanted = [symptoms.of_length(seen), symptoms.of_history(trips.planner.network, len(seen.pair))]
    picks, times = np.unique(np.resize(rng.permutation(len(draws["weights"])), FEWEST), return_counts=True)
    each = (
        trips.replicates({name: x[i] for name, x in draws.items()}, n, rng)
        for i, n in zip(picks, times, strict=True)
    )
    copied = np.array(
        [[symptom.measure(copy, none) for symptom in wanted] for copies in each for copy in copies]
    )
    return verdicts(wanted, np.tile([symptom.measure(seen, none) for symptom in wanted], (FEWEST, 1)), copied)


def verdicts(wanted: list[symptoms.Symptom], observed: Floats, copied: Floats) -> list[dict[str, Any]]:
    """From the figures (replicate, figure) of the data and of the replicates."""
    n, (beyond, distance) = len(copied), _judge(wanted, observed - copied)
    tails = sum(1 + symptom.two_sided for symptom in wanted)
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
    return [worst[name] for name in dict.fromkeys(symptom.name for symptom in wanted) if name in worst]


def ratio_check(name: str, what: str, nats: float, sentence: str, df: int = 1) -> dict[str, Any]:
    """A check with no replicates: a model with `df` more parameters gains `nats`, by chance half a chi-square.

    The answer prints the `sentence` if it fails, so that gives the finding and the remedy.
    """
    low, high, limit = chdtri(df, [0.95, 0.05, RATIO_ALARMS]) / 2
    figures = {"observed": nats, "q05": low, "q95": high, "passed": bool(nats <= limit)}
    return {"name": name, **figures, "what": what} | ({} if figures["passed"] else {"sentence": sentence})


def _judge(wanted: list[symptoms.Symptom], excess: Floats) -> tuple[Bools, Floats]:
    """From `excess` (replicate, figure): whether the data lie beyond all, and by how many standard deviations."""
    grain = np.array([symptom.grain for symptom in wanted])
    excess = excess * np.where([s.two_sided for s in wanted], np.sign(excess.mean(axis=0)), 1)
    return np.all(excess > 1e-9 * grain, axis=0), excess.mean(axis=0) / np.hypot(
        excess.std(axis=0, ddof=1), grain / 2
    )
