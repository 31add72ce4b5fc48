"""Where episodes begin, in the fitted world and in others."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.belief import Belief
from irlx.arrays import Bools, Floats, Ints
from irlx.data.mdp import MDP, PREVIOUS
from irlx.data.running import Rule
from irlx.data.study import Study
from irlx.data.totals import with_totals
from irlx.data.unroll import Spots, unroll
from irlx.errors import InputError
from irlx.mdp.endings import NEVER, steps_to
from irlx.model.geometry.surface import can_share_network


class Start(NamedTuple):
    spots: Spots
    chances: Floats
    step: Ints | int = 0  # before a horizon, a record's first decision may come later


def _spots(mdp: MDP, states: Ints) -> Spots:
    bound = mdp.unrolled.destination if mdp.unrolled else None
    return Spots(mdp.origin.state[states], None if bound is None else bound[states])


def openers(mdp: MDP) -> Ints:
    """The states in which an episode could begin."""
    able = ~mdp.dynamics.terminal
    for name, column in mdp.context.items():
        able = able & (column.codes < 0 if name in PREVIOUS else (column.codes == 0) | (name != "step"))
    if totals := mdp.totals:
        able = able & (totals.values[totals.code] == totals.rule.start)
    return np.flatnonzero(able)


def start_shares(study: Study) -> Floats:
    """(S,) where the episodes began. Each independent decision is an episode. With none, any start is as likely.

    Of a ranking, only the first stage is a menu that was met.
    """
    seen, dynamics = study.decisions, study.mdp.dynamics
    rows = slice(None) if seen.independent and not study.coding else seen.firsts
    mass = np.bincount(dynamics.state[seen.pair[rows]], seen.count[rows], dynamics.n_states)
    mass = mass if len(seen.pair) else np.bincount(openers(study.mdp), minlength=dynamics.n_states)
    return mass / mass.sum()


def observed_start(study: Study) -> Start:
    shares = start_shares(study)
    states, step = np.flatnonzero(shares), study.mdp.context.get("step")
    return Start(_spots(study.mdp, states), shares[states], step.codes[states] if step else 0)


def _carried(spots: Spots, origin: MDP, onto: MDP) -> tuple[Spots, Bools]:
    """`spots` of `origin` in `onto`, by their labels, and which of them are there and offer an action."""
    label = onto.states.find(pd.Series(origin.states.names))[origin.place]
    task = np.full(len(label), -1 if len(onto.tasks or [0]) > 1 else 0)
    if onto.tasks and origin.tasks:
        task = onto.tasks.find(pd.Series(origin.tasks.names))[origin.task]
    place = onto.in_task(label, task)
    new = Spots(place[spots.state], None if spots.destination is None else place[spots.destination])
    found = (new.state >= 0) & ~onto.dynamics.terminal[new.state]
    return new, found if new.destination is None else found & (new.destination >= 0)


def moved(start: Start, origin: MDP, onto: MDP) -> tuple[Start, list[str]]:
    """`start` in `onto`, and the names of the states that have no place there."""
    spots, found = _carried(start.spots, origin, onto)
    return start._replace(spots=spots), [origin.name(s) for s in np.unique(start.spots.state[~found])]


def _under_way(root: MDP, spots: Spots, most: Ints | int) -> Bools:
    assert spots.destination is not None
    goals, goal = np.unique(spots.destination, return_inverse=True)
    steps = steps_to(root.dynamics, goals)[goal, spots.state]
    return (steps > 0) & (steps <= most)


def set_out(
    belief: Belief, root: MDP, start: Start, rule: Rule | None, may_share: bool
) -> tuple[MDP, Floats]:
    """`root` unrolled as the fit's MDP was, and `start` over its states (S,). With memory, it has those openings."""
    fitted, spots, model = belief.study.mdp, start.spots, belief.model
    if spots.destination is not None:
        if not (able := _under_way(root.given, spots, (fitted.horizon or NEVER - 1) - start.step)).all():
            here, there = (root.given.name(x[able.argmin()]) for x in (spots.state, spots.destination))
            raise InputError(
                f"No trip can start in {here} for {there}: that is where it is, or it cannot be reached."
            )
        # The policy is given for the fit's states too, where they still lead to their destinations.
        acting = _spots(fitted, np.flatnonzero(~fitted.dynamics.terminal))
        more, found = _carried(acting, fitted.given, root.given)
        assert more.destination is not None
        state, bound = more.state[found], more.destination[found]
        kept = _under_way(root.given, Spots(state, bound), NEVER - 1)
        spots = Spots(np.r_[spots.state, state[kept]], np.r_[spots.destination, bound[kept]])
    shares = model is not None and not model.learns and can_share_network(model, belief.variation.classes)
    mdp = unroll(root, fitted.horizon, spots, shares and may_share)
    state = origin = (
        np.searchsorted(root.remembered.keys, start.spots.state) if root.remembered else start.spots.state
    )
    state = mdp.unrolled.find(state, start.spots.destination, start.step) if mdp.unrolled else state
    if rule:
        mdp = with_totals(mdp, rule, state)
        assert mdp.unrolled
        state = mdp.unrolled.find(origin, start.spots.destination, start.step)
    return mdp, np.bincount(state, start.chances, mdp.dynamics.n_states).astype(float)
