"""How `hmc` samples a population and its subjects."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import ConvergingSampler, Estimate
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.methods.hierarchy.modes import ModesWarmUp
from irlx.methods.hierarchy.search import can_search
from irlx.methods.hierarchy.separate import separately as separately
from irlx.methods.hierarchy.warm_up import WarmUp
from irlx.methods.mixture import Strategy, far_apart, follow
from irlx.methods.mixture.optima import search as search_optima
from irlx.model.each_subject import Subjects
from irlx.model.geometry.redundancy import redundancy
from irlx.model.problem import Problem

NOTABLE, SELDOM = 0.1, 0.01  # shares: of the normal that is cut off, and of steps with too much of it
CUT_OFF = (
    "About {:.0%} of the population's normal distribution would have infinite values, and is cut off. The weights and "
    "spreads are those of the whole normal, so they are not the subjects' mean and standard deviation."
)
CROWDED = (
    "In {:.0%} of the steps, nearly all of the population had infinite values, which the chains cannot weigh. The data "
    "may want loops that pay: try a gamma below 1."
)


def sample_population(
    method: ConvergingSampler, problem: Problem, explore: bool, rng: np.random.Generator, context: Context
) -> Estimate:
    """With types, it starts from the optima that they have with no population.

    Without, if it is to `explore` and the subjects plan, it first searches for modes.
    """
    subjects, rngs = Subjects(problem), rng.spawn(method.chains)
    linear = problem.basis.family == "features" and not problem.model.written
    blind = redundancy(problem).directions if linear else None
    found = search_optima(replace(problem, population=None), rng, context) if problem.types else None
    ends = far_apart(found, method.chains) if found else []
    starts = [end.values | {"eta": end.values["eta"][0]} for end in ends]  # the search holds eta
    chains = [PopulationChain(subjects, own, blind, start) for own, start in zip_longest(rngs, starts)]
    searches = explore and method.burn_in and can_search(chains[0])
    layout, warm_up = chains[0].shared.layout, ModesWarmUp(chains, rng) if searches else WarmUp(chains)
    if found:
        plan = Strategy(chains, warm_up, 1, found.confirmed, len(found.rivals) > 1)
        posterior, optima = follow(plan, found, method, layout, rng, context)
    else:
        posterior, optima = method.converge(layout, chains, warm_up, rng, context), None
    outside, crowded = np.mean([(one.outside / one.tried, one.crowded / one.tried) for one in chains], axis=0)
    said = [CROWDED.format(crowded)] if crowded > SELDOM else []
    posterior = posterior.objecting(*warm_up.objections(), *said)
    notes = (CUT_OFF.format(outside),) if outside > NOTABLE else ()
    return replace(Estimate.from_posterior(problem, posterior), notes=notes, optima=optima)
