"""Where an agent goes, however many types it has: they are one agent in an MDP with a copy of the states for each."""

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.mdp.visits import Visits
from irlx.model.types import SHARES, SWITCHING, Types


def _stacked(dynamics: Dynamics, types: Types, values: Values) -> Dynamics:
    """Each step leads to the copy of the next step's type. Every switch keeps its entry, however unlikely."""
    k, n_states = types.count, dynamics.n_states
    switching = sparse.csr_array(values[SWITCHING] + 1e-100 if types.per == "step" else np.eye(k))
    going, ending = (sparse.kron(switching, steps, "csr") for steps in (dynamics.continuing, dynamics.ending))
    state = (n_states * np.arange(k)[:, None] + dynamics.state).ravel()
    return Dynamics(state, np.tile(dynamics.action, k), sparse.csr_array(going), sparse.csr_array(ending))


class Together:
    """From `start` (S,)."""

    def __init__(self, planner: Planner, types: Types, start: Floats) -> None:
        k, self.types, self.start = types.count, types, start
        if k > 1:
            evenly = _stacked(planner.dynamics, types, {SWITCHING: np.full((k, k), 1 / k)})
            planner = Planner(evenly, planner.gamma)
        self.planner, self.visits = planner, Visits(planner, np.tile(start, k) / k if k > 1 else start)

    def __call__(
        self, planner: Planner, values: Values, policy: Floats, paid: Floats, gammas: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The visits (n,) of the types' `policy` (K n,), and its worth (m,) under the rewards `paid` (m, K n).

        Types that have `gammas` (K n,) of their own need those.
        """
        start = self.start
        if self.types.count > 1:
            planner = self.planner.varied(planner.gamma, _stacked(planner.dynamics, self.types, values))
            planner = planner if gammas is None else planner.discounting(gammas)
            start = np.outer(values[SHARES], start).ravel()
        visits = self.visits.under(planner.dynamics, start)(policy)[planner.dynamics.state]
        taken = (np.where(policy > 0, visits, 0) * policy).reshape(self.types.count, -1)
        return taken.sum(axis=0), planner.policy_values(policy, paid) @ start
