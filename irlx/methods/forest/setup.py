"""Lay out a problem as the forest sampler's kernels read it."""

import numpy as np
from scipy import sparse

from irlx.arrays import Floats
from irlx.compiled.vector import as_rows
from irlx.mdp.dynamics import EXIT
from irlx.methods.forest.layout import Directions, Priors, Target
from irlx.model.priors import Beta, Gamma
from irlx.model.problem import Model, Problem


def _priors(model: Model) -> Priors:
    prior, eta = model.prior, model.eta_prior
    mean, sd = prior.moments()
    beta = (True, prior.a, prior.b) if isinstance(prior, Beta) else (False, 0.0, 0.0)
    gamma = (eta.shape, eta.scale) if isinstance(eta, Gamma) else (0.0, 1.0)
    return Priors(*beta, mean, sd**2, *gamma)


def _directions(rise: sparse.csr_array) -> Directions:
    """Each state alone, then all together. `rise` (n, S) is the rewards' derivative by V."""
    n_states = rise.shape[1]
    everywhere = sparse.csr_array(np.ones((1, n_states)))
    members = sparse.vstack([sparse.eye_array(n_states, format="csr"), everywhere], format="csr")
    effect = sparse.csr_array(members @ rise.T)
    effect.data[np.abs(effect.data) < 1e-100] = 0  # their reciprocals could overflow
    effect.eliminate_zeros()
    effect.sort_indices()
    return Directions(as_rows(members), as_rows(effect), 1 / effect.data)


def _tails(rows: sparse.csr_array) -> Floats:
    """For each entry, the sum of its row from there on."""
    tail, lengths = np.empty_like(rows.data), np.diff(rows.indptr)
    for length in np.unique(lengths):
        backwards = rows.indptr[1:][lengths == length, None] - 1 - np.arange(length)
        tail[backwards] = np.cumsum(rows.data[backwards], axis=1)
    return tail


def as_target(problem: Problem) -> Target:
    """Terminal states are worth 0, so entering one counts as ending the episode."""
    dynamics, gamma, priors = problem.dynamics, problem.planner.gamma, _priors(problem.model)
    live, real = ~dynamics.terminal, dynamics.action != EXIT
    onward = gamma * sparse.csr_array(dynamics.continuing[real][:, live]).sorted_indices()
    state, counts = (np.cumsum(live) - 1)[dynamics.state[real]], problem.counts[real].astype(float)
    visits = np.bincount(state, counts).astype(float)
    own_state = sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), state)))
    share = (counts + 0.5) / np.bincount(state, counts + 0.5)[state]
    level = 1 - onward.sum(axis=1)  # the rewards if every Q is 1
    centre_value = priors.mean * level.sum() / (level @ level)
    return Target(
        first_pair=np.searchsorted(state, np.arange(len(visits) + 1)).astype(np.uint32),
        state=state.astype(np.uint32),
        onward=as_rows(onward),
        tail=np.minimum(_tails(onward), gamma),
        gamma=gamma,
        credit=64 * len(visits),
        directions=_directions(own_state - onward),
        counts=counts,
        visits=visits,
        per_visit=1 / np.maximum(visits, 1e-50)[state],
        information=visits[state] * share * (1 - share),
        centre=centre_value * level,
        centre_value=centre_value,
        priors=priors,
    )
