"""`env=file`: the user's own MDP, in the tables that `irlx fit` reads."""

import os
from functools import lru_cache

import numpy as np

from irlx.envs import Environment, World
from irlx.errors import InputError
from irlx.files.features import read_features
from irlx.files.naming import Naming
from irlx.files.start import read_start
from irlx.files.transitions import read_transitions
from irlx.mdp.dynamics import Size


class FileEnvironment(Environment):
    name = "file"
    transitions: str | None = None
    rewards: str | None = None  # state, perhaps action and next_state, and reward. By default they are drawn
    features: str | None = None
    start: str | None = None  # state, probability. By default any state that has actions
    terminal: tuple[str | int, ...] | str | int = ()

    @property
    def pays(self) -> bool:  # type: ignore[override]
        return self.rewards is not None

    def size(self) -> Size:
        return self._world().dynamics.size

    def feature_names(self) -> list[str]:
        return table.names if (table := self._world().table) else []

    def build(self, rng: np.random.Generator) -> World:
        return self._world()

    def _world(self) -> World:
        paths = (path for path in (self.transitions, self.rewards, self.features, self.start) if path)
        found = (os.stat(path) for path in paths if os.path.exists(path))
        return _read(self, tuple((one.st_ino, one.st_size, one.st_mtime_ns) for one in found))


@lru_cache(maxsize=4)
def _read(env: FileEnvironment, _: object) -> World:
    """The second argument changes with the files."""
    if env.transitions is None:
        raise InputError("env=file needs env.transitions=FILE.")
    ends = env.terminal if isinstance(env.terminal, tuple) else (env.terminal,)
    mdp = read_transitions(env.transitions, ends, Naming())
    if mdp.tasks:
        raise InputError(
            "env.transitions has a `task` column, and a trial has one MDP. Give each task a file."
        )
    dynamics, table, reward = mdp.dynamics, read_features(env.features, mdp) if env.features else None, None
    if env.rewards:
        paid = read_features(env.rewards, mdp)
        if len(paid.names) > 1:
            raise InputError(f"env.rewards must have one column of numbers, and has {', '.join(paid.names)}.")
        if not paid.by_pair and dynamics.ending.nnz:
            raise InputError(
                "env.rewards needs an `action` column, as a `terminated` step ends in a state with actions."
            )
        reward = paid.values[:, 0] if paid.by_pair else paid.values[dynamics.state, 0]
    start = ~dynamics.terminal / np.sum(~dynamics.terminal)
    if env.start:
        spots, chances, _ = read_start(env.start, mdp, Naming(), False)
        start = np.bincount(spots.state, chances, dynamics.n_states).astype(float)
    return World(dynamics, start, reward, mdp.grid, table and table.values, mdp, table)
