"""Draws that follow a posterior as answers arrive, by sequential Monte Carlo.

An answer reweights the draws. If that would leave under KEPT of them effective, only a fraction of it is counted, the
draws are resampled, and Hamiltonian steps spread them over the posterior of those fractional counts. Then comes the
rest. How questions were chosen does not enter, as it depended only on earlier answers.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from irlx.arrays import Bools, Floats
from irlx.elicit.acquisition.outlook import Outlook
from irlx.mcmc.hamiltonian.chain import HamiltonianChain, parts
from irlx.mcmc.hamiltonian.metric import estimate_metric
from irlx.mcmc.hamiltonian.transitions import Moves
from irlx.mcmc.posterior import LOG_LIKELIHOOD
from irlx.mcmc.resampling import resampled
from irlx.model.comparisons import NO_TIES, OWN_NOISE, TIES, Comparisons
from irlx.model.density import PosteriorDensity
from irlx.model.problem import Problem

KEPT = 0.5
FEWEST, MOST, WORK = 400, 1000, 4e6  # draws, and those times the cost of a gradient
TIME, MAX_LEAPS, AIM = 1.6, 32, 0.75  # a quarter turn of a normal posterior, which forgets the start
MOST_PASSES, FORGOTTEN = 8, 0.6  # the largest correlation of a coordinate with its value before the passes
HURRIED = 2  # passes at most, where even the fewest draws are more than WORK
LOW_RANK_UP_TO = 200  # dimensions
SHARED_FROM = 1000  # the cost of a gradient at which the draws are split between threads


def _effective(log_weight: Floats) -> float:
    weight = np.exp(log_weight - log_weight.max())
    return float(weight.sum() ** 2 / (weight @ weight))


def no_comparisons(n_weights: int, own_noise: bool, ties: bool = False) -> Comparisons:
    blocks = (OWN_NOISE,) * own_noise + (TIES,) * ties
    return Comparisons(
        sparse.csr_array((0, n_weights)), np.empty(0), np.empty(0, np.int64), blocks, 1, NO_TIES
    )


class Particles:
    def __init__(
        self,
        problem: Problem,
        compares: bool,
        chooses: bool,
        rng: np.random.Generator,
        threads: int = 1,
        size: int = 0,
        ties: bool = False,
    ) -> None:
        """From the prior of `problem`, whose own data are left out. It is told which kinds of answer will come."""
        size = size or int(np.clip(WORK / (PosteriorDensity(problem).cost if chooses else 1), FEWEST, MOST))
        evidence = (no_comparisons(problem.basis.n_weights, chooses, ties),) if compares else ()
        self.problem = replace(problem.fresh(), counts=0 * problem.counts, other_evidence=evidence)
        self.rng, self.threads, self.log_weight = rng, threads, np.zeros(size)
        blocks = self.problem.parameters.blocks
        self.draws = {block.name: block.prior.sample(rng, (size, *block.shape)) for block in blocks}
        self.x = PosteriorDensity(self.problem).locate(self.draws)
        self.step = self.x.shape[1] ** -0.25
        self._log_policy: Floats | None = None

    @property
    def log_policy(self) -> Floats:
        """(draw, n)"""
        if self._log_policy is None:
            self._log_policy = self.problem.log_policy(**self.draws)
        return self._log_policy

    def outlook(self, with_choices: bool = False) -> Outlook:
        """`with_choices` keeps them until the draws next move."""
        choices = np.exp(self.log_policy) if with_choices else None
        return Outlook(self.problem, self.draws, softmax(self.log_weight), choices)

    def absorb(
        self, counts: Floats | None = None, gaps: sparse.csr_array | None = None, tie: Bools | None = None
    ) -> None:
        """Further choices, as `counts` (n,), and comparisons, each a row of `gaps` (m, k) and perhaps a `tie`."""
        before, done = self.problem, 0.0
        while done < 1:
            gain = np.zeros(len(self.x))
            if counts is not None and counts.any():
                gain += self.log_policy @ counts
            if gaps is not None and (old := before.comparisons):
                none = np.zeros(gaps.shape[0], np.int64)
                new = Comparisons(gaps, 1.0 + none, none, old.blocks, 1, none > 0 if tie is None else tie)
                gain += new.log_likelihood(before, self.draws)
            rise = self._rise(gain, 1 - done)
            done, self.log_weight = 1.0 if rise == 1 - done else done + rise, self.log_weight + rise * gain
            self.problem = before if counts is None else replace(before, counts=before.counts + done * counts)
            if gaps is not None and (old := before.comparisons):
                joined = sparse.vstack([old.gaps, gaps], format="csr"), np.r_[old.counts, done * new.counts]
                evidence = Comparisons(
                    *joined, np.r_[old.subject, new.subject], old.blocks, 1, np.r_[old.tie, new.tie]
                )
                self.problem = replace(self.problem, other_evidence=(evidence,))
            if done < 1:
                self._renew()

    def _rise(self, gain: Floats, most: float) -> float:
        """The largest fraction up to `most` that keeps KEPT of the draws effective."""
        low, high, least = most * 1e-30, most, KEPT * len(gain)
        if _effective(self.log_weight + most * gain) >= least:
            return most
        for _ in range(16):
            middle = np.sqrt(low * high)
            enough = _effective(self.log_weight + middle * gain) >= least
            low, high = (middle, high) if enough else (low, middle)
        return float(low)

    def _renew(self) -> None:
        (size, d), density = self.x.shape, PosteriorDensity(self.problem)
        start = self.x[resampled(softmax(self.log_weight), size, self.rng)]
        shares = 4 if density.cost >= SHARED_FROM else 1  # fixed, so that threads change no result
        chains = [HamiltonianChain(density, own, start[0]) for own in self.rng.spawn(shares)]
        points = np.zeros((size, len(chains[0].point)))
        x, _, gradient, record = parts(points, d)
        x[:] = start
        self._move(chains, points, 0)
        for _ in range(MOST_PASSES if size * density.cost <= WORK else HURRIED):
            metric = estimate_metric(x[None], gradient[None], chains[0].proposal, d <= LOW_RANK_UP_TO)
            for chain in chains:
                chain.use(metric, self.step)
            self._move(chains, points, MAX_LEAPS)
            self.step = min(TIME, self.step * np.exp(np.mean([chain.accept_rate for chain in chains]) - AIM))
            memory = np.mean((x - x.mean(axis=0)) * start, axis=0) / (x.std(axis=0) * start.std(axis=0))
            if memory.max() < FORGOTTEN:
                break
        self.x, self.log_weight, self._log_policy = x.copy(), np.zeros(size), None
        self.draws = {
            name: v.copy() for name, v in density.layout.named(record).items() if name != LOG_LIKELIHOOD
        }

    def _move(self, chains: list[HamiltonianChain], points: Floats, leaps: int) -> None:
        def move(chain: HamiltonianChain, share: Floats) -> None:
            chain.moves = Moves(1.0, 0, TIME, leaps, 0.0, 0.0)
            chain.move(share)

        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(move, chains, np.array_split(points, len(chains))))
