"""How `hmc` samples a population and its subjects."""

from dataclasses import replace

import numpy as np

from irlx.mcmc.context import Context
from irlx.mcmc.posterior import Posterior
from irlx.methods.base import ConvergingSampler
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.methods.hierarchy.modes import ModesWarmUp
from irlx.methods.hierarchy.search import can_search
from irlx.methods.hierarchy.warm_up import WarmUp
from irlx.model.each_subject import Subjects
from irlx.model.geometry.redundancy import redundancy
from irlx.model.problem import Problem


def sample_population(
    method: ConvergingSampler, problem: Problem, explore: bool, rng: np.random.Generator, context: Context
) -> Posterior:
    """If it is to `explore`, and the subjects plan, it first searches for modes."""
    subjects = Subjects(problem)
    blind = redundancy(problem).directions if problem.basis.family == "features" else None
    chains = [PopulationChain(subjects, own, blind) for own in rng.spawn(method.chains)]
    layout = chains[0].shared.layout
    if not (explore and method.burn_in and can_search(chains[0])):
        return method.converge(layout, chains, WarmUp(chains), rng, context)
    posterior = method.converge(layout, chains, warm_up := ModesWarmUp(chains, rng), rng, context)
    said = (*posterior.diagnostics.objections, *warm_up.objections())
    return replace(posterior, diagnostics=posterior.diagnostics._replace(objections=said))
