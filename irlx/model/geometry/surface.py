"""The log-likelihood of the softmax and soft-Bellman agents as a surface over the weights.

With J = dU/dw, centred in each state under the agent's choices pi, and y the adjoint of `model.likelihood`:

    gradient  N' J,      Fisher information  J' diag(N(s) pi) J,      soft Hessian  -J' diag((N(s) - y(s)) pi) J.

Under the hard backup U is piecewise linear, and within a piece the Hessian is minus the information.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.compiled.closure import Closure
from irlx.mcmc.posterior import Values
from irlx.model.agents import SoftBellman
from irlx.model.choices import Choices
from irlx.model.finite_values import inside
from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.sensitivity import Effects, blind, contrasts, generic_effects, responses
from irlx.model.likelihood import as_likelihood, evaluate
from irlx.model.problem import Model, Problem
from irlx.model.types import Types

VALUES_AT_ONCE = 2_000_000


def can_share_network(model: Model, types: Types) -> bool:
    """Whether destinations can do without a copy of the MDP each."""
    plain = model.written.is_plain if model.written else model.is_logit and not model.gamma
    return plain and types.per != "step"


class Local(NamedTuple):
    """The surface near a point."""

    gradient: Floats  # (m,)
    curvature: Floats  # (m, m) minus the Hessian; the information with present bias, or unless `listed`
    jacobian: Floats  # (m, n)
    expected: Floats  # (n,) N(s) pi


@dataclass(frozen=True, eq=False)
class Surface:
    """The log-likelihood less ridge * |z|^2 / 2, at the weights origin + basis @ z. Eta and present bias are fixed.

    Any agent but the soft-Bellman one is taken for softmax.
    """

    problem: Problem
    eta: float
    present_bias: float
    basis: Floats  # (k, m)
    unit: Floats  # (k,) of each weight
    unidentified: Bools  # (k,)
    origin: Floats | float = 0.0
    ridge: float = 0.0
    inner: Floats | None = None  # (m,) a point with finite values, if some have none
    _locals: dict[bytes, Local] = field(default_factory=dict, init=False)

    @classmethod
    def around(cls, problem: Problem, values: Values) -> Self:
        """Of features, with the other parameters at `values`."""
        noise, bias = float(values[problem.model.noise.name]), float(values["present_bias"])
        return cls.of_features(as_choices(problem, values), noise, bias)

    @classmethod
    def of_features(cls, problem: Problem, eta: float, present_bias: float = 1.0) -> Self:
        """Over the directions that move a visited state's choices, in units of a typical log-odds."""
        planner, dynamics, columns = problem.planner, problem.dynamics, problem.basis.columns
        generic = generic_effects(planner, columns, present_bias, problem.basis.rounding)
        visited, shown = visited_pairs(problem), dynamics.normalise(problem.counts)
        # The demonstrated policy keeps the options that nobody takes out of the other states' values.
        values = responses(planner, planner.plan_like(shown), columns, present_bias)
        seen = contrasts(dynamics, values, dynamics.greedy(shown))[:, visited]
        size = Effects(seen, generic.rounding).typical()
        if not size.all():
            size = np.where(size > 0, size, generic.typical())
            size = np.where(size > 0, size, problem.basis.magnitudes())
        unit, (null, lost) = 1 / (eta * size), blind(generic.at(visited))
        basis = np.eye(len(unit))
        if len(null):
            basis[np.ix_(lost, lost)] = np.linalg.qr((null / unit)[:, lost].T, mode="complete")[0]
            basis = np.delete(basis, np.flatnonzero(lost)[: len(null)], axis=1)
        return cls(problem, eta, present_bias, unit[:, None] * basis, unit, lost)._constrained()

    @classmethod
    def penalised(cls, problem: Problem, eta: float) -> Self:
        """Over all weights, penalised by the normal density with the prior's mean and variance."""
        (mean, sd), k = problem.model.prior.moments(), problem.basis.n_weights
        surface = cls(problem, eta, 1.0, sd * np.eye(k), np.full(k, sd), np.zeros(k, bool), mean, 1.0)
        return surface._constrained()

    def _constrained(self) -> Self:
        """With an inner point. The origin takes the part of it that no choice responds to, as loops may need it."""
        if not self.problem.planner.loops.any():
            return self
        weights = inside(self.problem.planner, self.problem.basis.times(self.unit), self.soft) * self.unit
        weights = weights / self.eta if self.soft else weights
        z = (weights - self.origin) / self.unit @ (self.basis / self.unit[:, None])
        return replace(self, origin=weights - self.basis @ z, inner=z)

    @property
    def start(self) -> Floats:
        return np.zeros(self.size) if self.inner is None else self.inner

    @property
    def listed(self) -> bool:
        """Whether every pair is, and not only those of the states that trips visited."""
        return self.problem.planner.network is self.problem.dynamics

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    @property
    def soft(self) -> bool:
        return isinstance(self.problem.model.agent, SoftBellman)

    @cached_property
    def concave(self) -> bool:
        return self.problem.is_concave and (self.present_bias == 1 or not self.problem.planner.gamma)

    @cached_property
    def rewards(self) -> Floats:
        """(m, n) how each coordinate changes eta times the reward."""
        return np.ascontiguousarray(self.problem.basis.reward(self.eta * self.basis.T))

    @cached_property
    def _at_origin(self) -> Floats:
        return self.eta * self.problem.basis.reward(np.full(len(self.basis), self.origin))

    def weights(self, z: Floats) -> Floats:
        """(..., m) to (..., k)."""
        return self.origin + z @ self.basis.T

    def reward(self, z: Floats) -> Floats:
        """(..., n) times eta."""
        return self._at_origin + z @ self.rewards

    def respond(self, z: Floats) -> tuple[Floats, Floats]:
        """Eta times Q, and the log-probabilities of the agent's choices, both (..., n). NaN if infinite."""
        planner, reward = self.problem.planner, self.reward(z)
        now = planner.paid(reward)
        q = planner.optimal_q(reward, self.soft) if planner.gamma > 0 else now
        values = q if self.present_bias == 1 else now + self.present_bias * (q - now)
        return q, planner.dynamics.log_softmax(values)

    def log_density(self, z: Floats) -> float:
        return float(np.fmax(self.respond(z)[1] @ self.problem.counts - self.ridge * (z @ z) / 2, -np.inf))

    def log_densities(self, points: Floats) -> Floats:
        """(p,) at `points` (p, m)."""
        step, counts = max(1, VALUES_AT_ONCE // self.problem.dynamics.n_pairs), self.problem.counts
        parts = [self.respond(points[i : i + step])[1] @ counts for i in range(0, len(points), step)]
        found = np.concatenate([np.empty(0), *parts]) - self.ridge * np.sum(points**2, axis=1) / 2
        return np.fmax(found, -np.inf)

    @cached_property
    def _compiled(self) -> Closure:
        return Closure(evaluate, as_likelihood(self.problem))

    def _flat(self, z: Floats) -> Floats:
        """The flat parameters. `Parameters.flat` would cost as much as a small plan."""
        layout, noise = self.problem.parameters, self.problem.model.noise.name
        values = np.zeros(layout.size)
        for name, x in ("weights", self.weights(z)), (noise, self.eta), ("present_bias", self.present_bias):
            values[layout.columns[name]] = x
        return values

    def adjoint(self, z: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and its gradient (n,) in eta times the reward."""
        values = self._flat(z)
        return self._compiled(values, np.empty(len(values))), self._compiled.data.by_theta

    def local(self, z: Floats) -> Local:
        """The last is kept, as a climb ends where its result is wanted."""
        if z.tobytes() not in self._locals:
            self._locals.clear()
            self._locals[z.tobytes()] = self._local(z)
        return self._locals[z.tobytes()]

    def _local(self, z: Floats) -> Local:
        problem, dynamics, (q, log_policy) = self.problem, self.problem.dynamics, self.respond(z)
        policy = np.exp(log_policy)
        plan = problem.planner.plan_for(self.reward(z), q, self.soft)
        values = responses(problem.planner, plan, self.rewards, self.present_bias)
        jacobian = contrasts(dynamics, values, policy)
        mass = expected = dynamics.sum_by_state(problem.counts)[dynamics.state] * policy
        if self.soft and self.present_bias == 1 and self.listed:
            mass = problem.counts - self.adjoint(z)[1]
        curvature = (jacobian * mass) @ jacobian.T + self.ridge * np.eye(len(z))
        return Local(jacobian @ problem.counts - self.ridge * z, curvature, jacobian, expected)

    def hessian(self, z: Floats, local: Local) -> Floats:
        """(m, m) the exact curvature of the soft agent: unless `listed`, by differences of the gradient."""
        if self.listed:
            return local.curvature
        closure, layout = Choices(self.problem.counts).closure(self.problem), self.problem.parameters
        sizes, rows = 1e-3 / np.sqrt(np.maximum(local.curvature.diagonal(), 1)), []
        for point in z + np.diag(sizes):
            closure(self._flat(point), out := np.empty(layout.size))
            rows.append(local.gradient + self.ridge * point - out[layout.columns["weights"]] @ self.basis)
        found = np.array(rows).reshape(self.size, self.size) / sizes[:, None]
        return (found + found.T) / 2


def visited_pairs(problem: Problem) -> Bools:
    """(n,) whether a decision was seen in the pair's state."""
    return problem.dynamics.sum_by_state(problem.counts)[..., problem.dynamics.state] > 0
