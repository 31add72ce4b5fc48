"""How `hmc` samples a population and its subjects."""

from dataclasses import replace

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import ConvergingSampler, Estimate
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.methods.hierarchy.modes import ModesWarmUp
from irlx.methods.hierarchy.search import can_search
from irlx.methods.hierarchy.warm_up import WarmUp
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
    """If it is to `explore`, and the subjects plan, it first searches for modes."""
    subjects = Subjects(problem)
    blind = redundancy(problem).directions if problem.basis.family == "features" else None
    chains = [PopulationChain(subjects, own, blind) for own in rng.spawn(method.chains)]
    searches = explore and method.burn_in and can_search(chains[0])
    warm_up = ModesWarmUp(chains, rng) if searches else WarmUp(chains)
    posterior = method.converge(chains[0].shared.layout, chains, warm_up, rng, context)
    outside, crowded = np.mean([(one.outside / one.tried, one.crowded / one.tried) for one in chains], axis=0)
    posterior = posterior.objecting(
        *warm_up.objections(), *([CROWDED.format(crowded)] if crowded > SELDOM else [])
    )
    notes = (CUT_OFF.format(outside),) if outside > NOTABLE else ()
    return replace(Estimate.from_posterior(problem, posterior), notes=notes)
