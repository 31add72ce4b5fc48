"""From the MDP that a user gave to the one that is planned in, with copies for each destination and step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Ints
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP, Column, Unrolled
from irlx.data.memory import recalled, recalled_paths
from irlx.data.running import Rule
from irlx.data.study import Study
from irlx.data.totals import totals_before, with_totals
from irlx.errors import InputError
from irlx.mdp.copies import Copy, layered
from irlx.mdp.dynamics import LIMITS, Size
from irlx.mdp.endings import NEVER, steps_after, steps_to, steps_to_end
from irlx.mdp.routes.layout import Routes

COPIED_UP_TO = 20_000  # pairs; with more, destinations share the network if they can
MOST_PAIRS = 2_000_000  # in the copies for destinations
MOST_VALUES = 100_000_000  # destinations times states


class Spots(NamedTuple):
    """States of the given MDP, each with where it is bound."""

    state: Ints
    destination: Ints | None  # states too


def check_destinations(count: int, root: MDP) -> None:
    if count * root.dynamics.n_states > MOST_VALUES:
        raise InputError(
            f"There are {count:,} destinations and {root.dynamics.n_states:,} states, and the limit of their "
            f"product is {MOST_VALUES:,}."
        )


def check_endings(mdp: MDP, gamma: float) -> None:
    if gamma < 1 or mdp.horizon or "destination" in mdp.context:
        return
    if len(stuck := np.flatnonzero(steps_to_end(mdp.dynamics) == NEVER)):
        raise InputError(
            f"gamma=1: no episode can end from state {mdp.name(stuck[0])}, so its value need not be finite. Say "
            "where episodes end with --terminal, set a horizon, or use a gamma below 1."
        )


def _check_copies(root: MDP, layers: int, horizon: int | None) -> None:
    limits, cause, advice = LIMITS, f"horizon={horizon:,} needs" if horizon else "The destinations need", ""
    if not horizon:
        limits = LIMITS._replace(pairs=MOST_PAIRS)
        advice = (
            " They share one network under hmc or maxent, with a known gamma and no lapse or types_per=step."
        )
    for what, count, limit in zip(Size._fields, root.dynamics.size, limits, strict=True):
        if count * layers > limit:
            made = f"{layers:,} copies of the MDP, which make {count * layers:,} {what}"
            raise InputError(f"{cause} {made}, and the limit is {limit:,}.{advice}")


def unroll(root: MDP, horizon: int | None, spots: Spots, may_share: bool) -> MDP:
    """It has at least the `spots`. If destinations share the network, it has no other states."""
    dynamics, n_states = root.dynamics, root.dynamics.n_states
    if spots.destination is None and horizon is None:
        return root
    goals, routes = None if spots.destination is None else np.unique(spots.destination).astype(np.int64), None
    n_steps, n_goals = (horizon or 0) + 1, 1 if goals is None else len(goals)
    check_destinations(n_goals, root)
    large = n_goals * dynamics.n_pairs > COPIED_UP_TO and n_goals > 1
    may_share = may_share and large and not (horizon or dynamics.ending.nnz or root.remembered)
    if may_share and goals is not None and spots.destination is not None:
        keys = np.unique(np.searchsorted(goals, spots.destination) * n_states + spots.state)
        routes = Routes(dynamics, goals, steps_to(dynamics, goals), *np.divmod(keys, n_states))
        copy, layer = routes.listed, routes.goal
    else:
        _check_copies(root, n_goals * n_steps, horizon)
        copy, layer = _copies(root, horizon, goals)
    goal, step = np.divmod(layer, n_steps)
    context = {name: column.take(copy.state) for name, column in root.context.items()}
    if goals is not None:
        context["destination"] = Column(root.states, root.given.place[goals][goal])
    if horizon:
        context["step"] = Column(None, step)
    unrolled = Unrolled(root, copy, layer * n_states + copy.state, horizon, goals, routes)
    labelled = root.place[copy.state]
    return replace(root, dynamics=copy.dynamics, labelled=labelled, context=context, unrolled=unrolled)


def _copies(root: MDP, horizon: int | None, goals: Ints | None) -> tuple[Copy, Ints]:
    dynamics, n_pairs = root.dynamics, root.dynamics.n_pairs
    left = np.arange(horizon, -1, -1) if horizon else np.array([NEVER])  # decisions, in each layer
    present: Bools = np.ones((1, dynamics.n_states), bool)
    needed = np.zeros((1, n_pairs), np.int32)  # further steps
    if goals is not None:
        given, origin, present = root.given.dynamics, root.origin, root.given.task[goals, None] == root.task
        goal, pair = np.nonzero(present[:, dynamics.state] & (origin.state[dynamics.state] != goals[:, None]))
        needed = np.full((len(goals), n_pairs), NEVER, np.int32)
        needed[goal, pair] = steps_after(given, steps_to(given, goals), goals, goal, origin.pair[pair])
    usable = (needed[:, None] < left[:, None]).reshape(-1, n_pairs)
    onward = np.arange(len(usable)) + bool(horizon)
    return layered(dynamics, np.repeat(present, len(left), axis=0), usable, onward)


def spots_of(root: MDP, *given: Decisions | None) -> Spots:
    parts = [decisions for decisions in given if decisions]
    bound = [decisions.destination for decisions in parts if decisions.destination is not None]
    if not bound:
        return Spots(np.empty(0, int), None)
    if len(bound) < len(parts):
        raise InputError(
            "The demonstrations and the holdout must both have a `destination` column, or neither."
        )
    state = root.given.dynamics.state[np.concatenate([each.pair for each in parts])]
    return Spots(state, np.concatenate(bound))


def locate(mdp: MDP, decisions: Decisions) -> Decisions:
    """Decisions in the pairs of the given MDP, in those of `mdp`."""
    root, pair = mdp.root.dynamics, (seen := recalled(mdp.root, decisions)).pair
    if mdp.unrolled:
        total = totals_before(mdp.root, mdp.totals.rule, seen) if mdp.totals else None
        state = mdp.unrolled.find(root.state[pair], decisions.destination, decisions.step, total)
        if mdp.totals and state.min(initial=0) < 0:
            where = mdp.root.name(root.state[pair[state.argmin()]])
            raise InputError(
                f"total: a decision in state {where} follows a step that the transitions do not have."
            )
        pair = np.where((state < 0) | (pair < 0), -1, mdp.pairs(state, root.action[pair]))
    if pair.min(initial=0) < 0:
        raise ValueError("its decisions do not fit the rest")  # a reader would have refused them
    return replace(decisions, n_pairs=mdp.dynamics.n_pairs, pair=pair, destination=None)


def as_given(mdp: MDP, decisions: Decisions) -> Decisions:
    """The inverse of `locate`."""
    if mdp is mdp.given:
        return decisions
    bound = mdp.unrolled.destination if mdp.unrolled else None
    bound = None if bound is None else bound[mdp.dynamics.state[decisions.pair]]
    pair = mdp.origin.pair[decisions.pair].astype(np.int32)
    return replace(decisions, n_pairs=mdp.given.dynamics.n_pairs, pair=pair, destination=bound)


def _openings(mdp: MDP, study: Study) -> Ints:
    """The states in which its episodes, and any paths that were compared, begin."""
    each = (locate(mdp, seen) for seen in (study.decisions, study.holdout) if seen)
    found = [mdp.dynamics.state[seen.pair[seen.firsts]] for seen in each]
    if study.comparisons:
        paths = recalled_paths(mdp.root, study.comparisons.paths)
        keys = mdp.unrolled.keys if mdp.unrolled else np.arange(mdp.dynamics.n_states)
        layer, state = np.divmod(keys, mdp.root.dynamics.n_states)
        is_first = layer % ((mdp.horizon or 0) + 1) == 0
        found.append(np.flatnonzero(is_first & np.isin(state, paths.state[paths.step == 0])))
    return np.concatenate(found)


def unrolled_study(study: Study, horizon: int | None, may_share: bool, rule: Rule | None = None) -> Study:
    """From one whose MDP is the `root`, and whose decisions are as given."""
    root, held = study.mdp, study.holdout
    mdp = unroll(root, horizon, spots_of(root, study.decisions, held), may_share)
    if rule:
        mdp = with_totals(mdp, rule, _openings(mdp, study))
    return replace(study, mdp=mdp, decisions=locate(mdp, study.decisions), holdout=held and locate(mdp, held))
