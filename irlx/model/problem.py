"""An inference problem. It has no room for the true reward, policy or noise."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from irlx.arrays import Bools, Floats
from irlx.compiled.spline import spline_at
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics, Size
from irlx.mdp.planner import LARGEST_GAMMA, Planner
from irlx.model.agents import Agent, SoftBellman, Softmax
from irlx.model.choices import Choices
from irlx.model.comparisons import Comparisons
from irlx.model.demands import demands_of
from irlx.model.discount import LEAST_GAMMA
from irlx.model.evidence import Evidence
from irlx.model.parameters import TRANSITIONS, Block, Parameters
from irlx.model.population import Population
from irlx.model.priors import Beta, Distribution, Fixed, Gamma
from irlx.model.rewards import Family, RewardBasis
from irlx.model.types import Types

PresentBias = Annotated[float, Field(ge=1e-12, le=1)]
AssumedBias = PresentBias | Literal["infer"]  # the type of the `present_bias` key
GAMMA_PRIOR = Beta()  # of gamma=infer


@dataclass(frozen=True)
class Model:
    """What inference assumes. The defaults are the reproduction's."""

    prior: Distribution = field(default_factory=Beta)
    eta_prior: Distribution = field(default_factory=Gamma)
    agent: Agent = field(default_factory=Softmax)
    present_bias: AssumedBias = 1.0
    gamma: Literal["infer"] | None = None  # if it is known, the planner has it
    gamma_prior: Distribution = GAMMA_PRIOR
    # (knots, k) a spline in gamma: the logarithm of each weight's unit, if `prior` is to follow gamma.
    log_units: Floats | None = field(default=None, compare=False, repr=False)

    @property
    def noise(self) -> Block:
        """Eta, or whatever the agent has in its place."""
        return Block(self.agent.noise_name, self.agent.noise_prior(self.eta_prior))

    @property
    def behaviour(self) -> tuple[Block, ...]:
        """The numbers that `Agent.log_policy` takes after the reward, and then any unknown gamma."""
        prior = Beta() if self.present_bias == "infer" else Fixed(value=self.present_bias)
        gamma = [Block("gamma", self.gamma_prior)] if self.gamma else []
        return self.noise, Block("present_bias", prior, neutral=1.0), *gamma


class Outline(NamedTuple):
    """What is known of a problem before it is built: enough for a method to accept or refuse it."""

    model: Model
    family: Family
    size: Size
    n_weights: int
    other_evidence: tuple[Evidence, ...] = ()
    population: Population | None = None
    demands: tuple[
        str, ...
    ] = ()  # what its task has beyond one discounted MDP, in the words of `model.demands`
    types: Types | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    planner: Planner  # the dynamics and the discount
    basis: RewardBasis
    counts: Floats  # (n,) how often each pair was chosen
    model: Model
    other_evidence: tuple[Evidence, ...] = ()
    decisions: Decisions | None = None  # behind the counts, where their order and owners are known
    population: Population | None = None  # of the decisions' subjects. The rest describes one agent of it
    types: Types | None = None  # likewise

    def __post_init__(self) -> None:
        self.basis.check_discount(self.model.present_bias, self.model.gamma)

    @property
    def dynamics(self) -> Dynamics:
        return self.planner.dynamics

    @property
    def outline(self) -> Outline:
        return Outline(
            self.model,
            self.basis.family,
            self.dynamics.size,
            self.basis.n_weights,
            self.other_evidence,
            self.population,
            demands_of(self.planner),
            self.types,
        )

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return (Choices(self.counts), *self.other_evidence) if self.needs_plans else self.other_evidence

    @property
    def needs_plans(self) -> bool:
        """Comparisons alone need none, except to rule out infinite values."""
        return bool(not self.comparisons or self.counts.any() or self.planner.loops.any())

    @property
    def comparisons(self) -> Comparisons | None:
        return next((kind for kind in self.other_evidence if isinstance(kind, Comparisons)), None)

    @cached_property
    def parameters(self) -> Parameters:
        weights = Block("weights", self.model.prior, (self.basis.n_weights,))
        return Parameters(
            [weights, *self.model.behaviour, *(b for kind in self.evidence for b in kind.blocks)]
        )

    def fresh(self) -> Self:
        """With a planner of its own: for another thread, or a result that must not depend on earlier ones."""
        return replace(self, planner=self.planner.fresh())

    def times(self, factors: Floats) -> Self:
        """The problem whose weights are ours divided by `factors` (k,)."""
        evidence = tuple(kind.times(factors) for kind in self.other_evidence)
        return replace(self, basis=self.basis.times(factors), other_evidence=evidence)

    def at(self, values: Values) -> Self:
        """With the gamma and the transitions of one value of the parameters, as known."""
        if not self.model.gamma and TRANSITIONS not in values:
            return self
        gamma = float(np.clip(values["gamma"], LEAST_GAMMA, LARGEST_GAMMA)) if self.model.gamma else None
        planner = self.planner.varied(
            gamma, self.dynamics.drawn(int(values[TRANSITIONS])) if TRANSITIONS in values else None
        )
        known = replace(self, planner=planner, model=replace(self.model, gamma=None, log_units=None))
        if (log_units := self.model.log_units) is None or gamma is None:
            return known
        # A panel's basis has the same weights for each subject.
        return known.times(np.resize(np.exp(spline_at(log_units, gamma)), self.basis.n_weights))

    def by_planner(self, draws: Values) -> Iterator[tuple[Self, Values]]:
        """`draws` (draw, ...) in order, in runs that one planner serves, each with its problem from `at`."""
        if not self.model.gamma and TRANSITIONS not in draws:
            yield self, draws
            return
        problem, varying = self, ("gamma", TRANSITIONS)
        keys = np.array([draws[name] for name in varying if name in draws])
        firsts = np.flatnonzero(np.diff(keys, prepend=np.nan).any(axis=0))
        for i, end in pairwise([*firsts, keys.shape[1]]):
            known = problem.at({name: x[i] for name, x in draws.items()})
            yield known, {name: x[i:end] for name, x in draws.items() if name not in varying}
            problem = replace(self, planner=self.planner.after(known.planner))

    def log_policy(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        """The assumed agent's log-probabilities (..., n), for weights (..., k), eta (...) and so on.

        They are NaN where values are infinite.
        """
        values = self.parameters.values(*ordered, **named)
        if self.model.gamma or TRANSITIONS in values:
            lead, weights = values["weights"].shape[:-1], values["weights"].reshape(-1, self.basis.n_weights)
            names = (name for name in values if not self.parameters.shapes.get(name))
            flat = {name: np.broadcast_to(values[name], lead).ravel() for name in names} | {
                "weights": weights
            }
            parts = [known.log_policy(**own) for known, own in self.by_planner(flat)]
            return np.concatenate(parts).reshape(*lead, -1)
        behaviour = (values[block.name][..., None] for block in self.model.behaviour)
        return self.model.agent.log_policy(self.planner, self.basis.reward(values["weights"]), *behaviour)

    def greedy_policy(self, values: Values) -> Floats:
        """(n,) the best policy for one value of the parameters."""
        known = self.at(values)
        return known.planner.greedy_policy(known.basis.reward(values["weights"]))

    def finite(self, draws: Values) -> Bools:
        """Which of `draws` (draw, ...) give the agent finite values."""
        size = len(draws["weights"])
        if not self.planner.loops.any():
            return np.ones(size, bool)
        values, soft = self.parameters.values(**draws), isinstance(self.model.agent, SoftBellman)
        theta = values["weights"] * values["eta"][..., None]
        if TRANSITIONS in values:
            planners = (known.planner for known, own in self.by_planner(draws) for _ in own["weights"])
            return np.array(
                [one.is_finite(self.basis.reward(x), soft) for one, x in zip(planners, theta, strict=True)]
            )

        def within(part: Floats) -> list[bool]:
            """Values rise with each reward, so one plan for the largest can clear many draws."""
            if (
                held := self.planner.is_finite(reduce(np.maximum, map(self.basis.reward, part)), soft)
            ) or len(part) == 1:
                return [held] * len(part)
            return [holds for half in np.array_split(part, min(len(part), 8)) for holds in within(half)]

        return np.array(within(theta))

    def log_likelihood(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        """(...) of all the evidence, with the arguments of `log_policy`."""
        values = self.parameters.values(*ordered, **named)
        return np.sum([kind.log_likelihood(self, values) for kind in self.evidence], axis=0)
