"""Each subject's own copy of the states that they can reach, side by side as one MDP.

So its size is linear in the subjects even when each has states of their own.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from irlx.arrays import Ints
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, as_rows
from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.mdp.dynamics import EXIT, Dynamics
from irlx.mdp.planner import Planner
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.rewards import RewardBasis

MOST_PAIRS = 2_000_000  # over all subjects, where they plan


@kernel
def _reach(graph: Rows, visited: Rows, sizes: Ints, owner: Ints, found: Ints, starts: Ints) -> bool:
    """Search outwards for each subject, into found[starts[i] : starts[i + 1]]. False past MOST_PAIRS."""
    end = pairs = 0
    for subject in range(starts.size - 1):
        at, links, row = end, visited, np.int64(subject)
        while True:
            for k in range(links.start[row], links.start[row + 1]):
                state = links.column[k]
                if owner[state] != subject:
                    pairs += sizes[state]
                    if pairs > found.size:
                        return False
                    owner[state], found[end], end = subject, state, end + 1
            if at == end:
                break
            at, links, row = at + 1, graph, found[at]
        starts[subject + 1] = end
    return True


class Panel:
    """Its states and pairs are ordered by subject. Unless it is `closed`, it has only the visited states."""

    def __init__(self, whole: Dynamics, decisions: Decisions, closed: bool) -> None:
        self.whole, self.closed, self.n_subjects = whole, closed, len(decisions.subjects)
        shape, sizes = (self.n_subjects, whole.n_states), np.diff(whole.first_pair)
        # A subject who only compared paths needs a part too.
        idle = np.flatnonzero(np.bincount(decisions.subject, minlength=self.n_subjects) == 0)
        rows = np.r_[decisions.subject, idle], np.r_[whole.state[decisions.pair], 0 * idle]
        met = sparse.csr_array((np.ones(len(rows[0]), bool), rows), shape)
        starts, states = met.indptr, met.indices
        if closed:
            graph = whole.graph()
            starts, states = np.zeros(self.n_subjects + 1, np.int64), np.empty(MOST_PAIRS, np.int64)
            if not _reach(as_rows(graph), as_rows(met), sizes, np.full(whole.n_states, -1), states, starts):
                raise InputError(
                    f"The {self.n_subjects:,} subjects can reach over {MOST_PAIRS:,} pairs between them, which is "
                    "the limit. Fit fewer of them, or set population=pooled."
                )
        self.first_state = starts.astype(np.int64)  # (subjects + 1,)
        owner = np.repeat(np.arange(self.n_subjects), np.diff(starts))
        self._keys = np.sort(owner * whole.n_states + states[: starts[-1]])
        self.state = self._keys % whole.n_states  # of the whole MDP, for each of ours
        self.first_pair = np.r_[0, np.cumsum(sizes[self.state])]
        self._own_state = np.repeat(np.arange(len(owner)), sizes[self.state])
        shift = whole.first_pair[self.state] - self.first_pair[:-1]
        self.pair = np.arange(self.first_pair[-1]) + shift[self._own_state]  # likewise
        self.subject = owner[self._own_state]  # of each of our pairs

    def _find(self, subject: Ints, state: Ints) -> Ints:
        return np.searchsorted(self._keys, subject.astype(np.int64) * self.whole.n_states + state)

    def find(self, subject: Ints, pair: Ints) -> Ints:
        """Our pair for each subject's pair of the whole MDP."""
        state = self.whole.state[pair]
        return self.first_pair[self._find(subject, state)] + pair - self.whole.first_pair[state]

    def locate(self, decisions: Decisions) -> Decisions:
        """The same decisions, in our pairs."""
        return replace(decisions, n_pairs=len(self.pair), pair=self.find(decisions.subject, decisions.pair))

    @cached_property
    def dynamics(self) -> Dynamics:
        """Where an episode ends no longer matters, so it ends in place."""
        shape, action = (len(self.pair), len(self.state)), self.whole.action[self.pair]
        going, leak = sparse.csr_array(shape), (action != EXIT) * 1.0
        if self.closed:
            steps, leak = self.whole.continuing[self.pair].tocoo(), self.whole.ending.sum(axis=1)[self.pair]
            going = sparse.csr_array(
                (steps.data, (steps.row, self._find(self.subject[steps.row], steps.col))), shape
            )
        ends = np.flatnonzero(leak)
        ending = sparse.csr_array((leak[ends], (ends, self._own_state[ends])), shape)
        uncertainty = self.whole.uncertainty_for(going, self.pair, self.state)
        return Dynamics(self._own_state, action, going, ending, uncertainty)

    def basis(self, shared: RewardBasis) -> RewardBasis:
        """Over every subject's weights, one subject after another."""
        rows, k = shared.matrix[self.pair].tocoo(), shared.n_weights
        places = rows.row, self.subject[rows.row] * k + rows.col
        matrix = sparse.csr_array((rows.data, places), (len(self.pair), self.n_subjects * k))
        return RewardBasis("features", matrix, pays_ahead=shared.pays_ahead)

    def states_of(self, subject: int) -> slice:
        return slice(*self.first_state[subject : subject + 2])

    def pairs_of(self, subject: int) -> slice:
        return slice(*self.first_pair[self.first_state[subject : subject + 2]])

    def part(self, subject: int, planner: Planner, shared: RewardBasis) -> tuple[Planner, RewardBasis]:
        """One subject's MDP, over the shared weights."""
        if isinstance(planner, RoutePlanner):
            return planner.only(self.state[self.states_of(subject)]), shared
        states, pairs, ours = self.states_of(subject), self.pairs_of(subject), self.dynamics
        going, ending = (matrix[pairs, states] for matrix in (ours.continuing, ours.ending))
        dynamics = Dynamics(ours.state[pairs] - states.start, ours.action[pairs], going, ending)
        return Planner(dynamics, planner.gamma), shared.of_pairs(self.pair[pairs])
