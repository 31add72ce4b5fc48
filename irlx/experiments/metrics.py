"""Scores of a trial beside the paper's loss."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import logsumexp

from irlx.analysis.draws import batches, spread_out
from irlx.arrays import Floats
from irlx.envs.scenario import Truth
from irlx.mcmc.posterior import Values, one_draw
from irlx.mdp.planner import Planner
from irlx.methods import Estimate
from irlx.model.problem import Problem
from irlx.settings import Component, Registry

MOST_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Inferred:
    """What a method made of one subject."""

    policy: Floats  # (n,) the recommended one
    weights: Floats | None = None  # (k,) of the estimated reward
    predicted: Floats | None = None  # (n,) its own chances of the subject's choices, if it has no `agent`
    agent: Problem | None = None  # with the model that it assumed
    draws: Values | None = None  # (draw, ...) of that model's parameters
    share: Floats | None = None  # (draw,) if they are not equally weighted

    @classmethod
    def of(cls, estimate: Estimate, problem: Problem) -> Self:
        if not (estimate.model and estimate.values):
            return cls(estimate.policy, estimate.weights, estimate.predicted)
        agent = Problem(problem.planner, problem.basis, problem.counts, estimate.model)
        draws = estimate.posterior.pooled if estimate.posterior else one_draw(estimate.values)
        return cls(estimate.policy, estimate.weights, estimate.predicted, agent, draws)

    @cached_property
    def log_predicted(self) -> Floats | None:
        """(n,) the behaviour that the method predicts, averaged over any posterior."""
        if self.predicted is not None:
            with np.errstate(divide="ignore"):
                return np.log(self.predicted)
        if not (self.agent and self.draws):
            return None
        size = len(self.draws["weights"])
        total, count = np.cumsum(np.ones(size) if self.share is None else self.share), min(size, MOST_DRAWS)
        picks = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
        each = self.agent.fresh().log_policy(**{name: x[picks] for name, x in self.draws.items()})
        return logsumexp(each, axis=0) - np.log(count)


class Metric(Component):
    """Its name is that of its column."""

    title: ClassVar[str] = ""  # of an axis
    higher_is_better: ClassVar[bool] = False

    @abstractmethod
    def score(self, truth: Truth, inferred: Inferred) -> float | None:
        """None if the method gives nothing to score."""


class ValueDifference(Metric):
    """V* - V^policy, averaged over the start distribution."""

    name, title = "evd", "Expected value difference"

    def score(self, truth: Truth, inferred: Inferred) -> float:
        planner = truth.planner.fresh()
        q, start = planner.optimal_q(truth.reward), truth.world.start
        gaps = planner.dynamics.max_by_state(q)[planner.dynamics.state] - q
        return float(planner.policy_values(inferred.policy, gaps) @ start / start.sum())


class Transfer(Metric):
    """The paper's loss in a new world, of the best policy there for the estimated reward."""

    name, title = "transfer", "L1 value loss in a new world"

    def score(self, truth: Truth, inferred: Inferred) -> float | None:
        if inferred.weights is None:
            return None
        planner, basis, reward = truth.elsewhere
        rewired = planner.dynamics.outcomes() != truth.world.dynamics.outcomes()
        if not (rewired.nnz or (basis.matrix != truth.basis.matrix).nnz):  # sure moves have no other chances
            return None
        return planner.fresh().loss(planner.fresh().greedy_policy(basis.reward(inferred.weights)), reward)


class LogScore(Metric):
    """The expected log-probability of a choice, in the states that the demonstrator visits, with the discount."""

    name, title, higher_is_better = "log_score", "Log score, in nats a decision", True

    def score(self, truth: Truth, inferred: Inferred) -> float | None:
        if inferred.log_predicted is None:
            return None
        mass = truth.planner.fresh().occupancy(truth.policy, truth.world.start) * truth.world.dynamics.real
        taken = mass > 1e-14 * mass.max()
        return float(mass[taken] @ inferred.log_predicted[taken] / mass[taken].sum())


class Elpd(Metric):
    """The score of `irlx compare`: of each decision when it is left out, summed. It never refits."""

    name, title, higher_is_better = "elpd", "Log score of decisions left out, in nats", True

    def score(self, truth: Truth, inferred: Inferred) -> float | None:
        from irlx.analysis.loo import FEWEST_DRAWS, scores_of  # ArviZ is slow to import

        if not (inferred.agent and inferred.draws) or len(inferred.draws["weights"]) < FEWEST_DRAWS:
            return None
        seen = np.flatnonzero(counts := truth.counts())
        parts = batches(spread_out(inferred.draws, 2 * MOST_DRAWS), len(counts), lambda *_: None, "")
        terms = np.hstack([inferred.agent.fresh().log_policy(**part)[:, seen].T for part in parts])
        return float(counts[seen] @ scores_of(terms).elpd)


def standardised(planner: Planner, reward: Floats) -> Floats:
    """(n,) its advantage Q - V under the uniform policy, at unit length; or 0 if no policy is better than another."""
    dynamics = planner.dynamics
    values = planner.policy_values(dynamics.normalise(np.ones(dynamics.n_pairs)), reward)
    advantage = reward + planner.gamma * (dynamics.continuing @ values) - values[dynamics.state]
    length = np.linalg.norm(advantage)
    return advantage / length if length > 1e-10 * np.linalg.norm(values) else 0 * advantage


class Starc(Metric):
    """The distance between the standardised rewards (Skalse et al. 2024), from 0 to 2."""

    name, title = "starc", "STARC distance to the true reward"

    def score(self, truth: Truth, inferred: Inferred) -> float | None:
        if inferred.weights is None:
            return None
        planner, estimated = truth.planner.fresh(), truth.basis.reward(inferred.weights)
        return float(np.linalg.norm(standardised(planner, estimated) - standardised(planner, truth.reward)))


METRICS: Registry[Metric] = Registry(
    "metric",
    "irlx.metrics",
    evd="irlx.experiments.metrics:ValueDifference",
    transfer="irlx.experiments.metrics:Transfer",
    log_score="irlx.experiments.metrics:LogScore",
    elpd="irlx.experiments.metrics:Elpd",
    starc="irlx.experiments.metrics:Starc",
)
