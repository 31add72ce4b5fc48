"""The default prior of feature weights: Student's t about 0, with a scale for each that cannot crush it.

A weight's scale is what moves a typical difference between actions by LOG_ODDS. Choices can show that this is far
too little, as when the typical difference is to an option that nobody takes. So the scale is widened, never
narrowed, to MARGIN times the weight's extent in the likelihood. For a normal likelihood, a weight's own prior then
moves it by at most 0.01 standard errors.
"""

from dataclasses import replace

import numpy as np

from irlx.arrays import Floats
from irlx.model.geometry.peaks import Report
from irlx.model.geometry.sensitivity import ROUNDING, Effects, responses
from irlx.model.geometry.surface import Surface
from irlx.model.geometry.survey import Survey
from irlx.model.geometry.thinning import on_a_sample
from irlx.model.priors import StudentT
from irlx.model.problem import Problem

STANDARD = StudentT(df=4, loc=0, scale=1)  # of each weight divided by its scale
LOG_ODDS, MARGIN = 5, 4


def surface_of(problem: Problem) -> Surface:
    """The likelihood with all but the weights at the means of their priors."""
    return Surface.around(problem, problem.parameters.values())


def thinned_survey(problem: Problem, report: Report) -> Survey:
    """Of many one-step choices it may take a sample. Its region is then wider, with the same sides open."""

    def left_open(survey: Survey) -> Floats:
        basis, unit = survey.surface.basis, survey.surface.unit
        blind = unit * np.linalg.svd(basis / unit[:, None])[0].T[basis.shape[1] :]
        return np.vstack([blind, -blind, *(basis @ way.step for ways in survey.ways_out for way in ways)])

    return on_a_sample(problem, lambda sample: Survey.of(surface_of(sample), report), left_open)


def default_scale(problem: Problem, survey: Survey | None = None) -> Floats:
    """(k,) in the units of the problem's weights. It depends on the counts, so hold it fixed to calibrate."""
    survey = survey or Survey.of(surface_of(problem))
    first = LOG_ODDS * survey.surface.unit
    wider = np.maximum(MARGIN * survey.region.extent / first, 1)
    return first * 2 ** (np.ceil(8 * np.log2(wider)) / 8)  # in steps, to hide the search's last digits


def scale_in_advance(problem: Problem) -> Floats:
    """(k,) from no data: the weights together move a typical difference between two actions by LOG_ODDS."""
    planner, basis, dynamics = problem.planner.fresh(), problem.basis, problem.dynamics
    values = responses(planner, planner.any_plan, basis.columns, 1.0)
    rival = np.argsort(dynamics.state + np.random.default_rng(0).random(dynamics.n_pairs))
    rounding = ROUNDING * np.abs(values).max(axis=1) + basis.rounding
    neighbours = np.diff(values[:, rival])[:, np.diff(dynamics.state) == 0]
    size = Effects(neighbours, rounding).typical()
    eta = problem.model.eta_prior.moments()[0]
    return LOG_ODDS / np.sqrt(basis.n_weights) / eta / np.where(size > 0, size, basis.magnitudes())


def with_default_prior(problem: Problem, scale: Floats) -> Problem:
    """The problem whose weights are those of `problem` divided by `scale` (k,), each with the STANDARD prior."""
    return replace(problem.times(scale), model=replace(problem.model, prior=STANDARD))
