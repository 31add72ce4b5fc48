"""The best policy for what the agent wants, and how other policies compare with it.

Under one draw, a policy's value is its discounted occupancy times the reward, and its regret is that occupancy times
the gaps V* - Q*.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis import market
from irlx.analysis.belief import Belief
from irlx.analysis.changes import MEAN, Changes, Situation, draws_for, start_of, worlds
from irlx.analysis.draws import batches
from irlx.analysis.policies import (
    AT_ESTIMATE,
    DEMONSTRATED,
    GREEDY,
    RECOMMENDED,
    Policies,
    demonstrated,
    named,
)
from irlx.analysis.predict import (
    FEWEST_DRAWS,
    MOST_DRAWS,
    PLANNED_TRANSITIONS,
    ROUGH_BELOW,
    predictive_intervals,
)
from irlx.arrays import Bools, Floats
from irlx.display import Printed
from irlx.errors import InputError
from irlx.files.policy import read_policy
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.mdp.cautious import cautious_policy, tail_mean
from irlx.mdp.planner import Planner
from irlx.model.parameters import TRANSITIONS

WANTED_TAIL, FEWEST_TAIL = 25, 5  # draws beyond the level of caution, among those that choose the policy
MOST_GAPS = 100_000_000  # pairs times those draws
ROUNDING = 1e-9  # of a regret


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Printed):
    """Printing it gives the answer in words."""

    policy: pd.DataFrame  # state, action, probability, p_optimal, occupancy, and any demonstrated
    policies: pd.DataFrame  # policy, the interval of its value, regret, regret_bound, p_best, and so on
    values: pd.DataFrame  # a row for each draw, and a column for each policy
    regrets: pd.DataFrame  # likewise
    summary: dict[str, Any]
    text: str = ""


class Scores(NamedTuple):
    values: Floats  # (draw, policies)
    regrets: Floats  # likewise
    p_optimal: Floats  # (n,)


def _plans(
    world: Situation, draws: Values, progress: Progress
) -> Iterator[tuple[Planner, Floats, Floats, Bools]]:
    """For runs of the draws in order: a planner, and (run, n) the rewards, the gaps and which pairs are best."""
    dynamics = world.mdp.dynamics
    for batch in batches(draws, dynamics.n_pairs, progress, "planning"):
        for known, own in world.problem.by_planner(world.values(batch)):
            reward, planner = world.problem.basis.reward(own["weights"]), known.planner
            if not np.isfinite(reward).all():
                raise InputError(
                    "The model's utility is not finite in this world, for some of the fit's draws."
                )
            if np.isnan(q := planner.optimal_q(reward)).any():
                raise InputError(
                    "At gamma 1, values in this world are infinite for some of the fit's draws: a loop pays. Make a "
                    "smaller change."
                )
            best = planner.best_pairs(q, reward)
            gaps = np.where(best, 0, dynamics.max_by_state(q)[:, dynamics.state] - q)
            yield planner, world.basis.reward(own["weights"]), gaps, best


def _score(world: Situation, draws: Values, policies: Sequence[Floats], progress: Progress) -> Scores:
    values, regrets, times_best, last = [], [], np.zeros(len(policies[0])), None
    for planner, reward, gaps, best in _plans(world, draws, progress):
        if planner is not last:
            last = planner
            occupancy = np.column_stack([planner.occupancy(one, world.start) for one in policies]).clip(0)
        values.append(reward @ occupancy)
        regrets.append(gaps @ occupancy)
        times_best += best.sum(axis=0)
    return Scores(np.vstack(values), np.vstack(regrets), times_best / len(draws["weights"]))


def _central(everyone: Belief, belief: Belief, world: Situation, draws: Values) -> Values:
    """One value of the parameters, with the mean transitions. A plain fit's is its own estimate."""
    if any(everyone.variation) and belief.sampled:
        own = {name: x.mean(axis=0) for name, x in belief.sampled.items()}
        own |= {} if belief.mean is None else dict.fromkeys(("weights", MEAN), belief.mean.mean(axis=0))
    else:
        own = {name: x.mean(axis=0) for name, x in draws.items()} | belief.estimate
    own = world.values({name: np.asarray(x)[None] for name, x in own.items() if name != TRANSITIONS})
    return {name: x[0] for name, x in own.items()}


def _draws(belief: Belief, world: Situation, caution: float | None) -> tuple[Values, Values]:
    """Those that choose the policy, and those that score it. A cautious one would flatter itself on its own."""
    size = int(np.clip(PLANNED_TRANSITIONS // world.problem.planner.cost, FEWEST_DRAWS, MOST_DRAWS))
    if caution is None:
        return (draws := draws_for(belief, world, size)), draws
    if not belief.uncertain:
        raise InputError(
            "--caution needs a fit with uncertainty for all of its weights. Fit with method=hmc."
        )
    n_pairs, fewest = world.mdp.dynamics.n_pairs, math.ceil(FEWEST_TAIL / (1 - caution) - 1e-9)
    if fewest * n_pairs > MOST_GAPS:
        raise InputError(
            f"--caution {caution:g} needs {fewest:,} draws of {n_pairs:,} pairs, and the limit of their product is "
            f"{MOST_GAPS:,}."
        )
    size = min(max(size, round(WANTED_TAIL / (1 - caution))), MOST_GAPS // n_pairs)
    draws = draws_for(belief, world, 2 * size)
    if (half := len(draws["weights"]) // 2) < fewest:
        raise InputError(
            f"--caution {caution:g} needs {2 * fewest:,} draws, and this fit has {len(draws['weights']):,}. Choose a "
            "lower level, or fit again with a larger method.samples."
        )
    return {name: x[:half] for name, x in draws.items()}, {name: x[half:] for name, x in draws.items()}


def _p_best(regrets: Floats) -> Floats:
    """Policies that tie in a draw share it."""
    best = regrets <= regrets.min(axis=1, keepdims=True) * (1 + ROUNDING) + ROUNDING**2 * regrets.max()
    return np.mean(best / best.sum(axis=1, keepdims=True), axis=0)


def _greedy(
    belief: Belief, world: Situation, planner: Planner, central: Values, draws: Values, gaps: Iterable[Floats]
) -> list[Floats]:
    """The policy of the mean reward, which is best on average if values are linear in all that is uncertain.

    If they are not, also that of the mean of the `gaps`, which come as (run, n) for runs of the `draws`.
    """
    found = [planner.greedy_policy(world.problem.basis.reward(central["weights"]))]
    if belief.uncertain and (belief.written or draws.keys() & {"gamma", TRANSITIONS}):
        total = reduce(np.add, (run.sum(axis=0) for run in gaps))
        found.append(planner.greedy_policy(-total))
    return found


def _places(regrets: Floats, caution: float | None) -> dict[str, int]:
    """Among our candidates, with `regrets` (draw, m). With `caution`, the last is the cautious one.

    The first is the fit's own, which gives way only to one that is clearly better.
    """
    rival = regrets.shape[1] - 1 - (caution is not None)
    gain = regrets[:, 0] - regrets[:, rival]
    greedy = rival if gain.mean() > 3 * gain.std() / len(gain) ** 0.5 + ROUNDING * regrets.max() else 0
    places = {RECOMMENDED: greedy}
    if caution is not None:
        tails = tail_mean(regrets, caution)
        places = {
            RECOMMENDED: rival + 1 if tails[-1] < tails[greedy] * (1 - ROUNDING) else greedy,
            GREEDY: greedy,
        }
    return places | ({AT_ESTIMATE: 0} if greedy else {})


def recommend(
    everyone: Belief,
    subject: str | None,
    changes: Changes,
    policies: Policies | None,
    caution: float | None,
    progress: Progress,
) -> Recommendation:
    belief = everyone.of_subject(subject).of_one_type()
    _, world, changed, notes, menus = worlds(belief, changes, may_share=False)
    if subject is not None and menus and menus.subjects:
        notes.append(f"Every menu is put before {belief.who}, whatever its `subject` column says.")
    if subject is None and market.known_owners(everyone, menus):
        raise InputError(
            "These menus name subjects of the fit, but a recommendation is for one agent. Pass --subject NAME or, for "
            "a new subject, --ignore subject."
        )
    mdp, dynamics = world.mdp, world.mdp.dynamics
    must_end, others = bool(world.problem.planner.loops.any()), {}
    for name, source in named(policies).items():
        others[name], said = read_policy(source, name, mdp, world.start, must_end, changes.naming)
        notes += said
    changes.naming.check()
    choosing, scoring = _draws(belief, world, caution)
    central = _central(everyone, belief, world, scoring)
    planner = world.problem.at(central).planner.fresh()
    runs, gap, unseen_share = (gaps for _, _, gaps, _ in _plans(world, choosing, progress)), 0.0, None
    if caution is None:
        ours = _greedy(belief, world, planner, central, choosing, runs)
    else:
        gaps = np.vstack(list(runs))
        ours = _greedy(belief, world, planner, central, choosing, [gaps])
        policy, gap = cautious_policy(planner, gaps, world.start, caution, ours[-1], progress)
        ours.append(policy)
    if len(belief.study.decisions.pair) and not menus:
        as_fitted = _central(everyone, belief, world._replace(fixed={}), scoring)
        shown, unseen = demonstrated(belief, world, as_fitted)
        others = {DEMONSTRATED: planner.plan_like(shown)} | others
        met = planner.occupancy(others[DEMONSTRATED], world.start).clip(0) * dynamics.real
        unseen_share = float(met @ unseen[dynamics.state] / met.sum())
    every = [planner.plan_like(one) for one in (*ours, *others.values())]
    values, regrets, p_optimal = _score(world, scoring, every, progress)
    places = _places(regrets[:, : len(ours)], caution)
    places |= {name: len(ours) + i for i, name in enumerate(others)}
    values, regrets = values[:, list(places.values())], regrets[:, list(places.values())]

    known = 1.0 if belief.uncertain else np.nan
    table = pd.DataFrame({"policy": list(places)}).join(predictive_intervals(values, None))
    table["regret"] = regrets.mean(axis=0)
    table["regret_bound"] = known * np.quantile(regrets, 0.95, axis=0, method="weibull")
    if caution is not None:
        table["tail_regret"] = tail_mean(regrets, caution)
    table["p_best"] = known * _p_best(regrets)
    ahead = predictive_intervals(regrets[:, :1] - regrets, None)
    table[["difference", "difference_q05", "difference_q95"]] = ahead[["mean", "q05", "q95"]]
    if AT_ESTIMATE in places:
        notes.append(
            f"The policy {AT_ESTIMATE!r} takes the fit's estimates for the truth, as the fit's own policy.csv does. "
            "It is not the best on average, as values here are not linear in what is uncertain."
        )

    policy, real = every[places[RECOMMENDED]], np.flatnonzero(dynamics.real)
    columns = {"probability": policy, "p_optimal": known * p_optimal}
    columns["occupancy"] = planner.occupancy(policy, world.start).clip(0)
    columns |= {DEMONSTRATED: others[DEMONSTRATED]} if DEMONSTRATED in others else {}
    summary = {
        "changed": changed,
        "agent": belief.who,
        "start": start_of(belief, changes),
        "caution": caution,
        "draws": len(values) if belief.uncertain else 0,
        "notes": [*notes, *_limits(everyone, belief, len(values), unseen_share, gap)],
    }
    chances = mdp.pair_table(real).assign(**{name: x[real] for name, x in columns.items()})
    by_draw = partial(pd.DataFrame, columns=list(places))
    return Recommendation(chances, table, by_draw(values), by_draw(regrets), summary)


def _limits(
    everyone: Belief, belief: Belief, n_draws: int, unseen_share: float | None, gap: float
) -> list[str]:
    said = []
    if belief.mean is not None:
        said.append(
            f"One policy serves all, so each regret includes what the {belief.members} differ in."
            + " For one of the fit's subjects, pass --subject." * everyone.variation.tells_subjects_apart
        )
    if unseen_share is not None and unseen_share >= 0.005:
        does = (
            "does as the fitted agent would"
            if belief.model and not belief.study.learns
            else "picks at random"
        )
        said.append(
            f"{unseen_share:.0%} of the demonstrated policy's steps have no decision to copy, as the state was "
            f"never seen or the action is no longer on offer. There it {does}."
        )
    if unseen_share is not None and belief.model:
        said.append(
            "Values count the reward alone, so the agent's noise counts as error. If it answers to payoffs that you "
            "do not see, as in a random utility model, the demonstrated policy's regret is no loss."
        )
    if unseen_share is not None and belief.study.learns:
        said.append(
            "The demonstrated policy has the shares of the learner's whole record, and not only of its end."
        )
    if not belief.uncertain:
        said.append(
            "The fit has no uncertainty for some or all of its weights, so these figures are at its estimate."
        )
    if 1 < n_draws < ROUGH_BELOW:
        said.append(f"The figures are rough: they rest on {n_draws} draws.")
    if gap > 0.01:
        said.append(
            f"The search for the cautious policy stopped early. Another may have a tail up to {gap:.0%} lower."
        )
    return said
