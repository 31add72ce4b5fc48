"""`maxent` against econirl's NFXP on Rust's bus engine data, from tables in memory to standard errors."""

import os
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from econirl.core.reward_spec import RewardSpec
from econirl.estimators import NFXP

import irlx
from scripts.bench.measure import spread, table, timed

ACTIONS = {"keep": 0, "replace": 1}


def _peer(transitions: pd.DataFrame, demos: pd.DataFrame, features: pd.DataFrame) -> Any:
    n, names = transitions.state.max() + 1, list(features.columns[2:])
    p, phi = np.zeros((2, n, n)), np.zeros((n, 2, len(names)))
    np.add.at(
        p,
        (transitions.action.map(ACTIONS), transitions.state, transitions.next_state),
        transitions.probability,
    )
    phi[features.state, features.action.map(ACTIONS)] = features[names]
    model = NFXP(
        n_states=int(n), discount=0.9999, utility=RewardSpec(jnp.asarray(phi), names), se_method="asymptotic"
    )
    return model.fit(
        demos.assign(action=demos.action.map(ACTIONS)),
        state="state",
        action="action",
        id="episode",
        transitions=p,
    ).coef_


def _ours(transitions: pd.DataFrame, demos: pd.DataFrame, features: pd.DataFrame) -> Any:
    weights = irlx.fit(transitions, demos, features=features, method="maxent", gamma=0.9999).weights
    assert weights is not None
    return weights["mean"].to_numpy()


def report() -> str:
    if "IRLX_TEST_DATA" not in os.environ:
        return "Skipped: set IRLX_TEST_DATA to a folder that holds rust_bus/{transitions,demos,features}.csv."
    folder = Path(os.environ["IRLX_TEST_DATA"], "rust_bus")
    tables = [pd.read_csv(folder / f"{name}.csv") for name in ("transitions", "demos", "features")]
    np.testing.assert_allclose(_ours(*tables), _peer(*tables), rtol=5e-3)  # this also warms both up
    peer, ours = np.array([[timed(fit, *tables)[1] for fit in (_peer, _ours)] for _ in range(3)]).T
    figures = [spread(list(column)) for column in (peer, ours, peer / ours)]
    return table(["econirl NFXP, seconds", "`maxent`, seconds", "Ratio"], [figures])
