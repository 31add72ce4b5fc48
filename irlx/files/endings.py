"""What a table shows of whether each step ended its episode, which tells a finished record from one cut off."""

import numpy as np

from irlx.arrays import Ints
from irlx.files.steps import Decoded
from irlx.mdp.dynamics import Dynamics


def shown_endings(rows: Decoded, order: Ints, dynamics: Dynamics) -> Ints:
    """(m,) 1 if the step ended its episode, 0 if not, and -1 if nothing says. `order` sorts the rows by episode.

    A column may say where the step led, or a next row with no action.
    """
    idle = np.flatnonzero(rows.pair[order[1:]] < 0)
    before, after = order[idle], order[idle + 1]
    joined = (rows.episode[before] == rows.episode[after]) & (rows.arrival[before] < 0)
    told = np.flatnonzero(rows.arrival >= 0)
    row, onto = np.r_[told, before[joined]], np.r_[rows.arrival[told], rows.state[after[joined]]]
    ended = np.full(len(order), -1, np.int8)
    if len(row):
        ends, goes_on = (p[rows.pair[row], onto] > 0 for p in (dynamics.ending, dynamics.continuing))
        surely = dynamics.terminal[onto] | (onto == rows.destination[row])
        ended[row] = np.where(surely, 1, np.where(ends & goes_on, -1, ends))
    return ended
