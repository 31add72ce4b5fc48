"""Whether some options are chosen more often than their features explain: a score test of a constant for each."""

from typing import Any

import numpy as np
from scipy import sparse

from irlx.analysis.checks import ratio_check
from irlx.fitting.describe import Findings, Fitting
from irlx.text import short

MOST_OPTIONS, MOST_FEATURES, MOST_STATES = 50, 200, 20_000
SENTENCE = "Option {!r} is chosen {} often than the features explain. Give each option a constant, {}."


def constants_check(work: Fitting, found: Findings) -> list[dict[str, Any]]:
    """The check if it fails, as then it names the remedy of any other that does."""
    study, model, problem = work.study, work.model, work.model.problem
    if not (study.coding and found.point) or study.coding.constants or len(study.mdp.actions) > MOST_OPTIONS:
        return []
    if problem.basis.n_weights > MOST_FEATURES or problem.types:
        return []
    own, rng = model.agent.dynamics, np.random.default_rng(work.recipe.seed)
    visits = own.sum_by_state(model.agent.counts)
    pairs = np.flatnonzero(np.isin(own.state, rng.permutation(np.flatnonzero(visits))[:MOST_STATES]))
    p, state = (
        np.exp(model.log_chances(found.point)[0, pairs]),
        np.unique(own.state[pairs], return_inverse=True)[1],
    )
    features = sparse.csr_array(problem.tangent(found.point)[0].basis.table[model.origin[pairs]]).toarray()
    x, k = np.c_[features, np.eye(len(study.mdp.actions))[own.action[pairs]]], features.shape[1]
    x -= (sparse.csr_array((p, (state, np.arange(len(p))))) @ x)[state]
    expected = visits[own.state[pairs]] * p
    root = np.sqrt(expected + 1e-12)
    x, residual = root[:, None] * x, (model.agent.counts[pairs] - expected) / root
    x /= np.linalg.norm(x, axis=0) + 1e-12
    rest = x[:, k:] - x[:, :k] @ np.linalg.lstsq(x[:, :k], x[:, k:], 1e-7)[0]
    directions, sizes, _ = np.linalg.svd(rest, full_matrices=False)
    if not len(z := residual @ directions[:, sizes > 1e-3]):
        return []
    worst = np.argmax(np.abs(each := residual @ rest / (np.linalg.norm(rest, axis=0) + 1e-3)))
    remedy = (
        "as in linear(action)"
        if problem.model.written and problem.model.written.utility
        else "with --constants"
    )
    sentence = SENTENCE.format(short(study.mdp.actions[worst]), "more" if each[worst] > 0 else "less", remedy)
    check = ratio_check("constants", "nats that constants for the options gain", z @ z / 2, sentence, len(z))
    return [] if check["passed"] else [check]
