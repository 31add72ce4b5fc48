"""Small worlds as dense arrays, with a simulator that shares no code with irlx, and their tables."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import binom

from irlx.arrays import Floats


def optimal_q(p: Floats, reward: Floats, gamma: Any, soft: bool, sweeps: int = 400) -> Floats:
    """(..., S, A) by value iteration, for `p` (S, A, S) and `reward` (..., S, A). A row of zeros ends."""
    q, acts = reward, p.any(axis=(1, 2))
    for _ in range(sweeps):
        v = np.where(acts, np.logaddexp.reduce(q, axis=-1) if soft else q.max(axis=-1), 0)
        q = reward + gamma * (v @ p.reshape(-1, len(p)).T).reshape(q.shape)
    return q


def random_moves(states: int, actions: int, ways: int, rng: np.random.Generator) -> Floats:
    p = np.zeros((states, actions, states))
    for row in p.reshape(-1, states):
        row[rng.choice(states, ways, replace=False)] = rng.dirichlet(np.full(ways, 2.0))
    return p


class World(NamedTuple):
    p: Floats  # (S, A, S)
    x: Floats  # (S, A, k)
    weights: Floats
    prefix: str = ""  # of the states' labels

    def label(self, states: Any) -> Any:
        return np.char.add(self.prefix, np.asarray(states).astype(str))

    def transitions(self) -> pd.DataFrame:
        state, action, onto = at = np.nonzero(self.p)
        labels = {"state": self.label(state), "action": action, "next_state": self.label(onto)}
        return pd.DataFrame(labels | {"probability": self.p[at]})

    def features(self) -> pd.DataFrame:
        state, action = at = np.nonzero(self.p.any(axis=2))
        return pd.DataFrame({"state": self.label(state), "action": action}).join(
            pd.DataFrame(self.x[at]).add_prefix("x")
        )

    def policy(self, gamma: float, soft: bool) -> Floats:
        return softmax(optimal_q(self.p, self.x @ self.weights, gamma, soft), axis=1)

    def walk(self, policy: Floats, starts: Any, length: int, rng: np.random.Generator) -> pd.DataFrame:
        """`policy` is (S, A), or (steps, S, A). An episode that ends has a last row with no action."""
        policy, rows = np.broadcast_to(policy, (length, *self.p.shape[:2])), []
        for episode, state in enumerate(starts):
            for step in range(length):
                if not self.p[state].any():
                    rows.append((episode, state, ""))
                    break
                action = np.searchsorted(np.cumsum(policy[step, state]), rng.random() * (1 - 1e-12))
                rows.append((episode, state, str(action)))
                state = np.searchsorted(np.cumsum(self.p[state, action]), rng.random() * (1 - 1e-12))
        table = pd.DataFrame(rows, columns=["episode", "state", "action"])
        return table.assign(state=self.label(table["state"]))


def machine(rng: np.random.Generator, states: int = 40) -> World:
    """Wear rises by 0 to 2, at a pace that grows with it. A repair takes off a quarter, and a new one all."""
    p, x, wear = np.zeros((states, 3, states)), np.zeros((states, 3, 3)), np.arange(states)
    pace = rng.uniform(0.25, 0.5) + 0.25 * wear / states
    for action, base in enumerate((wear, np.maximum(wear - states // 4, 0), 0 * wear)):
        for rise, chance in enumerate(((1 - pace) ** 2, 2 * pace * (1 - pace), pace**2)):
            p[wear, action, np.minimum(base + rise, states - 1)] += chance
        x[:, action, 0] = -base / states
    x[:, 1, 1] = x[:, 2, 2] = -1
    return World(p, x, np.array([1.5, 4, 7]) * rng.uniform(0.8, 1.2, 3))


def tangle(rng: np.random.Generator, states: int = 40) -> World:
    """Each pair leads to three states at random, so no pair says anything of another."""
    return World(random_moves(states, 4, 3, rng), rng.normal(size=(states, 4, 3)), rng.normal(0, 1.5, 3), "s")


def slippery_grid(rng: np.random.Generator, side: int = 8) -> World:
    """States are numbered along the rows, and a move goes any way one time in five. Features are of the state."""
    row, column = np.divmod(state := np.arange(side * side), side)
    p = np.zeros((len(state), 4, len(state)))
    for way, (down, right) in enumerate(((-1, 0), (0, 1), (1, 0), (0, -1))):
        onto = np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
        p[state, :, onto] += 0.05 + 0.8 * (np.arange(4) == way)
    return World(p, np.repeat(rng.normal(size=(len(state), 1, 3)), 4, axis=1), rng.normal(0, 0.4, 3))


def clinic(rng: np.random.Generator, grades: int = 12) -> World:
    """Each of three treatments cures, loses or regrades a patient, with chances that differ by grade.

    Only those differences show what a cure is worth. It pays in the last state but one, and the last is terminal.
    """
    p, x, grade = np.zeros((grades + 2, 3, grades + 2)), np.zeros((grades + 2, 3, 3)), np.arange(grades)
    for dose in range(3):
        cure = rng.uniform(0.02, 0.12 + 0.15 * dose, grades)
        loss, better = rng.uniform(0.02, 0.12, grades), rng.uniform(0.1, 0.9, grades)
        p[grade, dose, -2], p[grade, dose, -1] = cure, loss
        p[grade, dose, np.maximum(grade - 1, 0)] += (1 - cure - loss) * better
        p[grade, dose, np.minimum(grade + 1, grades - 1)] += (1 - cure - loss) * (1 - better)
        x[grade, dose, 1], x[grade, dose, 2] = -grade / grades, -dose
    p[-2, :, -1] = x[-2, :, 0] = 1
    return World(p, x, np.array([6, 1.5, 0.5]) * rng.uniform(0.7, 1.3, 3), "g")


def shop(rng: np.random.Generator, shelf: int = 15) -> World:
    """Order 0, 3 or 6 units, and then meet a binomial demand. Stock, orders and an empty shelf each cost."""
    p, x, stock = np.zeros((shelf + 1, 3, shelf + 1)), np.zeros((shelf + 1, 3, 3)), np.arange(shelf + 1)
    demand = binom.pmf(np.arange(6), 5, rng.uniform(0.3, 0.5))
    for order in range(3):
        for units, chance in enumerate(demand):
            p[stock, order, np.maximum(np.minimum(stock + 3 * order, shelf) - units, 0)] += chance
        x[:, order] = np.c_[-stock / 5, np.full(shelf + 1, -min(order, 1)), -1.0 * (stock == 0)]
    return World(p, x, np.array([1, 1.5, 4]) * rng.uniform(0.7, 1.3, 3))


def delays(rng: np.random.Generator, offers: int = 12) -> World:
    """It identifies gamma: take a sum now, or another after one to four steps. The last state is terminal."""
    p, x = np.zeros((5 * offers + 1, 2, 5 * offers + 1)), np.zeros((5 * offers + 1, 2, 1))
    for offer, state in enumerate(range(0, 5 * offers, 5)):
        wait = offer % 4
        p[state, 0, -1] = p[state, 1, state + 4 - wait] = p[state + 4, :, -1] = 1
        for waiting in range(state + 1, state + 4):
            p[waiting, :, waiting + 1] = 1
        x[state, 0], x[state + 4] = rng.uniform(1, 3), rng.uniform(2, 6)
    return World(p, x, np.ones(1))
