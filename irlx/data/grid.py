"""The map of a grid world."""

from typing import NamedTuple

from irlx.arrays import Ints


class Grid(NamedTuple):
    """Where a grid world's states lie."""

    squares: Ints  # (S, 2) row and column
    moves: Ints  # (actions, 2) each action's intended step
