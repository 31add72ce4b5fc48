"""A Gibbs chain over hidden types.

A sweep draws every type given the parameters. Given those, the shares and the switching matrix are Dirichlet, and
each type is one agent with counts of its own, which a `TypeKernel` moves. A record has its types in the order that best
explains the counts of the best optimum, so a swap of labels is no change.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from irlx.arrays import Floats
from irlx.mcmc.driver import Chain, Driver, windows
from irlx.mcmc.hamiltonian.tuning import WINDOWS
from irlx.methods.mixture.members import Member
from irlx.methods.mixture.optima import Optimum
from irlx.model.problem import Problem
from irlx.model.types import SHARES, SWITCHING
from irlx.model.types.hidden import hidden_of
from irlx.model.types.labels import relabelled

SWEEPS = 3  # a step
WORK_A_CALL = 2e8


class MixtureChain(Chain):
    def __init__(
        self, problem: Problem, member: Member, start: Optimum, pattern: Floats, rng: np.random.Generator
    ) -> None:
        """`pattern` (K, n) holds the counts that name the types."""
        assert problem.types and problem.decisions
        self.types, self.pattern, self.rng = problem.types, pattern, rng
        self.hidden = hidden_of(problem.types, problem.observations(apart=True))
        self.variation, self.values = problem.variation, dict(start.values)
        self.layout = self.variation.parameters(problem.parameters)
        each = zip(start.tally.counts, start.values["weights"], start.values["eta"], strict=True)
        self.members = [member(problem.with_counts(counts), *own, rng) for counts, *own in each]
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
            order = linear_sum_assignment(self.pattern @ np.log(self.policies + 1e-300).T, maximize=True)[1]
            weights = np.array([one.weights for one in self.members])
            eta = np.array([one.eta for one in self.members])
            values = relabelled(self.variation, self.values | {"weights": weights, "eta": eta}, order)
            for name, at in self.layout.columns.items():
                record[at] = np.ravel(values[name])
            record[-1] = self.tally.log_likelihood
        self.divergences = sum(one.chain.divergences for one in self.members)
        self.cramped = sum(one.chain.cramped for one in self.members) // (SWEEPS * len(self.members))
        return records


def warm_up(chains: list[MixtureChain], driver: Driver, steps: int) -> None:
    for stage, length in (*enumerate(windows(steps, WINDOWS)), (None, 0)):
        for members in zip(*(chain.members for chain in chains), strict=True):
            members[0].tune(members, stage)
        driver.run(length)
