"""One type's part of a chain: a sampler of one agent, whose counts change from sweep to sweep."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.mcmc.driver import Chain
from irlx.mcmc.hamiltonian.chain import MAX_LEAPS, TIME, HamiltonianChain, parts
from irlx.mcmc.hamiltonian.metric import estimate_metric
from irlx.mcmc.hamiltonian.transitions import Moves
from irlx.mcmc.hamiltonian.tuning import AIM, FINE
from irlx.model.density import PosteriorDensity
from irlx.model.problem import Problem
from irlx.model.terms import RECOUNT, Terms


class OpenDensity(PosteriorDensity):
    """One agent's, for one chain, whose counts can be changed."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.terms = Terms.of(np.concatenate([problem.counts, *(kind.counts for kind in problem.owned)]))
        self.closure, self.out = problem.fresh().closure(self.terms), np.zeros(problem.parameters.size)

    def likelihood(self) -> Closure:
        return self.closure


class TypeKernel(ABC):
    """Made from a problem with the type's expected counts, its weights, its eta and a generator."""

    chain: Chain
    weights: Floats
    eta: Floats | float
    policy: Floats  # (n,)
    cost: float  # of a move, in nanoseconds roughly

    @abstractmethod
    def move(self, counts: Floats) -> None: ...

    @classmethod
    @abstractmethod
    def tune(cls, members: Sequence[Self], stage: int | None) -> None:
        """Set one type's members, one from each chain, for a stage of warm-up or, with None, for sampling."""


Member = Callable[..., TypeKernel]


class HamiltonianKernel(TypeKernel):
    chain: HamiltonianChain

    def __init__(self, problem: Problem, weights: Floats, eta: float, rng: np.random.Generator) -> None:
        self.density = density = OpenDensity(problem)
        start = density.locate({"weights": weights, "eta": np.array(eta)})
        self.chain = HamiltonianChain(density, rng, start)
        self.seen: list[Floats] | None = None
        self.cost, self.rough = 100_000 + 30 * 3.0 * density.cost, False
        self._read()

    def _read(self) -> None:
        density, self.flat = self.density, parts(self.chain.point, self.density.dimension).record[:-1]
        self.weights, self.eta = map(density.layout.named(self.flat).__getitem__, ("weights", "eta"))
        density.closure(self.flat, density.out, 0)
        self.policy = density.terms.chances

    def move(self, counts: Floats) -> None:
        chain, d = self.chain, self.density.dimension
        self.density.terms.counts[:] = counts
        self.density.closure(self.flat, self.density.out, RECOUNT)
        chain.point[d] = chain.evaluate(chain.point[:d], chain.point[d + 1 :])
        chain.advance(1)
        self._read()
        if self.seen is not None:
            self.seen.append(chain.point[: 2 * d + 1])

    @classmethod
    def tune(cls, members: Sequence[Self], stage: int | None) -> None:
        first, metric = members[0], None
        if stage and first.seen and len(first.seen) >= 8:
            kept = slice(len(first.seen) // 4, None, 1 + len(first.seen) // 256)
            seen = np.array([one.seen[kept] for one in members if one.seen])
            x, _, gradient, _ = parts(seen, first.density.dimension)
            metric = estimate_metric(x, gradient, first.chain.proposal, stage > 2)
        rough = stage is None and any(one.chain.divergences for one in members)
        leaps = 16 if stage in (0, 1) else MAX_LEAPS // 2
        moves = Moves(1.0, 0, TIME, leaps, 0.0 if stage is None else AIM, FINE * rough)
        for one in members:
            one.chain.use(metric or one.chain.proposal, one.chain.state.step[0], moves)
            one.seen = None if stage is None else []
