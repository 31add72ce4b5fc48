"""One agent in one task: its utility, its plans and its chances of choosing, for any values of its parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from irlx.arrays import Bools, Floats
from irlx.compiled.spline import spline_at
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import LARGEST_GAMMA, Planner
from irlx.model.agents import SoftBellman
from irlx.model.assumptions import Model
from irlx.model.parameters import TRANSITIONS, Parameters
from irlx.model.rewards import RewardBasis

LEAST_GAMMA = 1e-9


@dataclass(frozen=True, eq=False)
class Behaviour(ABC):
    planner: Planner  # the dynamics and the discount
    basis: RewardBasis
    counts: Floats  # (n,) how often each pair was chosen
    model: Model

    def __post_init__(self) -> None:
        self.basis.check_discount(self.model.present_bias, self.model.gamma)

    @property
    def dynamics(self) -> Dynamics:
        return self.planner.dynamics

    def paid(self, basis: RewardBasis) -> RewardBasis:
        """With a row for each pair of `dynamics`, even where destinations share a network."""
        if self.planner.network is self.dynamics:
            return basis
        return replace(basis, table=basis.matrix[self.planner.paid(np.arange(basis.table.shape[0]))])

    @property
    def paid_basis(self) -> RewardBasis:
        return self.paid(self.basis)

    @property
    def uniform(self) -> Floats:
        """(n,) the policy that chooses at random."""
        return 1 / np.diff(self.dynamics.first_pair)[self.dynamics.state]

    @property
    def is_concave(self) -> bool:
        """Whether the log-likelihood of a logit agent's choices is known to be, in the weights.

        It is at gamma 0. With the soft backup, sure moves and gamma 1, V is a logsumexp over paths. The log-likelihood
        is then linear, plus each state's V times its arrivals less its decisions, which whole paths keep from being
        positive.
        """
        planner, model = self.planner, self.model
        if not (isinstance(model.agent, SoftBellman) and model.present_bias == 1 and planner.gamma == 1):
            return planner.gamma == 0
        return bool(np.all(planner.network.continuing.data == 1)) and planner.whole_paths(self.counts)

    @property
    @abstractmethod
    def parameters(self) -> Parameters:
        """The weights, those of `model.behaviour`, and any that other evidence brings."""

    def fresh(self) -> Self:
        """With a planner of its own: for another thread, or a result that must not depend on earlier ones."""
        return replace(self, planner=self.planner.fresh())

    def times(self, factors: Floats) -> Self:
        """The same, with weights that are ours divided by `factors` (k,)."""
        return replace(self, basis=self.basis.times(factors))

    def _planner_at(self, values: Values, last: Planner) -> Planner:
        """It starts from the answer of `last`."""
        gamma = float(np.clip(values["gamma"], LEAST_GAMMA, LARGEST_GAMMA)) if self.model.gamma else None
        dynamics = self.dynamics.drawn(int(values[TRANSITIONS])) if TRANSITIONS in values else None
        return self.planner.after(last).varied(gamma, dynamics)

    def at(self, values: Values, planner: Planner | None = None) -> Self:
        """With the gamma and the transitions of one value of the parameters as known, in any `planner` for those."""
        if not self.model.gamma and TRANSITIONS not in values:
            return self
        planner = planner or self._planner_at(values, self.planner)
        known = replace(self, planner=planner, model=replace(self.model, gamma=None, log_units=None))
        return known if self.model.log_units is None else known.times(self.units(values))

    def discounts(self, values: Values) -> Floats | None:
        """(..., n) each pair's gamma, unless `at` gives the one for all."""
        return None

    def units(self, values: Values) -> Floats:
        """(..., k) of the weights, if they follow gamma. A panel's basis has the same for each subject."""
        if (log_units := self.model.log_units) is None:
            return np.ones(1)
        units = np.exp(spline_at(log_units, values["gamma"]))
        return np.tile(units, self.basis.n_weights // units.shape[-1])

    def _planners(self, draws: Values) -> Iterator[tuple[Planner, slice]]:
        """The runs of `draws` (draw, ...) that one planner serves."""
        planner, varying = self.planner, [name for name in ("gamma", TRANSITIONS) if name in draws]
        keys = np.array([draws[name] for name in varying])
        for i, end in pairwise([*np.flatnonzero(np.diff(keys, prepend=np.nan).any(axis=0)), keys.shape[1]]):
            planner = self._planner_at({name: draws[name][i] for name in varying}, planner)
            yield planner, slice(i, end)

    def by_planner(self, draws: Values) -> Iterator[tuple[Self, Values]]:
        """`draws` (draw, ...) in order, in runs that one planner serves, each with its problem from `at`."""
        if not self.model.gamma and TRANSITIONS not in draws:
            yield self, draws
            return
        for planner, run in self._planners(draws):
            known = self.at({name: x[run.start] for name, x in draws.items()}, planner)
            yield known, {name: x[run] for name, x in draws.items() if name not in ("gamma", TRANSITIONS)}

    def log_policy(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        """The log-probabilities (..., n) of its choices, for weights (..., k), eta (...) and so on.

        They are NaN where values are infinite.
        """
        values = self.parameters.values(*ordered, **named)
        reward = self.basis.reward(values["weights"] * self.units(values))
        names = self.model.noise.name, "present_bias", *["k"] * ("k" in values)
        if self.model.gamma or TRANSITIONS in values:
            scalars = (name for name in values if not self.parameters.shapes.get(name))
            flat = {name: np.broadcast_to(values[name], reward.shape[:-1]).ravel() for name in scalars}
            given = reward.reshape(-1, reward.shape[-1]), *(flat[name][:, None] for name in names)
            parts = [self._meant(one, *(x[run] for x in given)) for one, run in self._planners(flat)]
            meant = np.concatenate(parts).reshape(*reward.shape[:-1], -1)
        else:
            meant = self._meant(self.planner, reward, *(values[name][..., None] for name in names))
        return self.respond(meant, self.uniform, values) if self.model.responses else meant

    def _meant(
        self, planner: Planner, reward: Floats, noise: Floats, bias: Floats, k: ArrayLike = 0.0
    ) -> Floats:
        if discounting := self.model.discounting:
            planner, bias = discounting.planner(planner).with_numbers(bias, k), np.ones(1)
        return self.model.agent.log_policy(planner, reward, noise, bias)

    def respond(self, meant: Floats, uniform: Floats, values: Values) -> Floats:
        """The log-chances (..., m) that are seen, from those that are meant."""
        for response in self.model.responses:
            meant = response.log_chances(meant, uniform, values[response.name][..., None])
        return meant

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
            rewards = map(self.basis.reward, theta)
            return np.array([one.is_finite(x, soft) for one, x in zip(planners, rewards, strict=True)])

        def within(part: Floats) -> list[bool]:
            """Values rise with each reward, so one plan for the largest can clear many draws."""
            held = self.planner.is_finite(reduce(np.maximum, map(self.basis.reward, part)), soft)
            if held or len(part) == 1:
                return [held] * len(part)
            return [holds for half in np.array_split(part, min(len(part), 8)) for holds in within(half)]

        return np.array(within(theta))
