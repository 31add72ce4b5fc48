"""A Hamiltonian chain on any density."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irlx.arrays import Floats
from irlx.compiled.closure import python_errors
from irlx.mcmc.density import Density
from irlx.mcmc.driver import Chain
from irlx.mcmc.hamiltonian import transitions
from irlx.mcmc.hamiltonian.metric import diagonal_metric
from irlx.mcmc.hamiltonian.proposal import MixtureProposal
from irlx.mcmc.hamiltonian.transitions import TALLIES, HMCState, Moves

TIME = 2.3  # of a trajectory on average, in units of its component
MAX_LEAPS = 256
UNIFORMS = 8  # uniform draws for the density's own move
WORK_A_CALL = 5e7


class Parts(NamedTuple):
    """Views of points (..., width), as the kernel lays them out."""

    x: Floats  # (..., d)
    log_density: Floats  # (...)
    gradient: Floats  # (..., d)
    record: Floats


def parts(points: Floats, d: int) -> Parts:
    return Parts(points[..., :d], points[..., d], points[..., d + 1 : 2 * d + 1], points[..., 2 * d + 1 :])


class HamiltonianChain(Chain):
    def __init__(self, density: Density, rng: np.random.Generator, start: Floats | None = None) -> None:
        self.density, self.rng, d = density, rng, density.dimension
        self.evaluate, self.own_move = density.evaluator(), density.own_move()
        self.point = self.at(density.start(rng) if start is None else start)
        self.history = self.point[None]  # the points of the last call
        self.moves = Moves(1.0, 0, TIME, MAX_LEAPS, 0.0, 0.0)
        self.use(diagonal_metric(1 / np.sqrt(1 + np.abs(parts(self.point, d).gradient))), 0.1)

    def at(self, x: Floats) -> Floats:
        """The point with those coordinates."""
        point = np.concatenate([x, np.zeros(len(x) + 2 + self.density.layout.size)])
        point[len(x)] = self.evaluate(x, point[len(x) + 1 :])
        return point

    def use(self, proposal: MixtureProposal, step: ArrayLike, moves: Moves | None = None) -> None:
        """Start tuning and tallying afresh, from this step size for each component."""
        (k, rank), d = proposal.stretch.shape, self.density.dimension
        self.proposal, self.moves = proposal, moves or self.moves
        self.tried = self.accepted = 0
        own_move = self.own_move.handle if self.own_move else np.empty(0, np.int64)
        shapes = k, len(TALLIES), len(self.point), d, d, rank, k * d, (2, k), UNIFORMS
        self.state = HMCState(self.evaluate.handle, own_move, np.full(k, step), *map(np.zeros, shapes))

    @property
    def chunk(self) -> int:  # type: ignore[override]
        leaps = min(self.moves.time / self.state.step.min(), self.moves.max_leaps) + self.moves.jumps
        return int(np.clip(WORK_A_CALL / (self.density.cost * max(leaps, 1)), 1, 1000))

    def move(self, points: Floats, chained: bool = False) -> None:
        with python_errors():
            transitions.move(self.state, self.proposal, self.moves, points, chained, self.rng)
        self.tried, tallies = self.tried + len(points), self.state.tallies
        self.accepted = tallies[transitions.ACCEPTED]
        self.divergences, self.cramped = int(tallies[transitions.DIVERGED]), int(tallies[transitions.CRAMPED])
        self.landing_rate = tallies[transitions.LANDED] / max(tallies[transitions.JUMPS], 1)

    def advance(self, steps: int) -> Floats:
        self.history = np.empty((steps, len(self.point)))
        self.history[0] = self.point
        self.move(self.history, chained=True)
        self.point = self.history[-1]
        return parts(self.history, self.density.dimension).record
