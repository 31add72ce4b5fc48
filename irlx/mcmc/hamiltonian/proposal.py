"""A mixture proposal: a mixture of K Student's t distributions that roughly covers a density.

Each component has the shape matrix D (I + U' (diag(stretch) - I) U) D, with D = diag(scale). It proposes
jumps, and is the inverse mass matrix of the trajectories that start in it.
"""

import math
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.dense import add_product, add_transposed_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import copy, exp, fill, log


class MixtureProposal(NamedTuple):
    share: Floats  # (K,) they sum to 1
    centre: Floats  # (K, d)
    scale: Floats  # (K, d)
    directions: Floats  # (K, rank, d) U, with orthonormal rows
    stretch: Floats  # (K, rank)
    log_peak: Floats  # (K,) log share, less half the log determinant of the shape
    whiten: Floats  # (d + 1, K * d) maps (x, 1) to each component's standard coordinates; may be empty
    degrees: int  # of freedom


@kernel
def correlate(proposal: MixtureProposal, component: int, v: Floats, along: Floats, power: float) -> None:
    """v = (I + U' (diag(stretch) - I) U)^power v, for a power of 1 or +-1/2. `along` (rank,) is scratch."""
    if along.size:
        fill(along, 0.0)
        add_product(along, proposal.directions[component], v)
        for i in range(along.size):
            stretch = proposal.stretch[component, i]
            root = math.sqrt(stretch)
            along[i] *= (stretch if power == 1.0 else root if power > 0.0 else 1.0 / root) - 1.0
        add_transposed_product(v, proposal.directions[component], along)


@kernel
def locate(proposal: MixtureProposal, x: Floats, chances: Floats, z: Floats) -> float:
    """The mixture's log density at x, up to a constant. `chances` (K,) gets each component's share of it.

    `z` (K * d,) is scratch.
    """
    d, top, total = proposal.scale.shape[1], -math.inf, 0.0
    copy(z, proposal.whiten[d])
    add_transposed_product(z, proposal.whiten[:d], x)
    for component in range(chances.size):
        squares, j = 0.0, component * d
        while j < (component + 1) * d:
            squares, j = squares + z[j] * z[j], j + 1
        chances[component] = squares
    for component in range(chances.size):
        fall = 0.5 * (proposal.degrees + d) * log(1.0 + chances[component] / proposal.degrees)
        chances[component] = proposal.log_peak[component] - fall
    for component in range(chances.size):
        top = max(top, chances[component])
    for component in range(chances.size):
        chances[component] = exp(chances[component] - top)
        total += chances[component]
    for component in range(chances.size):
        chances[component] *= 1.0 / total
    return top + log(total)


@inline
def pick(chances: Floats, u: float) -> int:
    """The index at cumulative probability `u`."""
    for i in range(chances.size - 1):
        u -= chances[i]
        if u < 0.0:
            return i
    return chances.size - 1


@inline
def propose(proposal: MixtureProposal, x: Floats, v: Floats, along: Floats, rng: np.random.Generator) -> None:
    """Write a draw from the mixture at the start of x. `v` (d,) and `along` (rank,) are scratch."""
    component, squares = pick(proposal.share, rng.random()), 0.0
    for _ in range(proposal.degrees):
        squares += rng.standard_normal() ** 2
    for j in range(v.size):
        v[j] = rng.standard_normal()
    correlate(proposal, component, v, along, 0.5)
    for j in range(v.size):
        offset = proposal.scale[component, j] * v[j] * math.sqrt(proposal.degrees / squares)
        x[j] = proposal.centre[component, j] + offset
