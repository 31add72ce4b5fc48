"""Changes of feature weights that alter none of the observed choices' chances, found before any fitting."""

import numpy as np

from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.sensitivity import Blind, Effects, blind, generic_effects
from irlx.model.geometry.surface import visited_pairs
from irlx.model.geometry.thinning import on_a_sample
from irlx.model.problem import Problem

GAMMAS = (0.85, 0.97)  # an unknown one: a change must go unseen at both, and neither hides a distant prize


def redundancy(problem: Problem) -> Blind:
    """In the problem's own units."""
    return on_a_sample(problem, _redundancy, lambda found: found.directions, level=True)


def _redundancy(problem: Problem) -> Blind:
    problem, values = problem.fresh(), problem.parameters.values()
    each = []
    for gamma in GAMMAS if problem.model.gamma else GAMMAS[:1]:
        known = as_choices(problem, {"gamma": np.array(gamma)})
        columns, bias = known.basis.columns, float(values["present_bias"])
        effects = generic_effects(known.planner, columns, bias, known.basis.rounding)
        each.append(effects.at(visited_pairs(known)))
    contrasts, rounding = zip(*each, strict=True)
    return blind(Effects(np.hstack(contrasts), np.max(rounding, axis=0)))
