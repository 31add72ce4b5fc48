"""A maze with safe and risky coins, mud, and a horizon. Its agent has a utility of the coins that it collects."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from irlx.data.features import Features, needed_rows
from irlx.data.labels import Labels
from irlx.data.mdp import MDP
from irlx.data.totals import with_totals
from irlx.data.unroll import Spots, unroll
from irlx.envs import Environment, World
from irlx.envs.random_maze import RandomMaze
from irlx.mdp.dynamics import Dynamics, Size
from irlx.model.written.total import Total

SAFE, RISKY, MUDDY = 0.15, 0.15, 0.3  # shares of the squares
KEYS = ("state", "action", "next_state")


class Coins(Environment):
    """Each arrival at a safe square collects 1. A risky one has a second state, in which its prize was won."""

    name = "coins"
    rearranges = has_total = True
    n_states: int = Field(16, ge=2, le=10_000)  # squares
    horizon: int = Field(8, ge=1, le=1000)
    prize: int = Field(10, ge=1, le=1000)
    chance: float = Field(0.15, gt=0, lt=1)

    def _count(self, share: float) -> int:
        return max(1, round(share * self.n_states))

    def size(self) -> Size:
        totals = sum(min((t + 1) * (t + 2) // 2, self.prize * t + 1) for t in range(self.horizon))
        states = (self.n_states + self._count(RISKY)) * (totals + 1)
        return Size(states, 4 * states, 20 * states)

    def feature_names(self) -> list[str]:
        return ["coins", "mud"]

    def build(self, rng: np.random.Generator) -> World:
        maze, n = RandomMaze(n_states=self.n_states).build(rng), self.n_states
        risky, safe, _ = np.split(rng.permutation(n), np.cumsum([self._count(RISKY), self._count(SAFE)]))
        square, muddy = np.r_[:n, risky], rng.random(n) < MUDDY
        steps = maze.dynamics.continuing[(4 * square[:, None] + np.arange(4)).ravel()].tocoo()
        won = np.full(n, -1)
        won[risky] = np.arange(n, len(square))
        luck = self.chance * (won[steps.col] >= 0)
        onto, p = np.r_[steps.col, won[steps.col]], np.r_[1 - luck, luck] * np.tile(steps.data, 2)
        dynamics = Dynamics.from_transitions(len(square), *np.divmod(np.tile(steps.row, 2), 4), onto, p)
        plain = MDP.by_square(maze.dynamics, maze.grid)
        states = Labels(plain.states[s] + " won" * (i >= n) for i, s in enumerate(square))
        given = replace(plain, dynamics=dynamics, states=states, grid=None)
        needed, mixture = needed_rows(given, KEYS)
        here, there = (needed.get_level_values(name).to_numpy() for name in ("state", "next_state"))
        values = np.c_[np.isin(there, safe) + self.prize * (there >= n), 0.0 - muddy[square[here]]]
        features = Features(self.feature_names(), KEYS, values, mixture @ values)
        rule = Total(formula="coins", start=0, keys=KEYS, aliases={}).rule(given, features)
        mdp = with_totals(
            unroll(given, self.horizon, Spots(np.empty(0, int), None), False), rule, np.arange(n)
        )
        assert mdp.unrolled
        start = np.bincount(mdp.unrolled.find(np.arange(n), None, 0), minlength=mdp.dynamics.n_states) / n
        return World(mdp.dynamics, start, mdp=mdp, table=features)
