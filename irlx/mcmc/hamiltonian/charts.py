"""An atlas: a mixture of K Student's t distributions that roughly covers a density.

Each component, a chart, has the shape matrix D (I + U' (diag(stretch) - I) U) D, with D = diag(scale). It proposes
jumps, and is the inverse mass matrix of the trajectories that start in it.
"""

import math
from typing import NamedTuple

from irlx.arrays import Floats
from irlx.compiled.dense import add_product, add_transposed_product
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import copy, exp, fill, log


class Atlas(NamedTuple):
    share: Floats  # (K,) they sum to 1
    centre: Floats  # (K, d)
    scale: Floats  # (K, d)
    directions: Floats  # (K, rank, d) U, with orthonormal rows
    stretch: Floats  # (K, rank)
    log_peak: Floats  # (K,) log share, less half the log determinant of the shape
    whiten: Floats  # (d + 1, K * d) maps (x, 1) to each chart's standard coordinates; empty without centres
    degrees: int  # of freedom


@kernel
def correlate(atlas: Atlas, chart: int, v: Floats, along: Floats, power: float) -> None:
    """v = (I + U' (diag(stretch) - I) U)^power v, for a power of 1 or +-1/2. `along` (rank,) is scratch."""
    if along.size:
        fill(along, 0.0)
        add_product(along, atlas.directions[chart], v)
        for i in range(along.size):
            stretch = atlas.stretch[chart, i]
            root = math.sqrt(stretch)
            along[i] *= (stretch if power == 1.0 else root if power > 0.0 else 1.0 / root) - 1.0
        add_transposed_product(v, atlas.directions[chart], along)


@kernel
def locate(atlas: Atlas, x: Floats, chances: Floats, z: Floats) -> float:
    """The mixture's log density at x, up to a constant. `chances` (K,) gets each chart's share of it.

    `z` (K * d,) is scratch.
    """
    d, top, total = atlas.scale.shape[1], -math.inf, 0.0
    copy(z, atlas.whiten[d])
    add_transposed_product(z, atlas.whiten[:d], x)
    for chart in range(chances.size):
        squares, j = 0.0, chart * d
        while j < (chart + 1) * d:
            squares, j = squares + z[j] * z[j], j + 1
        chances[chart] = squares
    for chart in range(chances.size):
        fall = 0.5 * (atlas.degrees + d) * log(1.0 + chances[chart] / atlas.degrees)
        chances[chart] = atlas.log_peak[chart] - fall
    for chart in range(chances.size):
        top = max(top, chances[chart])
    for chart in range(chances.size):
        chances[chart] = exp(chances[chart] - top)
        total += chances[chart]
    for chart in range(chances.size):
        chances[chart] *= 1.0 / total
    return top + log(total)


@inline
def pick(chances: Floats, u: float) -> int:
    """The index at cumulative probability `u`."""
    for i in range(chances.size - 1):
        u -= chances[i]
        if u < 0.0:
            return i
    return chances.size - 1
