"""Tastes that bend."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import log_expit, softmax

from irlx.elicit.acquisition import tastes
from irlx.files.naming import Naming
from irlx.files.options import read_options
from scripts.people import TASTE, flats, person, talk
from tests.helpers import real_data


def against_importance_sampling(seed):
    """The largest errors of the utilities' means in sds, and of their log sds."""
    rng, size = np.random.default_rng(seed), 200_000
    table = flats(rng, 6)
    features = read_options(table, Naming())[0].features
    bends = tastes.Bends.of(features, 0.7 / features.given.std(axis=0))
    which = rng.choice(len(bends.kinds), size, p=bends.kinds[:, 0] / bends.kinds[:, 0].sum())
    utility = bends.kinds[which, 1:2] * rng.normal(size=(size, 4)) @ bends.line.T
    utility += bends.sds[which] * rng.normal(size=bends.sds[which].shape) @ bends.steps.T
    utility += bends.kinds[which, 3:] * rng.normal(size=utility.shape)
    sides = np.array([rng.permutation(6)[:2] for _ in range(7)])
    gaps, tie = np.eye(6)[sides[:, 0]] - np.eye(6)[sides[:, 1]], np.arange(7) == 3
    gaps *= np.sign(gaps @ utility[0] + rng.logistic(size=7))[:, None]
    x = utility @ gaps.T
    share = softmax(np.where(tie, (log_expit(x) + log_expit(-x)) / 2, log_expit(x)).sum(axis=1))
    ours = tastes.Tastes(bends, rng)
    for part in (slice(3), slice(3, 7)):
        ours.absorb(sparse.csr_array(gaps[part]), tie[part])
    exact, found = (
        x - x.mean(axis=1, keepdims=True)
        for x in (utility, np.vstack([ours.draw().utilities for _ in range(20)]))
    )
    sd = np.sqrt(share @ exact**2 - (share @ exact) ** 2)
    return np.abs((found.mean(axis=0) - share @ exact) / sd).max(), np.abs(
        np.log(found.std(axis=0) / sd)
    ).max()


@pytest.mark.parametrize("seed", range(4))
def test_the_utilities_match_importance_sampling(seed):
    assert max(against_importance_sampling(seed)) < 0.15


def test_that_fails_if_the_answers_are_taken_for_noisier(monkeypatch):
    monkeypatch.setattr(tastes, "SLOPES", tastes.SLOPES / 3)
    assert max(max(against_importance_sampling(seed)) for seed in range(2)) > 0.15


@pytest.mark.full
def test_people_with_a_budget_lose_less_than_under_a_line():
    linear, bent = (
        np.mean([(one := person(True, bend, seed)).regrets[one.stop] for seed in range(12)])
        for bend in ("false", "true")
    )
    assert bent < linear / 2


def test_a_limit_on_rent_ends_in_the_best_three():
    table = pd.read_csv(real_data("../cases/budget") / "options.csv").sort_values("option")
    utility = table.iloc[:, 1:].to_numpy() @ TASTE - 10 * (table["rent"] > 1000).to_numpy()
    ended = talk(table, utility, [], None)
    assert ended.regrets[ended.stop] <= utility.max() - np.sort(utility)[-3] and ended.held
