"""A generated street network with trips, and a plain recursive logit in SciPy that shares no code with irlx."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

from irlx.arrays import Floats

WEIGHTS = {"minutes": -2.5, "left_turn": -0.9, "link": -0.4, "u_turn": -4.5}


class City(NamedTuple):
    """Links are states, and so is each destination. An action is named by the state that it enters."""

    transitions: pd.DataFrame
    features: pd.DataFrame
    demos: pd.DataFrame


def _turns(side: int, destinations: int, rng: np.random.Generator) -> pd.DataFrame:
    node = np.arange(side * side).reshape(side, side)
    one = np.r_[node[:, :-1].ravel(), node[:-1].ravel()]
    other = np.r_[node[:, 1:].ravel(), node[1:].ravel()]
    heading = np.repeat(np.arange(4), len(one) // 2)  # east, south, west, north
    links = pd.DataFrame({"tail": np.r_[one, other], "head": np.r_[other, one], "heading": heading})
    links = links.assign(minutes=np.tile(rng.uniform(0.2, 1.0, len(one)), 2).round(3)).reset_index()
    moves = links.merge(links, left_on="head", right_on="tail", suffixes=("_from", ""))
    turn = (moves["heading"] - moves["heading_from"]) % 4
    moves = moves.assign(state=moves["index_from"], action=moves["index"], link=1)
    moves = moves.assign(left_turn=1 * (turn == 3), u_turn=1 * (turn == 2))
    sinks = pd.DataFrame({"head": rng.choice(side * side, destinations, replace=False)})
    arrivals = links.merge(sinks.assign(action=len(links) + np.arange(destinations)))
    arrivals = arrivals.assign(state=arrivals["index"], **dict.fromkeys(WEIGHTS, 0))
    return pd.concat([moves, arrivals], ignore_index=True)[["state", "action", *WEIGHTS]]


def _system(features: pd.DataFrame, weights: Floats) -> tuple[Floats, sparse.csc_array]:
    """The entries of M, and I - M."""
    n, odds = features["action"].max() + 1, np.exp(features[list(WEIGHTS)].to_numpy() @ weights)
    m = sparse.csc_array((odds, (features["state"], features["action"])), (n, n))
    return odds, sparse.eye_array(n, format="csc") - m


def city(side: int = 43, destinations: int = 450, trips: int = 2000, seed: int = 0) -> City:
    """4 side (side - 1) links. A trip starts on any of them."""
    rng = np.random.default_rng(seed)
    features = _turns(side, destinations, rng).sort_values(["state", "action"], ignore_index=True)
    odds, system = _system(features, np.array(list(WEIGHTS.values())))
    n, factors, rows = system.shape[0], splu(system), []
    links, onto = n - destinations, features["action"].to_numpy()
    first = np.searchsorted(features["state"], np.arange(n + 1))
    bound = links + np.resize(rng.permutation(destinations), trips)
    for goal in np.unique(bound):
        z = factors.solve(1.0 * (np.arange(n) == goal))
        for trip in np.flatnonzero(bound == goal):
            state = rng.integers(links)
            while state != goal:
                menu = slice(first[state], first[state + 1])
                total = np.cumsum(odds[menu] * z[onto[menu]].clip(0))
                action = onto[menu][np.searchsorted(total, rng.random() * total[-1])]
                rows.append((trip, goal, state, action))
                state = action
    demos = pd.DataFrame(rows, columns=["episode", "destination", "state", "action"])
    transitions = features[["state", "action"]].assign(next_state=features["action"], probability=1)
    return City(transitions, features, demos.sort_values("episode", kind="stable", ignore_index=True))


def recursive_logit(features: pd.DataFrame, demos: pd.DataFrame) -> tuple[Floats, float]:
    """The weights and the log-likelihood, by BFGS with an exact gradient: one factorisation and two solves a step."""
    x, tail, head = features[list(WEIGHTS)].to_numpy(), features["state"], features["action"]
    total, trips = demos.merge(features)[list(WEIGHTS)].sum().to_numpy(), demos.drop_duplicates("episode")
    goals, column = np.unique(trips["destination"], return_inverse=True)
    at, ends = (trips["state"].to_numpy(), column), np.zeros((head.max() + 1, len(goals)), order="F")
    ends[goals, np.arange(len(goals))] = 1

    def cost(weights: Floats) -> tuple[float, Floats]:
        odds, system = _system(features, weights)
        z = (factors := splu(system)).solve(ends)
        if not z[at].min() > 0:
            return 1e9, 0 * weights
        pull = np.zeros_like(ends)
        np.add.at(pull, at, 1 / z[at])
        y, z = np.ascontiguousarray(factors.solve(pull, "T")), np.ascontiguousarray(z)
        flows = odds * np.einsum("ij,ij->i", y[tail], z[head])
        return (np.log(z[at]).sum() - total @ weights) / len(trips), (flows @ x - total) / len(trips)

    found = optimize.minimize(
        cost, np.full(len(total), -2.0), jac=True, method="BFGS", options={"gtol": 1e-4}
    )
    return found.x, -found.fun * len(trips)
