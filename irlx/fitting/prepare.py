"""From what the user asked for to the problem that a method is given, and its estimate."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from irlx.analysis.menus import Menus, in_time_order
from irlx.arrays import Floats
from irlx.cores import usable_cores
from irlx.data.study import Study
from irlx.envs.scenario import Stream
from irlx.errors import InputError
from irlx.fitting.discount import representative, rival_gamma
from irlx.fitting.written.identification import Ridges, unidentified
from irlx.mcmc.context import THOROUGH, Progress
from irlx.methods import Context, Estimate, Method, check_method, run_method
from irlx.model.config import dump
from irlx.model.default_prior import default_scale, thinned_survey, with_default_prior
from irlx.model.following_prior import following_gamma, in_fixed_units
from irlx.model.geometry.offsets import for_planning
from irlx.model.geometry.peaks import Report
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.geometry.profile import Profile
from irlx.model.geometry.redundancy import redundancy
from irlx.model.geometry.surface import Surface
from irlx.model.geometry.survey import Survey
from irlx.model.outline import Outline
from irlx.model.priors import Fixed
from irlx.model.problem import Problem
from irlx.model.rewards import RewardBasis
from irlx.model.sandwich import widened
from irlx.model.specification import Specification
from irlx.model.utility import reward_rows
from irlx.model.written.basis import shown_rows
from irlx.model.written.problem import WrittenProblem
from irlx.text import listed, short


@dataclass(frozen=True, eq=False)
class Recipe(Specification):
    """How to fit any decisions."""

    method: Method
    own_prior: bool  # whether the user set it
    seed: int
    scale: Floats | None = None  # (k,) of the default prior of features, if it was set before the data
    gamma_stated: bool = True


@dataclass(frozen=True, eq=False)
class Setup:
    """The problem that a method is given. Its weights are the user's times `scale`, and may lack features' offsets."""

    problem: Problem
    rows: pd.DataFrame  # the labels of each reward that is shown
    features: Floats | None  # (rows, k) in the user's units; None if each row has its own weight
    names: list[str] | None  # of the features
    scale: Floats  # (k,)
    scaled: bool = False  # whether that was chosen
    survey: Survey | None = None  # that the default prior of features came from, in the user's units
    profile: Profile | None = None  # of an unknown gamma, with features
    log_units: Floats | None = None  # (knots, k) of the prior that followed it, over the problem's units

    def in_units(self, units: Floats, problem: Problem, survey: Survey | None = None) -> "Setup":
        """Every weight has the same prior or bounds, so `problem` measures each in one of `units` (k,)."""
        assert self.features is not None and not self.scaled
        return replace(self, problem=problem, scale=1 / units, scaled=True, survey=survey)


def refuse_ignored(method: Method, outline: Outline, explicit: Iterable[str]) -> None:
    """Refuse the keys that the user set and that would change nothing."""
    if getattr(method, "penalised", False):
        raise InputError(
            "method.penalised is for irlx run. For a fit with a prior, use method=hmc agent=soft_bellman."
        )
    model = outline.model
    reasons = {key: f"method={method.name} {clause}" for key, clause in method.ignored(outline).items()}
    if model.agent.noise_prior(model.eta_prior) is not model.eta_prior:
        reason = f"agent={model.agent.name} has {model.agent.noise_name} in place of eta"
        reasons.setdefault("eta_prior", reason)
    if said := [f"{key} would be ignored: {reasons[key]}." for key in explicit if key in reasons]:
        raise InputError(f"{' '.join(said)} Leave {'it' if len(said) == 1 else 'them'} out.")


def estimate(
    study: Study, recipe: Recipe, threads: int | None, show: Progress, basis: RewardBasis | None = None
) -> tuple[Setup, Estimate]:
    """A user's own fit has its `basis` already, and is told of redundant features before the wait."""
    problem, seen = recipe.problem_of(study, basis), study.decisions
    check_method(recipe.method, problem.outline)  # only the planner knows of loops
    switches = seen.independent and problem.variation.classes.per == "step"
    if switches and not in_time_order(seen, Menus.of(problem), problem.dynamics.action):
        raise InputError(
            "types_per=step needs each subject's decisions in the order of time, and these rows are sorted by what "
            "was chosen, or are paths that --independent takes apart."
        )
    names, ones = study.features and study.features.names, np.ones(problem.basis.n_weights)
    if isinstance(problem, WrittenProblem):
        setup = Setup(
            problem,
            shown_rows((study.original or study).mdp, problem.basis.written.keys)[0],
            None,
            None,
            ones,
        )
        if basis:
            show(0, 1, "looking for what is not identified")
            _name_unidentified(problem)
    else:
        setup = Setup(problem, *reward_rows(study, problem.basis.family), names, ones)
    if names and not problem.model.written:
        planned = for_planning(problem)
        if basis:
            _name_redundant(planned, names)
        setup = _with_units(setup, planned, recipe, partial(show, 0, 1))
    context = Context(threads or usable_cores(), progress=show, **THOROUGH)
    found = run_method(recipe.method, setup.problem, Stream.METHOD.of(recipe.seed), context)
    if study.is_weighted and found.posterior and found.model:
        posterior = widened(replace(setup.problem, model=found.model), found.posterior)
        found = replace(found, posterior=posterior)
    return _at_one_gamma(setup, found) if problem.model.gamma else (setup, found)


def _name_redundant(problem: Problem, names: list[str]) -> None:
    """Before the wait. The answer says it again."""
    if lost := [repr(short(names[j])) for j in np.flatnonzero(redundancy(problem).involved)]:
        logging.getLogger("irlx").warning(
            f"These data cannot identify the weight of {listed(lost)}: alone or combined, "
            "such weights can change without changing any choice. Drop a redundant feature."
        )


def _name_unidentified(problem: WrittenProblem) -> None:
    """Likewise, near the peak of the subjects as one agent."""
    rng, written = np.random.default_rng(0), problem.basis.written
    peak = pooled_peak(problem, 1, rng)[1]["weights"]
    lost = Ridges.at(problem, peak * (1 + 0.02 * rng.normal(size=(3, len(peak))))).moved(problem.scales == 1)
    owners = (
        written.parameters[term.parameter] for term, holds in zip(written.terms, lost, strict=True) if holds
    )
    tabular = written.parameters[0].role == "reward"  # then eta's prior sets their unit, as it always does
    if names := list(
        dict.fromkeys(x.name for x in owners if x.role != "reward" and (x.name, tabular) != ("eta", True))
    ):
        logging.getLogger("irlx").warning(f"{unidentified(names)} Fix one with --set, or drop it.")


def _at_one_gamma(setup: Setup, found: Estimate) -> tuple[Setup, Estimate]:
    """With units that no longer follow gamma, and an estimate whose gamma and weights belong together."""
    problem, posterior = setup.problem, found.posterior
    assert posterior
    if (log_units := problem.model.log_units) is not None:
        posterior, scale = in_fixed_units(posterior, log_units)
        plain = replace(problem, model=replace(problem.model, log_units=None))
        middle = plain.parameters.values(gamma=np.median(posterior.draws["gamma"]))
        survey = Survey.of(Surface.around(plain, middle))
        problem = plain.times(scale)
        setup = replace(setup.in_units(scale, problem, survey), log_units=log_units - np.log(scale))
        if rival := rival_gamma(problem, setup.profile, posterior, survey.top.log_density):
            posterior = posterior.objecting(rival)
    posterior, notes = representative(posterior)
    centre = Estimate.from_posterior(problem, posterior)
    changed = {name: getattr(centre, name) for name in ("policy", "weights", "model", "values", "converged")}
    return setup, replace(found, **changed, posterior=posterior, notes=(*found.notes, *notes))


def _with_units(setup: Setup, planned: Problem, recipe: Recipe, report: Report) -> Setup:
    """`planned` lacks the features' offsets. Unless the user set a prior, choose each weight's unit."""
    model, method = planned.model, recipe.method
    birl = dump(method) if method.name == "birl" else {}
    problem = setup.problem if birl.get("likelihood") == "printed" else planned  # that responds to offsets
    setup = replace(setup, problem=problem, profile=Profile.of(problem, report) if model.gamma else None)
    if recipe.own_prior:
        return setup
    if setup.profile:
        return replace(setup, problem=following_gamma(problem, setup.profile))
    if "prior" in method.ignored(problem.outline):
        return setup.in_units(units := 1 / _spread(problem), problem.times(units))
    assumed = replace(model, eta_prior=Fixed(value=birl["confidence"])) if birl else model
    survey = thinned_survey(replace(problem.fresh(), model=assumed), report)
    scale = default_scale(problem, survey) if recipe.scale is None else recipe.scale
    return setup.in_units(scale, with_default_prior(problem, scale), survey)


def _spread(problem: Problem) -> Floats:
    """(k,) each column's standard deviation. A constant column has its size in place of that."""
    size = problem.basis.magnitudes()
    relative = (problem.basis.matrix[problem.planner.network.real].toarray() / size).std(axis=0)
    return size * np.where(relative > 1e-15, relative, 1.0)
