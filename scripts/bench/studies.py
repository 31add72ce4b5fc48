"""Fresh studies of any size, from a seed, with a simulator that shares no code with irlx.

Features are standard normal. A menu has 4 options, and a state has 3 actions with 3 successors each.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from scripts.city import city
from scripts.learners import bandits, tables
from scripts.plain_learner import PlainLearner

Study = dict[str, Any]  # the arguments of `irlx.fit`
GAMMA, OPTIONS, ACTIONS, WAYS = 0.95, 4, 3, 3


def _pick(values: Floats, rng: np.random.Generator) -> Ints:
    """A softmax choice along the last axis."""
    return np.argmax(values + rng.gumbel(size=values.shape), axis=-1)


def _tastes(rng: np.random.Generator, features: int, subjects: int, types: int, spread: float) -> Floats:
    """(subjects, features). Together they give an option's utility an sd of about 2."""
    means = rng.normal(size=(types, features))[np.arange(subjects) % types]
    return 2 / np.sqrt(features) * (means + spread * rng.normal(size=means.shape))


def survey(
    rng: np.random.Generator,
    occasions: int,
    features: int,
    subjects: int = 1,
    types: int = 1,
    spread: float = 0,
) -> Study:
    x = rng.normal(size=(occasions, OPTIONS, features)).round(4)
    who = np.arange(occasions) * subjects // occasions
    taken = _pick(np.einsum("oak,ok->oa", x, _tastes(rng, features, subjects, types, spread)[who]), rng)
    state, action = np.divmod(np.arange(occasions * OPTIONS), OPTIONS)
    table = pd.DataFrame(x.reshape(-1, features)).add_prefix("x")
    table = table.assign(state=state, action=action, chosen=1 * (taken[state] == action))
    return {"choices": table.assign(subject=who[state]) if subjects > 1 else table}


class World(NamedTuple):
    onto: Ints  # (S, A, WAYS)
    chance: Floats  # (S, A, WAYS)
    x: Floats  # (S, A, k)

    @classmethod
    def of(cls, rng: np.random.Generator, states: int, features: int = 3) -> "World":
        steps = np.cumsum(
            rng.integers(1, states // WAYS, (states, ACTIONS, WAYS)), axis=2
        )  # so no two are alike
        onto = (rng.integers(states, size=(states, ACTIONS, 1)) + steps) % states
        chance = rng.dirichlet(np.full(WAYS, 2.0), (states, ACTIONS))
        return cls(onto, chance, rng.normal(size=(states, ACTIONS, features)))

    def values(self, tastes: Floats, sweeps: int = 150, gamma: float = GAMMA) -> Floats:
        """Q (tastes, S, A) with so many decisions to come."""
        q = reward = np.einsum("sak,tk->tsa", self.x, tastes)
        for _ in range(sweeps - 1):
            q = reward + gamma * np.sum(self.chance * q.max(axis=2)[:, self.onto], axis=3)
        return q

    def walk(self, q: Floats, kind: Ints, rng: np.random.Generator) -> pd.DataFrame:
        """Each step of each episode follows the row `kind` (episodes, steps) of `q`."""
        state: Ints = rng.integers(len(self.x), size=len(kind))
        steps = []
        for now in kind.T:
            action = _pick(q[now, state], rng)
            after = self.onto[state, action, _pick(np.log(self.chance[state, action]), rng)]
            steps.append((np.arange(len(kind)), state, action, after))
            state = after
        rows = np.transpose(steps, (2, 0, 1)).reshape(-1, 4)
        return pd.DataFrame(rows, columns=["episode", "state", "action", "next_state"])

    def tables(self) -> Study:
        state, action, _ = np.indices(self.onto.shape).reshape(3, -1)
        moves = {"state": state, "action": action, "next_state": self.onto.ravel()}
        transitions = pd.DataFrame(moves | {"probability": self.chance.ravel()})
        features = pd.DataFrame(self.x.reshape(-1, self.x.shape[2])).add_prefix("x")
        return {
            "transitions": transitions,
            "features": features.assign(state=state[::WAYS], action=action[::WAYS]),
        }


def paths(
    rng: np.random.Generator, states: int, episodes: int, subjects: int = 1, spread: float = 0
) -> Study:
    """Episodes of 50 steps."""
    world, who = World.of(rng, states), np.arange(episodes) * subjects // episodes
    q = world.values(_tastes(rng, 3, subjects, 1, spread))
    demos = world.walk(q, np.tile(who[:, None], 50), rng)
    demos = demos.assign(subject=who[demos["episode"]]) if subjects > 1 else demos
    return world.tables() | {"demos": demos, "gamma": GAMMA}


def without(study: Study, *keys: str) -> Study:
    return {key: value for key, value in study.items() if key not in keys}


def remembered(study: Study) -> Study:
    """With a feature for repeating the last action."""
    rows = study["features"].merge(
        pd.DataFrame({"previous_action": ["", *map(str, range(ACTIONS))]}), "cross"
    )
    rows["repeat"] = 1 * (rows["previous_action"] == rows["action"].astype(str))
    return study | {"features": rows, "memory": "action"}


def with_horizon(rng: np.random.Generator, horizon: int) -> Study:
    """Ten whole episodes in 20 states. Beyond 150 decisions to come, the values no longer change."""
    world, tastes = World.of(rng, 20), _tastes(rng, 3, 1, 1, 0)
    q = np.concatenate([world.values(tastes, 1 + left) for left in range(150)])
    demos = world.walk(q, np.tile(np.minimum(np.arange(horizon)[::-1], 149), (10, 1)), rng)
    return world.tables() | {"demos": demos, "gamma": GAMMA, "horizon": horizon}


def goals(rng: np.random.Generator, episodes: int) -> Study:
    """Two goals in 30 states, which last 20 steps on average."""
    world = World.of(rng, 30)
    kind = (rng.integers(2, size=(episodes, 1)) + np.cumsum(rng.random((episodes, 100)) < 0.05, axis=1)) % 2
    demos = world.walk(world.values(_tastes(rng, 3, 2, 2, 0)), kind, rng)
    return world.tables() | {"demos": demos, "gamma": GAMMA, "types": 2, "types_per": "step"}


def compared(rng: np.random.Generator, comparisons: int) -> Study:
    """Of random paths of 5 steps in 100 states."""
    world = World.of(rng, 100)
    rows = world.walk(0 * world.x[None, ..., 0], np.zeros((2 * comparisons, 5), int), rng)
    rewards = world.x[rows["state"], rows["action"]] @ _tastes(rng, 3, 1, 1, 0)[0] / 2
    won = _pick(rewards.reshape(-1, 2, 5) @ GAMMA ** np.arange(5), rng)
    first = 2 * np.arange(comparisons)
    answers = pd.DataFrame({"better": first + won, "worse": first + 1 - won})
    return world.tables() | {"paths": rows, "comparisons": answers, "gamma": GAMMA}


def trips(rng: np.random.Generator, side: int) -> Study:
    """In a city of about 4 side^2 links, with a trip for each and 10 destinations."""
    tables = city(side, 10, 4 * side * side, int(rng.integers(2**31)))._asdict()
    return tables | {"agent": "soft_bellman"}


def curved(study: Study, **parameters: str) -> Study:
    """With a utility that bends in its first feature."""
    priors = {"a": "normal(0, 2)", "b": "normal(0, 2)", "rho": "lognormal(0, 0.5)"} | parameters
    return study | {
        "model": {
            "utility": "a * where(x0 < 0, -1, 1) * abs(x0) ** rho + b * x1 + linear(x2)",
            "parameters": priors,
        }
    }


def brief(study: Study, **keys: Any) -> Study:
    """With episodes that end after 10 steps."""
    return study | {"demos": study["demos"].groupby("episode").head(10), "horizon": 10} | keys


def collecting(study: Study) -> Study:
    model = {
        "total": "x0 > 0",
        "utility": "a * log(1 + total) + linear(x1, x2)",
        "parameters": {"a": "normal(0, 20)"},
    }
    return brief(study, model=model)


def learning(rng: np.random.Generator, subjects: int) -> Study:
    """Each has 100 trials of a bandit."""
    rate, eta = rng.beta(2, 4, subjects), rng.lognormal(1.2, 0.5, subjects)
    return {"demos": bandits(rng, rate, eta, 100), "model": {"extends": "delta"}}


def exploring(rng: np.random.Generator, steps: int) -> Study:
    """A Q-learner in 30 states, whose rewards are hidden."""
    world = World.of(rng, 30)
    reward, sides = world.x @ _tastes(rng, 3, 1, 1, 0)[0] / 2, range(ACTIONS)
    moves = {
        s: {a: dict(zip(world.onto[s, a], world.chance[s, a], strict=True)) for a in sides} for s in range(30)
    }
    log = PlainLearner(moves, rate=0.3, gamma=0.8).play(0, steps, lambda s, a, _: reward[s, a], rng)
    return world.tables() | {"demos": tables(moves, [log])["demos"], "agent": "learner", "gamma": 0.8}
