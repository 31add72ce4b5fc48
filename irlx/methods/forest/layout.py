"""The arrays of the forest sampler. Terminal states are left out, so each of the n pairs is one weight."""

from typing import NamedTuple

from irlx.arrays import Floats, Ints
from irlx.compiled.vector import Rows
from irlx.mdp.kernels.layout import Factor, Process

ROOT = -1  # as a parent


class Priors(NamedTuple):
    bounded: bool  # rewards are Beta(a, b) if so, else normal
    a: float
    b: float
    mean: float  # of a reward
    variance: float
    eta_shape: float  # 0 if eta is fixed
    eta_scale: float


class Directions(NamedTuple):
    """Sets of states whose V moves together, with the gaps held."""

    members: Rows  # (m, S) ones
    effect: Rows  # (m, n) what each reward gains when those V rise by 1
    reciprocal: Floats  # of effect.value


class Target(NamedTuple):
    """The posterior to sample. Chains share it."""

    first_pair: Ints  # (S + 1,)
    state: Ints  # (n,)
    onward: Rows  # (n, S) gamma * P
    tail: Floats  # for each entry of `onward`, the sum of its row from that entry on
    gamma: float
    credit: int  # pointers that one sweep may follow
    large: bool  # whether sweeps follow the schedule for many states
    directions: Directions
    counts: Floats  # (n,)
    visits: Floats  # (S,)
    per_visit: Floats  # (n,) 1 / visits, and huge where there are none
    information: Floats  # (n,) roughly, the log-likelihood's curvature in eta * gap
    centre: Floats  # (n,) the rewards if every gap is 0 and every V is `centre_value`
    centre_value: float
    priors: Priors


class Pointers(NamedTuple):
    """Each state's pointer, as (S,) arrays."""

    lot: Floats  # in [0, 1): it fixes the pointer under each action
    parent: Ints  # the pointer under the best action: a state, or ROOT
    roots: Ints  # scratch
    links: Ints  # (3, S) scratch for a link-cut tree
    credit: Ints  # (1,) steps that may still be walked in this sweep; negative once `links` is in use


class Point(NamedTuple):
    """The part of a chain's state that the posterior density depends on, as (n,) arrays."""

    reward: Floats
    gap: Floats  # Q - V: 0 for each state's best pair, and negative for the others
    odds: Floats  # exp(eta * gap)


class Solver(NamedTuple):
    """What solves with I - gamma P_best need. Its arrays are over the whole MDP, terminal states included."""

    period: int  # sweeps from one solve to the next; 0 for none
    process: Process
    factor: Factor
    states: Ints  # (S,) our states' numbers there
    pairs: Ints  # (n,) likewise
    policy: Floats
    x: Floats
    scratch: Floats


class Walker(NamedTuple):
    """One chain."""

    now: Point
    trial: Point
    v: Floats  # (S,)
    best: Ints  # (S,) a pair
    forest: Pointers
    solver: Solver
    scalars: Floats  # indexed by the constants below
    heading: Floats  # (n,) +-1, the way each gap moves next
    strides: Floats  # of the moves of eta; the sign is the way each goes next
    stream: Ints  # (1,) the random generator's state
    by_pair: Floats  # (2, n) scratch
    by_state: Floats  # (S,) scratch


# Log eta is kept too, as a vague prior puts much of its mass where eta underflows.
ETA, LOG_ETA, SWEEPS, PROPOSED, ACCEPTED = range(5)
