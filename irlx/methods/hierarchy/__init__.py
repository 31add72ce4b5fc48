"""How `hmc` samples a population and its subjects."""

import numpy as np

from irlx.mcmc.context import Context
from irlx.mcmc.posterior import Posterior
from irlx.methods.base import ConvergingSampler
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.methods.hierarchy.warm_up import WarmUp
from irlx.model.each_subject import Subjects
from irlx.model.problem import Problem


def sample_population(
    method: ConvergingSampler, problem: Problem, explore: bool, rng: np.random.Generator, context: Context
) -> Posterior:
    subjects = Subjects(problem)
    chains = [PopulationChain(subjects, own) for own in rng.spawn(method.chains)]
    return method.converge(chains[0].shared.layout, chains, WarmUp(chains), rng, context)
