"""Rough products in float32, with a matrix laid out so that it is read once and in order."""

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import kernel
from irlx.compiled.lanes import LANES, add_widened, aligned, load, spread

WIDTH = 2 * LANES


def as_tiles(matrix: Floats) -> Floats:
    """(tile, row, WIDTH) float32: the columns of `matrix` in bands, the last of which is padded with zeros."""
    if not matrix.size:
        return np.empty((0, 0, WIDTH), np.float32)
    tiles = aligned((-(-matrix.shape[1] // WIDTH), len(matrix), WIDTH), np.float32)
    for tile, left in zip(tiles, range(0, matrix.shape[1], WIDTH), strict=True):
        band = matrix[:, left : left + WIDTH]
        tile[:, : band.shape[1]] = band
    return tiles


@kernel
def add_combination(target: Floats, tiles: Floats, rows: Ints, x: Floats) -> None:
    """target += matrix[rows].T @ x. Empty `rows` stand for all."""
    for tile in range(len(tiles)):
        a = b = spread(0.0)
        for i in range(x.size):
            at = (tile * tiles.shape[1] + (np.int64(rows[i]) if rows.size else i)) * WIDTH
            a, b = a + x[i] * load(tiles, at), b + x[i] * load(tiles, at + LANES)
        left = tile * WIDTH
        add_widened(target, left, target.size - left, a)
        add_widened(target, left + LANES, target.size - left - LANES, b)
