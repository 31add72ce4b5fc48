"""Which menu tells most about a person's parameters: adaptive design optimisation (Cavagnaro and others 2010).

Draws from the prior are reweighted by the answers, and the chances of every option under each are worked out once for
everyone. They only choose the questions. The fit of the answers is an ordinary one.
"""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
from scipy.special import entr, softmax

from irlx.arrays import Floats, Ints
from irlx.elicit.acquisition.questions import Question
from irlx.mcmc.resampling import resampled
from irlx.model.written.problem import WrittenProblem

MOST_DRAWS, FEWEST_DRAWS, VALUES = 40_000, 2000, 20_000_000  # the last over all draws and options
USED = 1000  # draws, to judge the menus by


class Grid(NamedTuple):
    weights: Floats  # (draw, k)
    chances: Floats  # (draw, n) in single precision, as is the next
    noise: Floats  # (draw, S) the entropy of each menu's choice
    first: Ints  # (S + 1,) of each menu's options

    @classmethod
    def of(cls, problem: WrittenProblem, rng: np.random.Generator) -> "Grid":
        size, first = (
            int(np.clip(VALUES // problem.dynamics.n_pairs, FEWEST_DRAWS, MOST_DRAWS)),
            problem.dynamics.first_pair,
        )
        weights = problem.model.prior.sample(rng, (size, problem.basis.n_weights))
        parts = np.array_split(weights, 1 + size * first[-1] // 1_000_000)
        chances = np.vstack([np.exp(problem.log_policy(weights=part)).astype(np.float32) for part in parts])
        possible = np.isfinite(chances).all(axis=1) & (chances[:, : first[1]].sum(axis=1) > 0.5)
        weights, chances = weights[possible], chances[possible]
        return cls(weights, chances, np.add.reduceat(entr(chances), first[:-1], axis=1), first)

    def shares(self, pairs: list[int]) -> Floats:
        """(draw,) given that those were chosen."""
        return softmax(np.log(self.chances[:, pairs] + 1e-30).sum(axis=1, dtype=float))

    def best(self, shares: Floats, avoid: Collection[Hashable], rng: np.random.Generator) -> Question | None:
        """Its score is the mutual information of the answer and the parameters, in nats."""
        some = resampled(shares, USED, rng)
        predicted = np.add.reduceat(entr(self.chances[some].mean(axis=0)), self.first[:-1])
        scores = predicted - self.noise[some].mean(axis=0)
        scores[(np.diff(self.first) < 2) | np.isin(range(len(scores)), list(avoid))] = -np.inf  # type: ignore[arg-type]
        return Question(int(scores.argmax()), None, float(scores.max())) if scores.max() > -np.inf else None
