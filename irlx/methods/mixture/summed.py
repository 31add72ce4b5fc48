"""A Hamiltonian chain with the types summed out, which can also jump with one type at a time.

Each type's weights can have modes of their own, and every combination of those is a mode of the whole. No proposal
covers so many, but one over a single type's coordinates does.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, call
from irlx.compiled.jit import kernel
from irlx.compiled.vector import copy
from irlx.mcmc.hamiltonian.chain import HamiltonianChain
from irlx.mcmc.hamiltonian.proposal import MixtureProposal, locate, propose
from irlx.model.types.density import TypesDensity
from irlx.model.types.labels import Relabeller


class _TypeJumps(NamedTuple):
    density: Ints
    dimension: int
    types: int
    tries: int  # for each point
    trial: Floats  # a point. The rest are scratch too
    v: Floats
    along: Floats
    chances: Floats
    standard: Floats


@kernel
def _jump_types(
    jumper: _TypeJumps, proposal: MixtureProposal, points: Floats, rng: np.random.Generator
) -> None:
    """Independence Metropolis steps on each of `points`, each for a type picked at random."""
    d, trial, v = jumper.dimension, jumper.trial, jumper.v
    for row in range(len(points)):
        point, moved = points[row], False
        for _ in range(jumper.tries):
            low = v.size * int(jumper.types * rng.random())
            copy(trial, point[:d])
            propose(proposal, trial[low:], v, jumper.along, rng)
            trial[d] = call(jumper.density, trial[:d], trial[d + 1 :], VALUE)
            back = locate(proposal, point[low:], jumper.chances, jumper.standard)
            forth = locate(proposal, trial[low:], jumper.chances, jumper.standard)
            if math.log(rng.random()) < trial[d] - point[d] + back - forth:
                copy(point, trial[: d + 1])
                moved = True
        if moved:
            point[d] = call(jumper.density, point[:d], point[d + 1 :], VALUE | GRADIENT)


class SummedChain(HamiltonianChain):
    density: TypesDensity

    def __init__(self, density: TypesDensity, pattern: Floats, rng: np.random.Generator, x: Floats) -> None:
        super().__init__(density, rng, x)
        self.labels = Relabeller(density.problem, pattern)
        self.jumps: tuple[_TypeJumps, MixtureProposal] | None = None

    def jump_types(self, proposal: MixtureProposal, tries: int) -> None:
        """From now on, before each transition. `proposal` is over one type's coordinates."""
        (components, width), d = proposal.centre.shape, self.density.dimension
        scratch = map(np.zeros, (len(self.point), width, width, components, components * width))
        self.jumps = _TypeJumps(self.evaluate.handle, d, self.density.types.count, tries, *scratch), proposal

    def move(self, points: Floats, chained: bool = False) -> None:
        if not (self.jumps and self.moves.heat == 1):
            super().move(points, chained)
            return
        for i, rows in enumerate(points[:, None] if chained else [points]):
            if i:
                rows[0] = points[i - 1]
            _jump_types(*self.jumps, rows, self.rng)
            super().move(rows)

    def advance(self, steps: int) -> Floats:
        return self.in_order(super().advance(steps))

    def in_order(self, records: Floats) -> Floats:
        self.labels.sort(self.density.layout.named(records := records.copy()))
        return records
