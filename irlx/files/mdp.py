"""An MDP with its user's names for states and actions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from irlx.arrays import Ints
from irlx.envs import Grid, World
from irlx.files.labels import Labels, as_text
from irlx.files.table import Table
from irlx.mdp.dynamics import Dynamics

DIRECTIONS = {(-1, 0): "up", (0, 1): "right", (1, 0): "down", (0, -1): "left"}
MISSING = r"na|nan|n/a|#n/a|<na>|null|\.[a-z]?"  # as R, pandas, Excel, SQL and Stata write it


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """Labelled dynamics, with no reward and no discount."""

    dynamics: Dynamics
    states: Labels
    actions: Labels
    grid: Grid | None = None
    notes: tuple[str, ...] = ()  # what reading changed or left out

    @classmethod
    def numbered(cls, dynamics: Dynamics, grid: Grid | None = None) -> Self:
        return cls(dynamics, Labels(range(dynamics.n_states)), Labels(range(dynamics.action.max() + 1)), grid)

    @classmethod
    def by_square(cls, world: World) -> Self:
        """Name a grid world's states as in `r2c5`, which keeps its map in a file. Number any other's."""
        grid = world.grid
        if grid is None or len(np.unique(grid.squares, axis=0)) < len(grid.squares):
            return cls.numbered(world.dynamics)
        names = [DIRECTIONS.get(tuple(move)) for move in grid.moves.tolist()]
        actions = Labels(names if all(names) and len(set(names)) == len(names) else range(len(names)))
        return cls(world.dynamics, Labels(f"r{r}c{c}" for r, c in grid.squares.tolist()), actions, grid)

    def __repr__(self) -> str:
        return f"MDP({len(self.states):,} states, {len(self.actions):,} actions)"

    @cached_property
    def _keys(self) -> pd.Index:
        return pd.Index(self._key(self.dynamics.state, self.dynamics.action))

    def _key(self, state: Ints, action: Ints) -> Ints:
        return state.astype(np.int64) * (len(self.actions) + 1) + action + 1

    def pairs(self, state: Ints, action: Ints) -> Ints:
        """The number of each (state, action), or -1 where the action is unavailable."""
        return self._keys.get_indexer(self._key(state, action)).astype(np.int32)

    def pair_table(self, pairs: Ints) -> pd.DataFrame:
        """The columns `state` and `action` for `pairs`."""
        state, action = self.dynamics.state[pairs], self.dynamics.action[pairs]
        return pd.DataFrame({"state": self.states.take(state), "action": self.actions.take(action)})

    def action_text(self, column: pd.Series) -> pd.Series:
        """A column of actions as text, empty for a mark such as `NA` that is no action's label."""
        text = as_text(column)
        distinct = pd.Series(text.unique())
        marks = distinct[distinct.str.fullmatch(MISSING, case=False)]
        return text.mask(text.isin(marks[self.actions.find(marks) < 0]), "") if len(marks) else text

    def look_up(self, table: Table, text: pd.Series) -> Ints:
        """The numbers of a column of states or actions, -1 where empty, refusing labels that the MDP lacks."""
        own, other = (self.actions, self.states) if text.name == "action" else (self.states, self.actions)
        found = own.find(text)
        for i in np.flatnonzero((found < 0) & (text != "").to_numpy(bool))[:1]:
            label = text.iloc[i]
            hint = " Are the state and action columns swapped?" if label in other.names else ""
            cause = f"the transitions have no {text.name} {label[:200]!r}."
            raise table.error(text.index[i], f"{cause} The nearest is {own.nearest(label)!r}.{hint}")
        return found


def grid_from_labels(dynamics: Dynamics, states: Labels) -> Grid | None:
    """The map of states named like `r2c5` or `(2, 5)`, if each action mostly moves in one direction."""
    pattern = r"^(?:r(\d{1,4})c(\d{1,4})|[(\[]?(\d{1,4})[,_] ?(\d{1,4})[)\]]?)$"
    if not states.names.str.match(pattern).all():
        return None
    parts = states.names.str.extract(pattern).astype(float).fillna(0).to_numpy(np.int64)
    squares = parts[:, :2] + parts[:, 2:]
    steps = (dynamics.continuing + dynamics.ending).tocoo()
    shift = squares[steps.col] - squares[dynamics.state[steps.row]]
    if len(np.unique(squares, axis=0)) < len(squares) or np.median(np.abs(shift).max(axis=1)) > 1:
        return None
    action = dynamics.action[steps.row]
    drift = np.column_stack([np.bincount(action, steps.data * shift[:, axis]) for axis in (0, 1)])
    moves = np.rint(drift / np.maximum(np.abs(drift).max(axis=1, keepdims=True), 1e-9)).astype(np.int64)
    return Grid(squares, moves) if len(np.unique(moves, axis=0)) == len(moves) else None
