"""Copies of an MDP's states, for each step before a horizon and for each destination, as one MDP."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Ints
from irlx.mdp.dynamics import Dynamics


class Copy(NamedTuple):
    dynamics: Dynamics
    state: Ints  # (S,) the original of each state
    pair: Ints  # (n,) and of each pair; any for a terminal state's

    @classmethod
    def whole(cls, dynamics: Dynamics) -> "Copy":
        return cls(dynamics, np.arange(dynamics.n_states), np.arange(dynamics.n_pairs))


def layered(dynamics: Dynamics, present: Bools, usable: Bools, onward: Ints) -> tuple[Copy, Ints]:
    """Layer l has the states present[l] and the pairs usable[l], which lead to the layer onward[l].

    A state with no usable pair is terminal. Also gives (S,) the layer of each new state.
    """
    layer, state = np.nonzero(present)
    number = (np.cumsum(present) - 1).reshape(present.shape)
    pair_layer, pair = np.nonzero(usable & dynamics.real & present[:, dynamics.state])
    steps = dynamics.outcomes()[pair].tocoo()
    ends, onto = np.divmod(steps.col, dynamics.n_states)
    origin = number[pair_layer, dynamics.state[pair]][steps.row]
    arrival = number[onward[pair_layer[steps.row]], onto]
    new = Dynamics.from_transitions(
        len(state), origin, dynamics.action[pair[steps.row]], arrival, steps.data, ends
    )
    originals = np.zeros(new.n_pairs, np.int64)
    originals[new.real] = pair
    uncertainty = dynamics.uncertainty_for(new.continuing, originals, state)
    return Copy(replace(new, uncertainty=uncertainty), state, originals), layer
