"""Whether guessed transitions, and not the choices, decided the weights.

A pair that nobody took may be guessed to lead near a great prize. Its being shunned then says that the prize repels,
against all other choices, and no widening round that fit finds the truth. So we drop the states whose choices depend
most on the draw of the transitions, then those with an untried action too, and see whether the rest ask for quite
other weights. We also fit under the outcomes that were seen alone, as a trace of a guess can swamp a distant prize.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from irlx.arrays import Floats
from irlx.mcmc.posterior import Values
from irlx.mdp.endings import NEVER, steps_to_end
from irlx.mdp.estimate import as_seen
from irlx.mdp.planner import Planner
from irlx.model.geometry.peaks import Peak, climb
from irlx.model.geometry.surface import Surface
from irlx.model.parameters import TRANSITIONS
from irlx.model.problem import Problem

DRAWS = 12  # of the transitions
SWAYED = 3.0  # nats that the draws cost in one state
FALSE_ALARMS = 0.01
GROSS, GROSS_SHARE = 12.0, 0.2  # nats, and of all that the weights explain
SMOOTHED = (
    "Guessed transitions decided the weights: with only the outcomes that were seen, other weights fit better by "
    "{:.0f} nats. Give --transitions, or log the actions that were never taken."
)
GUESSED = (
    "Guessed transitions decided the weights: without the {:,.0f} decisions that depend most on them, other weights "
    "fit the rest better by {:.0f} nats. Give --transitions, or log the actions that were never taken."
)


def _top(surface: Surface, *starts: Floats) -> Peak:
    return max((climb(surface, z, lambda _: None) for z in starts), key=lambda peak: peak.log_density)


def _log_all_tried(surface: Surface, z: Floats) -> float:
    """Roughly, of the chance that every action is taken in each state that has decisions."""
    dynamics = surface.problem.dynamics
    expected = dynamics.sum_by_state(surface.problem.counts)[dynamics.state] * np.exp(surface.respond(z)[1])
    return float(np.log(1e-300 - np.expm1(-expected[surface.problem.counts > 0])).sum())


def guess_objection(problem: Problem, values: Values) -> str | None:
    """For feature weights, with the other parameters at `values`. Subjects are pooled."""
    known, dynamics = replace(problem, other_evidence=()).at(values), problem.dynamics
    own = {name: x for name, x in values.items() if name in known.parameters.shapes}
    log_policy, draws = known.log_policy(**own), np.arange(1.0, 1 + DRAWS)
    others = known.log_policy(**own | {"weights": np.tile(own["weights"], (DRAWS, 1)), TRANSITIONS: draws})
    apart = dynamics.sum_by_state(np.nan_to_num(np.exp(log_policy) * (log_policy - others))).mean(axis=0)
    cost = dynamics.sum_by_state(problem.counts) * apart
    untried = dynamics.sum_by_state(1.0 * (dynamics.real & (problem.counts == 0))) > 0
    whole = Surface.around(known, own)
    fitted = np.linalg.lstsq(whole.basis, own["weights"] - whole.origin, rcond=None)[0]
    for all_tried in (False, True) if whole.size else ():
        dropped = (cost > SWAYED) | (untried & all_tried)
        kept = problem.counts * ~dropped[dynamics.state]
        if not 0 < kept.sum() < problem.counts.sum():
            continue
        rest, fitted = replace(whole, problem=replace(known, counts=kept)), _top(whole, fitted).z
        top = _top(rest, fitted, rest.start)
        gain = top.log_density - rest.log_density(fitted)
        if all_tried:  # these states were picked by their choices, so the likelihood must be given that
            gain -= _log_all_tried(rest, top.z) - _log_all_tried(rest, fitted)
        # Other weights gain something by chance, and by fitting the error that is left in the transitions.
        if gain > chdtri(whole.size, FALSE_ALARMS) / 2 + cost[~dropped].sum():
            return GUESSED.format(problem.counts.sum() - kept.sum(), gain)
    return _as_seen_objection(known, own)


def _as_seen_objection(problem: Problem, values: Values) -> str | None:
    gamma, seen = problem.planner.gamma, as_seen(problem.dynamics)
    if seen is None or (gamma == 1 and steps_to_end(seen).max() == NEVER):
        return None
    surface = Surface.around(replace(problem, planner=Planner(seen, gamma)), values)
    if not surface.size:
        return None
    fitted = np.linalg.lstsq(surface.basis, values["weights"] - surface.origin, rcond=None)[0]
    if not np.isfinite(log_density := surface.log_density(fitted)):
        return None
    top = _top(surface, fitted, surface.start).log_density
    # The bare counts are noisy and the weights may be many, so only a gross loss counts.
    least = max(GROSS + chdtri(surface.size, 0.5), GROSS_SHARE * (top - surface.log_density(surface.start)))
    return SMOOTHED.format(top - log_density) if top - log_density > least else None
