"""An MDP with its user's names for states and actions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.data.grid import Grid
from irlx.data.labels import Labels
from irlx.data.running import Totals, place_among
from irlx.mdp.copies import Copy
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.mdp.routes.layout import Routes
from irlx.mdp.routes.planner import RoutePlanner

DIRECTIONS = {(-1, 0): "up", (0, 1): "right", (1, 0): "down", (0, -1): "left", (0, 0): "stay"}
END = "(end)"  # where a `terminated` step of a log leads, unless its next state is terminal
PREVIOUS = ("previous_state", "previous_action")
# The columns that may tell rows of one state apart.
WORDS = {
    **dict.fromkeys(PREVIOUS, " after "),
    "destination": " to ",
    "step": " at step ",
    "total": " with total ",
    "task": " in ",
    "type": " for type ",
}


class Column(NamedTuple):
    labels: Labels | None  # None for numbers
    codes: Ints  # (S,)

    def take(self, states: Ints) -> "Column":
        return Column(self.labels, self.codes[states])

    def shown(self) -> Any:
        return self.codes.astype(np.int64) if self.labels is None else self.labels.take(self.codes)


class Remembered(NamedTuple):
    """How an MDP's states are copies of those that the user gave, for each thing that can have come before."""

    given: "MDP"
    copy: Copy
    keys: Ints  # (S,) ascending. Those with nothing before them are the given state's number
    kind: str


class Unrolled(NamedTuple):
    """How an MDP's states are copies of those that rewards belong to, for each destination, step and total."""

    root: "MDP"
    copy: Copy
    keys: Ints  # (S,) by destination, step and original
    horizon: int | None
    goals: Ints | None  # the destinations, as states of `root.given`
    routes: Routes | None  # if they share the network
    totals: Totals | None = None  # then several states have one key

    @property
    def destination(self) -> Ints | None:
        """(S,)"""
        size = self.root.dynamics.n_states * ((self.horizon or 0) + 1)
        return None if self.goals is None else self.goals[self.keys // size]

    def find(
        self, state: Ints, destination: Ints | None, step: Ints | int, total: Floats | None = None
    ) -> Ints:
        """The copy of each state of `root`, or -1. By default it has the total of an episode's start."""
        layer = 0 if self.goals is None else pd.Index(self.goals).get_indexer(destination)
        layer = layer * (self.horizon + 1) + np.int64(1) * step if self.horizon else layer
        key = layer * self.root.dynamics.n_states + state.astype(np.int64)
        if not (totals := self.totals):
            return pd.Index(self.keys).get_indexer(key)
        code = place_among(totals.values, np.full(len(key), totals.rule.start) if total is None else total)
        acting, size = np.flatnonzero(~self.copy.dynamics.terminal), len(totals.values)
        found = pd.Index(self.keys[acting] * size + totals.code[acting]).get_indexer(key * size + code)
        return np.where((found < 0) | (code < 0), -1, acting[found])


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """Labelled dynamics, with no reward and no discount. With a `context`, several states may have one label."""

    dynamics: Dynamics
    states: Labels
    actions: Labels
    grid: Grid | None = None
    notes: tuple[str, ...] = ()  # what reading changed or left out
    context: Mapping[str, Column] = field(default_factory=dict)
    labelled: Ints | None = None  # (S,) with a context, each state's label
    unrolled: Unrolled | None = None
    remembered: Remembered | None = None  # of `root`
    source: str = "the transitions"  # of the labels

    @classmethod
    def numbered(cls, dynamics: Dynamics, grid: Grid | None = None) -> Self:
        return cls(dynamics, Labels(range(dynamics.n_states)), Labels(range(dynamics.action.max() + 1)), grid)

    @classmethod
    def by_square(cls, dynamics: Dynamics, grid: Grid | None) -> Self:
        """Name a grid world's states as in `r2c5`, which keeps its map in a file. Number any other's."""
        if grid is None or len(np.unique(grid.squares, axis=0)) < len(grid.squares):
            return cls.numbered(dynamics)
        names = [DIRECTIONS.get(tuple(move)) for move in grid.moves.tolist()]
        actions = Labels(names if all(names) and len(set(names)) == len(names) else range(len(names)))
        return cls(dynamics, Labels(f"r{r}c{c}" for r, c in grid.squares.tolist()), actions, grid)

    def __repr__(self) -> str:
        return f"MDP({len(self.states):,} states, {len(self.actions):,} actions)"

    @property
    def root(self) -> "MDP":
        """The MDP that rewards belong to, with any tasks and memory."""
        return self.unrolled.root if self.unrolled else self

    @property
    def given(self) -> "MDP":
        """As the user gave it, with any tasks."""
        return self.remembered.given if self.remembered else self.root

    @cached_property
    def origin(self) -> Copy:
        """Of `given`."""
        if not self.remembered:
            return self.copy
        _, state, pair = self.remembered.copy
        return Copy(self.dynamics, state[self.copy.state], pair[self.copy.pair])

    @property
    def memory(self) -> str:
        return self.remembered.kind if self.remembered else "none"

    @property
    def openings(self) -> Ints:
        """With memory, the given states in which episodes can begin."""
        keys = self.remembered.keys if self.remembered else np.empty(0, int)
        return keys[keys < self.given.dynamics.n_states]

    @property
    def copy(self) -> Copy:
        """Of `root`."""
        return self.unrolled.copy if self.unrolled else Copy.whole(self.dynamics)

    @property
    def routes(self) -> Routes | None:
        return self.unrolled.routes if self.unrolled else None

    @property
    def totals(self) -> Totals | None:
        return self.unrolled.totals if self.unrolled else None

    @property
    def horizon(self) -> int | None:
        return self.unrolled.horizon if self.unrolled else None

    @cached_property
    def place(self) -> Ints:
        """(S,) each state's number among `states`."""
        return np.arange(self.dynamics.n_states) if self.labelled is None else self.labelled

    @property
    def tasks(self) -> Labels | None:
        return self.context["task"].labels if "task" in self.context else None

    @property
    def task(self) -> Ints:
        """(S,) 0 if there are no tasks."""
        return self.context["task"].codes if "task" in self.context else 0 * self.place

    def planner(self, gamma: float) -> Planner:
        return RoutePlanner(self.routes, gamma) if self.routes else Planner(self.dynamics, gamma)

    def name(self, state: int | np.integer) -> str:
        """For a message."""
        task = f" of task {self.tasks[self.task[state]]!r}" if self.tasks else ""
        return f"{self.states[self.place[state]]!r}{task}"

    @cached_property
    def _keys(self) -> pd.Index:
        return pd.Index(self._key(self.dynamics.state, self.dynamics.action))

    def _key(self, state: Ints, action: Ints) -> Ints:
        return state.astype(np.int64) * (len(self.actions) + 1) + action + 1

    def pairs(self, state: Ints, action: Ints) -> Ints:
        """The number of each (state, action), or -1 where the action is unavailable."""
        return self._keys.get_indexer(self._key(state, action)).astype(np.int32)

    def state_table(self, states: Ints) -> pd.DataFrame:
        """Any columns of the context, and `state`."""
        context = {name: column.take(states).shown() for name, column in self.context.items()}
        return pd.DataFrame(context | {"state": self.states.take(self.place[states])})

    def pair_table(self, pairs: Ints) -> pd.DataFrame:
        """Those columns, and `action`."""
        return self.step_table(self.dynamics.state[pairs], pairs)

    def in_task(self, label: Ints, task: Ints) -> Ints:
        """Of `given`: the state with each label in each task, or -1."""
        if not self.tasks:
            return label
        keys = pd.Index(self.task.astype(np.int64) * len(self.states) + self.place)
        found = keys.get_indexer(task * len(self.states) + label)
        return np.where((label < 0) | (task < 0), -1, found).astype(np.int32)

    def step_table(self, states: Ints, pairs: Ints) -> pd.DataFrame:
        """Likewise, with no action for a pair of -1."""
        action = np.where(pairs < 0, -1, self.dynamics.action[pairs])
        return self.state_table(states).assign(action=self.actions.take(action))


def folded(table: pd.DataFrame) -> pd.DataFrame:
    """With any columns of the context written into `state`, as in "a to b at step 3", for words and pictures."""
    if "state" not in table or not (names := [name for name in WORDS if name in table]):
        return table
    state = table["state"].astype("string[pyarrow]")
    for name in names:
        text = table[name].astype("string[pyarrow]")
        state = state + (WORDS[name] + text).mask(text == "", "")
    return table.drop(columns=names).assign(state=state)


def grid_from_labels(dynamics: Dynamics, states: Labels, place: Ints) -> Grid | None:
    """The map of states named like `r2c5` or `(2, 5)`, if each action mostly moves in one direction."""
    pattern = r"^(?:r(\d{1,4})c(\d{1,4})|[(\[]?(\d{1,4})[,_] ?(\d{1,4})[)\]]?)$"
    if not states.names.str.match(pattern).all():
        return None
    parts = states.names.str.extract(pattern).astype(float).fillna(0).to_numpy(np.int64)
    squares = parts[:, :2] + parts[:, 2:]
    steps = (dynamics.continuing + dynamics.ending).tocoo()
    shift = squares[place[steps.col]] - squares[place[dynamics.state[steps.row]]]
    if len(np.unique(squares, axis=0)) < len(squares) or np.median(np.abs(shift).max(axis=1)) > 1:
        return None
    action = dynamics.action[steps.row]
    drift = np.column_stack(
        [np.bincount(action, steps.data * shift[:, axis], dynamics.action.max() + 1) for axis in (0, 1)]
    )
    moves = np.rint(drift / np.maximum(np.abs(drift).max(axis=1, keepdims=True), 1e-9)).astype(np.int64)
    return Grid(squares, moves) if len(np.unique(moves, axis=0)) == len(moves) else None
