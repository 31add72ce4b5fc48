"""How the weights move the differences between actions, and which changes of them move none.

The agent chooses by U = r + beta * gamma P V. While its plan is a fixed policy, U is linear in the reward, and that
map is also the Jacobian of U at any reward for which the policy is the plan.
"""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Plan, Planner

ROUNDING = 1e-12  # of a difference of Q, relative to the largest Q
INVOLVED = 1e-10  # of a parameter's unit vector, the squared length that lies in the null space


class Effects(NamedTuple):
    contrasts: Floats  # (m, n) of U, about its mean in each state
    rounding: Floats  # (m,) the largest contrast that rounding could explain

    def at(self, pairs: Bools) -> "Effects":
        return Effects(self.contrasts[:, pairs], self.rounding)

    def typical(self) -> Floats:
        """(m,) the median size of the contrasts that matter, or 0 if there are none.

        Those under a hundredth of the ninth decile do not, as in the states far from what a feature marks.
        """
        typical = np.zeros(len(self.rounding))
        for j, (row, rounding) in enumerate(zip(*self, strict=True)):
            sizes = np.sort(np.abs(row[np.abs(row) > rounding]))
            if len(sizes):
                sizes = sizes[sizes > sizes[9 * (len(sizes) - 1) // 10] / 99.5]
                typical[j] = sizes[(len(sizes) - 1) // 2]
        return typical


class Blind(NamedTuple):
    directions: Floats  # (d, m) they span the changes that have no effect
    involved: Bools  # (m,) the parameters that those change


def responses(planner: Planner, plan: Plan, rewards: Floats, present_bias: float) -> Floats:
    """(m, n) U for each of `rewards` (m, n), under `plan`."""
    now = planner.paid(rewards)
    return now + present_bias * planner.ahead(plan, rewards) if planner.gamma and present_bias else now


def contrasts(dynamics: Dynamics, values: Floats, policy: Floats) -> Floats:
    """(..., n) `values` less their mean under `policy` (n,) in each state."""
    return values - dynamics.sum_by_state(policy * values)[..., dynamics.state]


def generic_effects(
    planner: Planner, rewards: Floats, present_bias: float, rounding: Floats | float = 0.0
) -> Effects:
    """Of `rewards` (m, n), whose entries may already be off by `rounding` (m,).

    An arbitrary policy, with every action possible, keeps coincidences out of the null space: a symmetric one
    would cancel real effects, and a greedy one would hide what follows the actions that it never takes.
    """
    return effects_of(planner.dynamics, responses(planner, planner.any_plan, rewards, present_bias), rounding)


def effects_of(dynamics: Dynamics, values: Floats, rounding: Floats | float = 0.0) -> Effects:
    """Of changes `values` (m, n) to U."""
    policy = dynamics.normalise(np.random.default_rng(0).uniform(0.2, 1, dynamics.n_pairs))
    return Effects(contrasts(dynamics, values, policy), ROUNDING * np.abs(values).max(axis=1) + rounding)


def blind(effects: Effects) -> Blind:
    """The null space of the effects, up to rounding."""
    size = np.abs(effects.contrasts).max(axis=1, initial=0)
    involved = size <= effects.rounding
    directions, rest = np.eye(len(size))[involved], np.flatnonzero(~involved)
    if len(rest):
        rounding = effects.rounding[rest]
        _, singular, vectors = np.linalg.svd(np.linalg.qr(effects.contrasts[rest].T / rounding, mode="r"))
        rank = np.sum(singular > np.sqrt(effects.contrasts.shape[1]))
        # Weigh by size, so that a feature with a large mean is not lost among the others.
        null = np.linalg.qr((vectors[rank:] * size[rest] / rounding).T)[0]
        involved[rest] = np.sum(null**2, axis=1) > INVOLVED
        combined = np.zeros((null.shape[1], len(size)))
        combined[:, rest] = null.T * involved[rest] / size[rest]
        directions = np.vstack([directions, combined])
    return Blind(directions, involved)
