"""A Gibbs chain over hidden types.

A sweep draws every type given the parameters. Given those, the shares and the switching matrix are Dirichlet, and
each type is one agent with counts of its own, which a `TypeKernel` moves. A record has its types in the order that best
explains the counts of the best optimum, so a swap of labels is no change.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from irlx.arrays import Floats
from irlx.mcmc.driver import Chain, Driver, windows
from irlx.mcmc.hamiltonian.tuning import WINDOWS
from irlx.methods.forest.chain import ForestChain
from irlx.methods.forest.layout import ETA, LOG_ETA
from irlx.methods.forest.setup import as_target, count_terms
from irlx.methods.mixture import Strategy, are_apart, far_apart
from irlx.methods.mixture.optima import Optima, Optimum
from irlx.model.problem import Problem
from irlx.model.types import SHARES, SWITCHING
from irlx.model.types.density import TypesDensity
from irlx.model.types.hidden import hidden_of
from irlx.model.types.labels import relabelled

SWEEPS = 3  # a step
WORK_A_CALL = 2e8


class TypeKernel:
    """One type's part of the chain, whose counts change from sweep to sweep."""

    def __init__(
        self, problem: Problem, weights: Floats, eta: float, rng: np.random.Generator, sweeps: int
    ) -> None:
        self.target = target = as_target(problem)
        self.chain = chain = ForestChain(problem, target, sweeps, 0, rng)
        self.real, self.policy = problem.dynamics.real, np.ones(problem.dynamics.n_pairs)
        self.cost = 100_000 + sweeps * 10.0 * (problem.planner.cost + 4 * len(weights))
        chain.walker.scalars[[ETA, LOG_ETA]] = eta, np.log(eta)
        chain.put(weights)
        self._read()

    def _read(self) -> None:
        walker, target = self.chain.walker, self.target
        self.weights, self.eta = walker.now.reward, walker.scalars[ETA]
        odds = np.exp(self.eta * walker.now.gap)
        self.policy[self.real] = odds / np.bincount(target.state, odds)[target.state]

    def move(self, counts: Floats) -> None:
        for name, x in count_terms(self.target.state, counts[self.real]).items():
            getattr(self.target, name)[:] = x
        if crossing := self.chain.crossing:
            crossing.problem = replace(crossing.problem, counts=counts)
        self.chain.advance(1)
        self._read()


class MixtureChain(Chain):
    def __init__(
        self, problem: Problem, sweeps: int, start: Optimum, pattern: Floats, rng: np.random.Generator
    ) -> None:
        """`pattern` (K, n) holds the counts that name the types."""
        assert problem.types and problem.decisions
        self.types, self.pattern, self.rng = problem.types, pattern, rng
        self.hidden = hidden_of(problem.types, problem.decisions)
        self.variation, self.values = problem.variation, dict(start.values)
        self.layout = self.variation.parameters(problem.parameters)
        each = zip(start.tally.counts, start.values["weights"], start.values["eta"], strict=True)
        self.members = [
            TypeKernel(problem.with_counts(counts), weights, eta, rng, sweeps)
            for counts, weights, eta in each
        ]
        self.cost = 100_000 + 15 * len(problem.decisions.pair) + sum(one.cost for one in self.members)
        self.chunk = max(1, int(WORK_A_CALL / (SWEEPS * self.cost)))
        self.tally = self.hidden.draw(self.policies, self.values, rng)

    @property
    def policies(self) -> Floats:
        return np.array([one.policy for one in self.members])

    @property
    def accept_rate(self) -> float:
        return float(np.mean([one.chain.accept_rate for one in self.members]))

    def sweep(self) -> None:
        mass = self.rng.standard_gamma(self.types.chances_prior + self.tally.seen)
        mass /= mass.sum(axis=-1, keepdims=True)
        self.values |= {SHARES: mass[0]} | ({SWITCHING: mass[1:]} if len(mass) > 1 else {})
        for one, counts in zip(self.members, self.tally.counts, strict=True):
            one.move(counts)
        self.tally = self.hidden.draw(self.policies, self.values, self.rng)

    def advance(self, steps: int) -> Floats:
        records = np.empty((steps, self.layout.size + 1))
        for record in records:
            for _ in range(SWEEPS):
                self.sweep()
            order = scipy.optimize.linear_sum_assignment(
                self.pattern @ np.log(self.policies + 1e-300).T, maximize=True
            )[1]
            weights = np.array([one.weights for one in self.members])
            eta = np.array([one.eta for one in self.members])
            values = relabelled(self.variation, self.values | {"weights": weights, "eta": eta}, order)
            for name, at in self.layout.columns.items():
                record[at] = np.ravel(values[name])
            record[-1] = self.tally.log_likelihood
        return records


def warm_up(chains: list[MixtureChain], driver: Driver, steps: int) -> None:
    for stage, length in (*enumerate(windows(steps, WINDOWS)), (None, 0)):
        for one in (one for chain in chains for one in chain.members):
            one.chain.tuning = 0.0 if stage is None else 0.3 if stage < 3 else 0.05
            one.chain.move_eta = stage != 0 and one.target.priors.eta_shape > 0
        driver.run(length)


def by_gibbs(
    sweeps: int, density: TypesDensity, found: Optima, count: int, rng: np.random.Generator
) -> Strategy:
    starts, pattern = far_apart(found, count), found.rivals[0].tally.counts
    chains = [
        MixtureChain(density.problem, sweeps, start, pattern, own)
        for start, own in zip(starts, rng.spawn(count), strict=True)
    ]
    apart = are_apart(density.problem, found, starts)
    return Strategy(chains, partial(warm_up, chains), SWEEPS * chains[0].cost, found.confirmed, apart)
