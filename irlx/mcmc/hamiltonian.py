"""Hamiltonian chains, and the warm-up that tunes them together."""

from collections.abc import Sequence

import numpy as np

from irlx.kernels.hamiltonian import Metric, Point, Scratch, transitions
from irlx.kernels.target import LINEAR, Target, force
from irlx.mcmc.driver import CountingChain, Driver
from irlx.mcmc.metric import diagonal_metric, estimate_metric
from irlx.mcmc.posterior import Draws
from irlx.model.compiled import as_likelihood
from irlx.model.priors import Beta, Gamma, StudentT
from irlx.model.problem import Problem

TIME = 2.3  # of a trajectory on average, in units of the metric
MAX_LEAPS = 256
WINDOWS = (0.1, 0.1, 0.15, 0.45, 0.2)  # shares of the warm-up; the metric changes after each but the last
WINDOW_DRAWS = 128  # kept of a window, for each chain


def as_target(problem: Problem) -> Target:
    model = problem.model
    prior, eta = model.prior, model.eta_prior
    return Target(
        as_likelihood(problem),
        isinstance(prior, Beta),
        (float(prior.a), float(prior.b)) if isinstance(prior, Beta) else (prior.loc, prior.scale),  # type: ignore[attr-defined]
        1 / prior.df if isinstance(prior, StudentT) else 0.0,
        (float(eta.shape), float(eta.scale)) if isinstance(eta, Gamma) else (0.0, eta.moments()[0]),
        0.0 if model.present_bias == "infer" else float(model.present_bias),
        np.zeros(problem.basis.n_weights + 3),
    )


class HamiltonianChain(CountingChain):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.target, self.rng = as_target(problem), rng
        k, (shape, scale) = problem.basis.n_weights, self.target.eta_prior
        # Starts are about as dispersed as the prior.
        a, b = self.target.prior
        x = (
            rng.normal(np.clip(np.log(a / b) / LINEAR, -3, 3), min(1, np.sqrt(1 / a + 1 / b) / LINEAR), k)
            if self.target.bounded
            else rng.normal(size=k)
        )
        log_eta = [np.log(scale * max(rng.gamma(shape), 1e-4))] if shape else []
        x = np.concatenate([x, log_eta, rng.normal(size=int(self.target.bias == 0))])
        self.point = Point(x, np.zeros_like(x), np.zeros(k + 3))
        force(self.target, x, self.point.g)
        self.metric = diagonal_metric(1 / np.sqrt(1 + np.abs(self.point.g)))
        self.step, self.time, self.max_leaps = 0.1, TIME, MAX_LEAPS
        self.adapting_since: int | None = None
        self.gradients = 0
        self.cost = (
            problem.dynamics.size.transitions + 20 * problem.dynamics.n_pairs + problem.basis.matrix.nnz
        )
        self.history = self.point

    @property
    def chunk(self) -> int:  # type: ignore[override]
        return int(np.clip(5e7 / (self.cost * min(self.time / self.step, self.max_leaps)), 1, 1000))

    def adapt(self, metric: Metric, max_leaps: int) -> None:
        """Tune the step size to this metric from now until `end_burn_in`."""
        self.metric, self.max_leaps, self.adapting_since = metric, max_leaps, self.tried

    def end_burn_in(self) -> None:
        super().end_burn_in()
        self.adapting_since = None

    def advance(self, steps: int) -> Draws:
        gains = np.zeros(steps)
        if self.adapting_since is not None:
            gains = 1.5 / (1 + (self.tried - self.adapting_since + np.arange(steps)) / 4)
        self.history = Point(*(np.empty((steps, len(part))) for part in self.point))
        scratch = Scratch(*np.empty((4, len(self.point.x))), np.empty(len(self.metric.stretch)))  # type: ignore[call-arg]
        self.step, accepted, gradients = transitions(
            self.target,
            self.metric,
            self.point,
            scratch,
            self.rng,
            self.step,
            self.time,
            self.max_leaps,
            gains,
            self.history,
        )
        self.tried, self.accepted = self.tried + steps, self.accepted + accepted
        self.gradients += gradients
        natural = self.history.natural
        return Draws(natural[:, :-3], *natural[:, -3:].T)


def _run_window(
    driver: Driver, chains: Sequence[HamiltonianChain], steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and gradients (chain, draw, d) of evenly spaced steps in the window's last three quarters."""
    driver.run(steps // 4)
    steps -= steps // 4
    stride = -(-steps // max(4, min(WINDOW_DRAWS, 2_000_000 // (len(chains) * len(chains[0].point.x)))))
    kept: list[list[np.ndarray]] = [[] for _ in chains]
    began = driver.done[0]

    def take(index: int, _: Draws) -> None:
        history, offset = chains[index].history, (began - driver.done[index]) % stride
        kept[index].append(np.stack([history.x[offset::stride], history.g[offset::stride]]))

    driver.run(steps, take)
    x, g = np.stack([np.concatenate(blocks, axis=1) for blocks in kept], axis=1)
    return x, g


def warm_up(driver: Driver, chains: Sequence[HamiltonianChain], steps: int) -> None:
    """Spend `steps` steps a chain on a shared metric, and on each chain's step size."""
    first = driver.done[0] == 0
    driver.status = "warming up"
    metric = None
    if not first:  # some direction is wider than the metric knows, and short trajectories diffuse along it
        for chain in chains:
            chain.time *= 3
    for index, length in enumerate(np.diff(np.round(steps * np.cumsum([0, *WINDOWS])).astype(int)).tolist()):
        for chain in chains:
            chain.adapt(metric or chain.metric, 16 if first and index < 2 else MAX_LEAPS)
        if index < len(WINDOWS) - 1 and length >= 8:
            metric = estimate_metric(*_run_window(driver, chains, length), chains[0].metric, index >= 2)
        else:
            driver.run(length)
    step = float(np.exp(np.mean([np.log(chain.step) for chain in chains])))
    for chain in chains:
        chain.step = min(step, 2 * chain.step)
        chain.end_burn_in()
