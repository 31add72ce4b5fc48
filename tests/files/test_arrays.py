"""Problems from NumPy and SciPy arrays."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import irlx
from tests.helpers import TRANSITIONS, frame
from tests.oracles import THREE_STATES as P

SAS, ASS = "state,action,next_state", "action,state,next_state"
COUNTS = np.array([[3, 1], [0, 2], [1, 1]])


def objects(*items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


@pytest.mark.parametrize(
    ("array", "axes"),
    [
        (P, SAS),
        (P.tolist(), "state, action, next_state"),
        (P.swapaxes(0, 1), ASS),
        (sparse.coo_array(P), SAS),
        ([sparse.csr_array(P[:, 0]), sparse.csr_matrix(P[:, 1])], ASS),
        ([P[:, 0].tolist(), sparse.csr_matrix(P[:, 1])], ASS),
        (objects(sparse.csr_matrix(P[:, 0]), P[:, 1]), ASS),
        (objects(P[0].tolist(), P[1], sparse.coo_array(P[2])), SAS),
        (P.astype(object), SAS),
        ([pd.DataFrame(P[:, 0]).iloc[::-1, [1, 2, 0]].rename(columns=str), P[:, 1]], ASS),
    ],
)
def test_every_layout_gives_the_same_mdp(array, axes):
    np.testing.assert_allclose(
        irlx.from_arrays(array, axes=axes).dynamics.continuing.toarray(), P.reshape(6, 3)
    )


@pytest.mark.parametrize(
    ("array", "axes", "message"),
    [
        (P, ASS, "axis order"),
        (P.swapaxes(0, 2), SAS, "sum to .* axis order"),
        (P, "sas", "choose"),
        (P[0], SAS, "three axes"),
        (-P, SAS, "probability of -0.9"),
        (P * np.nan, SAS, "probability of nan"),
        (P * [[[1]], [[1]], [[0]]], SAS, "state 2 has no action"),
        ([[["x"]]], SAS, "array of numbers"),
        ([sparse.csr_array(P[0]), P[1, 0]], SAS, "three axes"),
        (objects(sparse.csr_array(P[0]), P[:, 0]), SAS, "differ in shape"),
        ([], SAS, "three axes"),
    ],
)
def test_wrong_arrays_are_refused(array, axes, message):
    with pytest.raises(irlx.InputError, match=message):
        irlx.from_arrays(array, axes=axes)


def test_zero_rows_are_unavailable_and_terminal_states_do_not_act():
    mdp = irlx.from_arrays(P * [[[1], [1]], [[0], [1]], [[1], [1]]], axes=SAS, terminal=[2])
    assert list(mdp.dynamics.action) == [0, 1, 1, -1]
    with pytest.raises(irlx.InputError, match="action 0 is not available in state 2"):
        irlx.fit(mdp, counts=COUNTS)


@pytest.mark.parametrize("shape", [(3, 2), (3, 2, 2)])
def test_counts_and_features_follow_the_stated_axes(shape):
    features = np.random.default_rng(0).normal(size=shape)
    found = irlx.fit(
        irlx.from_arrays(P, axes=SAS), counts=COUNTS, features=features, method="maxent", gamma=0.95
    )
    assert list(found.policy["visits"]) == list(COUNTS.ravel())
    np.testing.assert_allclose(found.rewards["mean"], (features @ found.weights["mean"].to_numpy()).ravel())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"counts": COUNTS.T}, r"counts\[state, action\] needs \(3, 2\)"),
        ({"counts": COUNTS / 4}, "whole numbers"),
        ({"counts": COUNTS, "features": np.ones((2, 3, 1))}, r"\(3, 2, k\)"),
        ({"counts": COUNTS, "features": np.full((3, 1), np.nan)}, "finite"),
        ({"counts": pd.DataFrame(COUNTS, columns=["a", "b"])}, "no action 'a'"),
        ({"counts": pd.crosstab(pd.Series([0, 1]), pd.Series([0, 1]), margins=True)}, "'All'.* no totals"),
        ({"counts": pd.DataFrame(COUNTS).T}, r"needs \(3, 2\)"),
        ({"demos": COUNTS}, "must be a DataFrame"),
        ({}, "either demos or counts"),
        ({"counts": COUNTS, "transitions": P}, "axis order must be stated"),
        ({"counts": COUNTS, "transitions": frame(TRANSITIONS)}, "numbered from 0"),
    ],
)
def test_wrong_data_are_refused(given, message):
    with pytest.raises(irlx.InputError, match=message):
        irlx.fit(**{"transitions": irlx.from_arrays(P, axes=SAS)} | given)


@pytest.mark.parametrize(
    "tabulate",
    [
        lambda log: pd.crosstab(log["state"], log["action"]),
        lambda log: pd.crosstab(log["action"], log["state"]),
        lambda log: log.value_counts(),
        lambda log: log.groupby(["action", "state"]).size(),
    ],
    ids=["crosstab", "transposed", "value_counts", "groupby"],
)
@pytest.mark.parametrize("visited", [12, 11])
def test_labelled_counts_are_aligned_by_label(tabulate, visited):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"state": rng.integers(visited, size=300), "action": rng.integers(2, size=300)})
    mdp = irlx.from_arrays([np.eye(12)] * 2, axes=ASS)
    found = irlx.fit(mdp, counts=tabulate(log.astype(str)), method="cloning")
    assert list(found.policy["visits"]) == list(np.bincount(2 * log["state"] + log["action"], minlength=24))


def test_labelled_counts_serve_labelled_states():
    counts = pd.DataFrame({"stay": [0, 4], "go": [2, 3]}, index=["shop", "home"])
    found = irlx.fit(frame(TRANSITIONS), counts=counts, method="cloning")
    assert list(found.policy["visits"]) == [3, 4, 0, 0, 2]
