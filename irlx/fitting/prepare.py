"""From what the user asked for to the problem that a method is given, and its estimate."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from irlx.analysis.comparisons import evidence_of
from irlx.arrays import Floats
from irlx.cores import usable_cores
from irlx.envs.scenario import Stream
from irlx.errors import InputError
from irlx.files.study import Study
from irlx.fitting.unknowns import Unknowns
from irlx.mcmc.context import THOROUGH, Progress
from irlx.methods import Context, Estimate, Method, check_method, run_method
from irlx.model.config import dump
from irlx.model.default_prior import default_scale, surface_of, with_default_prior
from irlx.model.geometry.offsets import for_planning
from irlx.model.geometry.peaks import Report
from irlx.model.geometry.survey import Survey
from irlx.model.population import Population
from irlx.model.priors import Fixed
from irlx.model.problem import Model, Outline, Problem
from irlx.model.rewards import Family
from irlx.model.types import Types


class Recipe(NamedTuple):
    """How to fit any decisions."""

    gamma: float
    family: Family
    method: Method
    model: Model
    own_prior: bool  # whether the user set it
    seed: int
    population: Population | None
    types: Types | None = None
    scale: Floats | None = None  # (k,) of the default prior of features, if it was set before the data


class Setup(NamedTuple):
    problem: Problem
    unknowns: Unknowns
    survey: Survey | None = None  # that the default prior of features came from, in the user's units


def refuse_ignored(method: Method, outline: Outline, explicit: Iterable[str]) -> None:
    """Refuse the keys that the user set and that would change nothing."""
    if getattr(method, "penalised", False):
        raise InputError(
            "method.penalised is for irlx run. For a fit with a prior, use method=hmc agent=soft_bellman."
        )
    model = outline.model
    reasons = {key: f"method={method.name} {clause}" for key, clause in method.ignored(outline).items()}
    if model.noise.prior is not model.eta_prior:
        reasons.setdefault(
            "eta_prior", f"agent={model.agent.name} has {model.agent.noise_name} in place of eta"
        )
    if said := [f"{key} would be ignored: {reasons[key]}." for key in explicit if key in reasons]:
        raise InputError(f"{' '.join(said)} Leave {'it' if len(said) == 1 else 'them'} out.")


def estimate(
    study: Study, unknowns: Unknowns, recipe: Recipe, threads: int | None, show: Progress
) -> tuple[Setup, Estimate]:
    planner, decisions = study.mdp.planner(recipe.gamma), study.decisions
    problem = Problem(
        planner,
        unknowns.basis,
        decisions.counts(),
        recipe.model,
        evidence_of(study, recipe.gamma, recipe.family),
        decisions,
        recipe.population,
        recipe.types,
    )
    check_method(recipe.method, problem.outline)  # only the planner knows of loops
    setup = prepare(problem, unknowns, recipe, partial(show, 0, 1))
    context = Context(threads or usable_cores(), progress=show, **THOROUGH)
    return setup, run_method(recipe.method, setup.problem, Stream.METHOD.of(recipe.seed), context)


def prepare(problem: Problem, unknowns: Unknowns, recipe: Recipe, report: Report) -> Setup:
    """Take the offsets out of features, and unless the user set a prior, choose each weight's unit."""
    if unknowns.features is None:
        return Setup(problem, unknowns)
    model, method = problem.model, recipe.method
    birl = dump(method) if method.name == "birl" else {}
    if birl.get("likelihood") != "printed":  # which responds to the level of a reward
        problem = for_planning(problem)
        unknowns = replace(unknowns, basis=problem.basis)
    if recipe.own_prior:
        return Setup(problem, unknowns)
    if "prior" in method.ignored(problem.outline):
        unknowns = unknowns.in_units(1 / _spread(problem))
        return Setup(replace(problem, basis=unknowns.basis), unknowns)
    assumed = replace(model, eta_prior=Fixed(value=birl["confidence"])) if birl else model
    survey = Survey.of(surface_of(replace(problem.fresh(), model=assumed)), report)
    scale = default_scale(problem, survey) if recipe.scale is None else recipe.scale
    problem = with_default_prior(problem, scale)
    return Setup(problem, unknowns.in_units(scale), survey)


def _spread(problem: Problem) -> Floats:
    """(k,) each column's standard deviation. A constant column has its size in place of that."""
    size = problem.basis.magnitudes()
    relative = (problem.basis.matrix[problem.planner.network.real].toarray() / size).std(axis=0)
    return size * np.where(relative > 1e-15, relative, 1.0)
