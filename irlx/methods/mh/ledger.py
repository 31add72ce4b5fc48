"""The books of a run of Metropolis steps, which compiled code and Python keep alike."""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline
from irlx.compiled.vector import copy


class Ledger(NamedTuple):
    """Step t proposes `others[:, t]` and tosses `log_u[t]`. Neither depends on the state, so both are drawn ahead."""

    others: Floats  # (P - k, steps + LANES) the parameters beside the weights, flat
    log_u: Floats  # (steps,)
    log_p: Floats  # (1,) of the current state
    records: Floats  # (steps + 1, P + 1) the start, then the state after each move, with its log-likelihood
    arrivals: Ints  # (steps + 1,) the step that reached each of those
    counts: Ints  # indexed by the constants below


TRIED, MOVES = range(2)


def new_ledger(state: Floats, log_p: float, others: Floats, log_u: Floats) -> Ledger:
    records, arrivals = np.empty((len(log_u) + 1, len(state))), np.zeros(len(log_u) + 1, np.int64)
    records[0] = state
    return Ledger(others, log_u, np.array([log_p]), records, arrivals, np.zeros(2, np.int64))


@inline
def bar(ledger: Ledger, step: int, log_prior: float) -> float:
    """Lines 4 to 6: accept when u < p / p_(k-1), where log p = log-likelihood - log_prior.

    So a proposal is accepted if its log-likelihood is over this.
    """
    return ledger.log_p[0] + ledger.log_u[step] + log_prior


@inline
def move(ledger: Ledger, step: int, values: Floats, log_likelihood: float, log_prior: float) -> None:
    """Line 7, to the parameters `values` (P,)."""
    row = ledger.counts[MOVES] = ledger.counts[MOVES] + 1
    copy(ledger.records[row], values)
    ledger.records[row, values.size], ledger.arrivals[row] = log_likelihood, step
    ledger.log_p[0] = log_likelihood - log_prior
