"""What every method takes and returns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from irlx.arrays import Bools, Floats
from irlx.mcmc.context import Context
from irlx.mcmc.driver import Chain, Driver, WarmUp
from irlx.mcmc.posterior import Layout, Posterior, Values
from irlx.mcmc.recorder import Recorder
from irlx.model.outline import Outline
from irlx.model.priors import Gamma
from irlx.model.problem import Model, Problem
from irlx.settings import Component

MAX_STEPS = 10**9
LEAST_ETA_SHAPE = 0.1


class Errors(NamedTuple):
    kind: str
    dimension: float  # the number of parameters that were in effect estimated
    df: int | None = None  # the clusters less 1, if the errors rest on clusters
    weight_df: list[float] | None = None  # then, of Student's t for each weight's interval


@dataclass(frozen=True, eq=False)
class Estimate:
    policy: Floats  # (n,) the recommended policy
    weights: Floats | None = None  # (k,) the estimated reward, if the method has one
    model: Model | None = None  # what the method assumed, if it has a likelihood
    values: Values | None = None  # the estimate of each parameter of that model, the weights among them
    posterior: Posterior | None = None  # from samplers
    covariance: Floats | None = None  # (k, k) from `maxent`; NaN for weights that are not identified
    errors: Errors | None = None  # how that covariance was estimated
    unbounded: Bools | None = None  # (k, 2) whether the likelihood never falls as a weight goes down, or up
    limits: Floats | None = None  # (k, 2) from `maxent`: the interval of a weight with one bound, else NaN
    shifts: Values | None = None  # for estimated transitions, as in `model.transition_uncertainty`
    optima: dict[str, float | None] | None = None  # with types, what the search for them found
    converged: bool | None = None  # None if there is nothing to converge
    objections: tuple[str, ...] = ()  # why it did not, from a method with no posterior to hold them
    notes: tuple[str, ...] = ()  # sentences that the user must see
    predicted: Floats | None = None  # (n,) the chances of the agent's choices, from a method with no `model`
    seconds: float = 0.0  # CPU time, set by `run_method`

    @property
    def df(self) -> Floats | None:
        """Of Student's t: for each weight (k,), or one for all."""
        errors = self.errors
        return np.array(errors.weight_df or errors.df, float) if errors and errors.df else None

    @classmethod
    def from_posterior(cls, problem: Problem, posterior: Posterior) -> Self:
        """The posterior mean, and its greedy policy. With types, each has its row of that and of the weights."""
        variation, layout = problem.variation, problem.parameters
        values = layout.values(**{name: x for name, x in posterior.mean.items() if name in layout.shapes})
        policy = variation.stacked(np.array([problem.greedy_policy(own) for own in variation.each(values)]))
        converged = posterior.diagnostics.converged
        return cls(policy, values["weights"], problem.model, values, posterior, converged=converged)


class Method(Component):
    """Its fields are the `method.*` config keys."""

    any_evidence: ClassVar[bool] = False  # whether it reads `problem.other_evidence`
    any_population: ClassVar[bool] = False  # and `problem.population`
    any_types: ClassVar[bool] = False  # and `problem.types`
    any_gamma: ClassVar[bool] = False  # whether it infers gamma, if `problem.model` says to
    any_formula: ClassVar[bool] = False  # whether it serves a written model, whose rewards are not linear
    meets: ClassVar[tuple[str, ...]] = ()  # those of `model.demands` that it serves

    def refusal(self, outline: Outline) -> str | None:
        """Why it cannot serve such a problem, worded to follow "method=NAME"; None if it can."""
        return None

    def ignored(self, outline: Outline) -> dict[str, str]:
        """The model's keys that it would not use, each with what it assumes instead. `fit` refuses them."""
        return {}

    @abstractmethod
    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        """Solve a problem that it did not refuse, with all randomness from `rng`."""

    def rehearsal(self) -> Self:
        """The same method at its cheapest, run once untimed so that its kernels are compiled."""
        return self


class Sampler(Method):
    """A method that runs Markov chains."""

    samples: int = Field(10_000, ge=1, le=MAX_STEPS)  # steps a chain, burn-in included
    burn_in: int = Field(2_000, ge=0)
    chains: int = Field(1, ge=1, le=256)

    @model_validator(mode="after")
    def _leaves_draws(self) -> Self:
        if self.burn_in >= self.samples:
            raise ValueError(
                f"method.burn_in={self.burn_in} leaves no draws of method.samples={self.samples} "
                f"for {self.name}; samples counts the burn-in too"
            )
        return self

    def rehearsal(self) -> Self:
        return self.model_copy(update={"samples": 200, "burn_in": 100})

    def run_chains(
        self, problem: Problem, chains: Sequence[Chain], rng: np.random.Generator, context: Context
    ) -> Estimate:
        """Run chains that need no tuning for exactly `samples` steps."""
        driver = Driver(chains, context)
        driver.planned = self.samples
        driver.run(self.burn_in)
        for chain in chains:
            chain.tried = chain.accepted = 0
        recorder = Recorder(problem.parameters, len(chains), rng, context)
        return Estimate.from_posterior(problem, driver.sample(recorder, *[self.samples] * 3))


class ConvergingSampler(Sampler):
    """A sampler that goes on past `samples` until it converges, or has taken `max_samples` steps a chain."""

    chains: int = Field(4, ge=1, le=256)
    max_samples: int = Field(20_000, ge=0, le=MAX_STEPS)  # at most `samples`: stop there

    def refusal(self, outline: Outline) -> str | None:
        # Such a prior has most of its mass on a plateau where eta is next to 0, which small steps would miss.
        prior = outline.model.eta_prior
        if isinstance(prior, Gamma) and prior.shape < LEAST_ETA_SHAPE:
            needs = f"it needs a shape of at least {LEAST_ETA_SHAPE}"
            return f"cannot serve eta_prior={prior.describe()}: {needs}"
        return None

    def rehearsal(self) -> Self:
        return super().rehearsal().model_copy(update={"max_samples": 0})

    def converge(
        self,
        layout: Layout,
        chains: Sequence[Chain],
        warm_up: WarmUp,
        rng: np.random.Generator,
        context: Context,
    ) -> Posterior:
        new_recorder = partial(Recorder, layout, self.chains, rng, context)
        budget = max(self.samples, self.max_samples)
        return Driver(chains, context).converge(warm_up, new_recorder, self.burn_in, self.samples, budget)


def too_large(what: str, count: int, limit: int) -> str | None:
    """The refusal of a problem with more than `limit` of `what`."""
    return f"is limited to {limit:,} {what}, and this problem has {count:,}" if count > limit else None


def unserved(
    outline: Outline, agents: tuple[type, ...], priors: tuple[type, ...], specialist: bool
) -> str | None:
    """The refusal of other agents and priors. A `specialist` serves only the weights and eta."""
    model = outline.model
    unfit = [f"agent={model.agent.name}"] if type(model.agent) not in agents else []
    unfit += [f"prior={model.prior.name}"] if type(model.prior) not in priors else []
    if specialist:
        unfit += [str(model.discounting)] if model.discounting else []
        others = (block for block in model.behaviour[1:] if not block.absent)
        unfit += [f"{block.name}={'infer' if block.free else block.prior.moments()[0]}" for block in others]
    return f"cannot serve {unfit[0]}" if unfit else None
