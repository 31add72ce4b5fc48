"""Hamiltonian Monte Carlo over every parameter, with gradients through the planner."""

import numpy as np
from pydantic import Field

from irlx.mcmc.context import Context
from irlx.mcmc.hamiltonian.tuning import Tuner
from irlx.mcmc.posterior import Posterior
from irlx.mdp.dynamics import LIMITS
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, too_large, unserved
from irlx.model.agents.epsilon_greedy import EpsilonGreedy
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.demands import DEMANDS, LOOPS, ROUTES
from irlx.model.density import PosteriorDensity
from irlx.model.outline import Outline
from irlx.model.population import Population
from irlx.model.priors import Beta, Normal, StudentT
from irlx.model.priors.standard import Standard
from irlx.model.problem import Problem

SMOOTH_UP_TO = 0.96  # gamma: beyond it, tabular rewards too have modes that chains seldom cross between


class HMC(ConvergingSampler):
    name = "hmc"
    any_evidence = any_population = any_types = any_gamma = any_formula = True
    meets = DEMANDS
    samples: int = Field(400, ge=1, le=MAX_STEPS)
    burn_in: int = Field(150, ge=0)

    def refusal(self, outline: Outline) -> str | None:
        unfit = unserved(
            outline,
            (*LOGIT_AGENTS, EpsilonGreedy),
            (Beta, Normal, StudentT, Standard),
            specialist=False,
        )
        if LOOPS in outline.demands and isinstance(outline.model.prior, Beta):
            return f"cannot serve prior=beta and {LOOPS}: positive rewards would give infinite values"
        if (outline.population or outline.types) and outline.model.noise.name != "eta":
            return f"serves several agents with agent={outline.model.agent.name} only in irlx fit"
        if outline.population:
            return unfit or super().refusal(outline) or _population_refusal(outline, outline.population)
        written = outline.model.written
        most = 5_000_000 if ROUTES in outline.demands or (written and written.total) else 200_000
        most = LIMITS.pairs if outline.family == "features" and not outline.plans else most
        return unfit or super().refusal(outline) or too_large("pairs", outline.size.pairs, most)

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        if not any(problem.variation):
            return Estimate.from_posterior(problem, self._one_agent(problem, rng, context))
        from irlx.methods import hierarchy, mixture  # one agent need not wait for them to load

        if not problem.population:
            return mixture.sample_types(self, mixture.summed_out, problem, rng, context)
        if problem.population.kind == "separate":
            return Estimate.from_posterior(
                problem, hierarchy.separately(self._one_agent, problem, rng, context)
            )
        return hierarchy.sample_population(self, problem, _explores(problem, context), rng, context)

    def _one_agent(self, problem: Problem, rng: np.random.Generator, context: Context) -> Posterior:
        if type(problem.model.agent) is EpsilonGreedy:
            from irlx.methods import refraction

            if refraction.serves(problem):
                chains = [refraction.RefractionChain(problem, own) for own in rng.spawn(self.chains)]
                return self.converge(problem.parameters, chains, refraction.anneal, rng, context)
        tuner = Tuner(PosteriorDensity(problem), self.chains, _explores(problem, context), rng)
        return self.converge(problem.parameters, tuner.chains, tuner.warm_up, rng, context)


def _explores(problem: Problem, context: Context) -> bool:
    """Rewards by pair can explain any policy, so their posterior is all of a piece unless gamma is near 1."""
    family, patient = problem.basis.family, problem.planner.gamma > SMOOTH_UP_TO or bool(problem.model.gamma)
    return patient or family == "features" or (family == "state" and context.explore)


def _population_refusal(outline: Outline, population: Population) -> str | None:
    k, kind = outline.n_weights, population.kind
    most = 30 if kind == "correlated" else 100 if outline.family == "features" and kind == "normal" else 1000
    work = population.size * k * k
    limit = too_large("weights", k, most) or too_large("subjects times weights squared", work, 25_000_000)
    return limit and f"with population={kind} {limit}. To fit one agent, set population=pooled"
