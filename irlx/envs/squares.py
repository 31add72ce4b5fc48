"""Worlds on a grid of squares, whose moves may slip."""

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mdp.dynamics import Dynamics

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left


def full_grid(side: int) -> Ints:
    """(S, 2) in reading order."""
    return np.indices((side, side)).reshape(2, -1).T


def neighbours(squares: Ints, moves: Ints = MOVES) -> Ints:
    """(S, moves) the state that each move reaches; a move into a wall stays put."""
    index = np.full(squares.max(axis=0) + 3, -1)
    states = np.arange(len(squares))
    index[*(squares + 1).T] = states
    reached = index[*np.moveaxis(squares[:, None] + 1 + moves, -1, 0)]
    return np.where(reached < 0, states[:, None], reached)


def slippery(squares: Ints, moves: Ints, chances: Floats) -> Dynamics:
    """`chances` is [intended move, actual move]."""
    state, action, move = np.indices((len(squares), *chances.shape)).reshape(3, -1)
    next_state = neighbours(squares, moves)[state, move]
    return Dynamics.from_transitions(len(squares), state, action, next_state, chances[action, move])
