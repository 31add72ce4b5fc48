"""From what the user asked for to the problem that a method is given."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.errors import InputError
from irlx.fitting.unknowns import Unknowns
from irlx.mdp.dynamics import EXIT
from irlx.methods import Method
from irlx.model.agents import AGENTS
from irlx.model.config import dump
from irlx.model.default_prior import default_scale, surface_of, with_default_prior
from irlx.model.geometry.offsets import without_offsets
from irlx.model.geometry.peaks import Report
from irlx.model.geometry.survey import Survey
from irlx.model.priors import Fixed
from irlx.model.problem import Outline, Problem


class Setup(NamedTuple):
    problem: Problem
    unknowns: Unknowns
    survey: Survey | None = None  # that the default prior of features came from, in the user's units


def refuse_ignored(method: Method, outline: Outline, explicit: Iterable[str]) -> None:
    """Refuse the keys that the user set and that would change nothing."""
    model = outline.model
    reasons = {key: f"method={method.name} {clause}" for key, clause in method.ignored(outline).items()}
    if model.noise.prior is not model.eta_prior:
        reasons.setdefault(
            "eta_prior", f"agent={model.agent.name} has {model.agent.noise_name} in place of eta"
        )
    if said := [f"{key} would be ignored: {reasons[key]}." for key in explicit if key in reasons]:
        raise InputError(f"{' '.join(said)} Leave {'it' if len(said) == 1 else 'them'} out.")


def prepare(problem: Problem, unknowns: Unknowns, method: Method, own_prior: bool, report: Report) -> Setup:
    """Take the offsets out of features, and unless the user set a prior, choose each weight's unit."""
    if unknowns.features is None:
        return Setup(problem, unknowns)
    model, birl = problem.model, dump(method) if method.name == "birl" else {}
    # A plug-in's agent, like the printed likelihood, may respond to the level of a reward.
    if model.agent.name in AGENTS.built_in and birl.get("likelihood") != "printed":
        basis = without_offsets(problem.planner.fresh(), problem.basis, model.present_bias != 1)
        problem, unknowns = replace(problem, basis=basis), replace(unknowns, basis=basis)
    if own_prior:
        return Setup(problem, unknowns)
    if "prior" in method.ignored(problem.outline):
        unknowns = unknowns.in_units(1 / _spread(problem))
        return Setup(replace(problem, basis=unknowns.basis), unknowns)
    assumed = replace(model, eta_prior=Fixed(value=birl["confidence"])) if birl else model
    survey = Survey.of(surface_of(replace(problem.fresh(), model=assumed)), report)
    scale = default_scale(problem, survey)
    problem = with_default_prior(problem, scale)
    return Setup(problem, unknowns.in_units(scale), survey)


def _spread(problem: Problem) -> Floats:
    """(k,) each column's standard deviation. A constant column has its size in place of that."""
    size = problem.basis.magnitudes()
    relative = (problem.basis.matrix[problem.dynamics.action != EXIT].toarray() / size).std(axis=0)
    return size * np.where(relative > 1e-15, relative, 1.0)
