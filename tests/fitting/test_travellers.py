"""Subjects and types on a network that their destinations share, against a copy for each destination."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.model.generative import GenerativeModel
from scripts.city import city
from tests.helpers import slow

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
TOWN = city(3, 4, 32)
TRIPS = TOWN.demos.assign(subject=TOWN.demos["episode"] % 5)
AGES = pd.DataFrame({"subject": range(5), "age": [20, 31, 35, 47, 60]})
BRIEF = {"name": "hmc", "samples": 30, "burn_in": 15, "max_samples": 0, "chains": 1}


@pytest.mark.parametrize(
    "keys",
    [
        {"subjects": AGES, "agent": "soft_bellman"},
        slow({"types": 2, "types_per": "episode", "agent": "soft_bellman"}),
        {"types": 2, "population": "normal"},
        slow({"population": "separate"}),
    ],
)
def test_a_shared_network_gives_what_copies_give(monkeypatch, keys):
    tables = {"transitions": TOWN.transitions, "demos": TRIPS, "features": TOWN.features}
    copies = irlx.fit(**tables, method="cloning").study
    monkeypatch.setattr("irlx.data.unroll.COPIED_UP_TO", 0)
    monkeypatch.setattr(
        "irlx.methods.mixture.modes.TEMPER_UP_TO", 0
    )  # as in any network that is large enough
    fit = irlx.fit(**tables, holdout=TRIPS[TRIPS["subject"] < 2], method=BRIEF, **keys)
    assert fit.study.mdp.routes and not copies.mdp.routes
    shared, made = fit.predict(subject=1 if keys.get("types_per") is None else None), fit.simulate()
    last = made.groupby("episode").last()
    assert np.mean(last["action"].astype(str) == last["destination"].astype(str)) > 0.9

    monkeypatch.undo()
    other = replace(fit, stored=replace(copies, covariates=fit.study.covariates))
    draw = {name: x[0, -1] for name, x in fit.draws.items()}
    found = [GenerativeModel(one.belief.problem).log_likelihood(draw) for one in (fit, other)]
    assert found[0] == pytest.approx(found[1])
    assert "subject_type" in draw or found[0] == pytest.approx(draw["log_likelihood"])
    again = other.predict(subject=1 if keys.get("types_per") is None else None)
    assert shared.actions["mean"].to_numpy() == pytest.approx(again.actions["mean"].to_numpy(), abs=1e-5)
    assert shared.summary["value"]["new"] == pytest.approx(again.summary["value"]["new"], rel=1e-5)


def test_a_subject_who_cannot_be_a_type_does_not_bar_the_others_from_it():
    tables = {"transitions": TOWN.transitions, "demos": TRIPS, "features": TOWN.features}
    model = GenerativeModel(irlx.fit(**tables, method=BRIEF, types=2, population="normal").belief.problem)
    means = np.array([[-1.0, -1, -1, -1], [-1, -1, -9, -1]])
    draw = {"weights": means, "subject_weights": means[[0, 0, 0, 1, 0]], "subject_type": np.eye(5)[3]}
    usual = model.log_chances(draw)
    draw["subject_weights"][3, 2] = -2  # as the first type, each link would then pay 6
    found, theirs = model.log_chances(draw), model.panel.subject == 3
    assert np.isneginf(found[0, theirs]).all() and np.isfinite(found[1]).all()
    np.testing.assert_allclose(found[:, ~theirs], usual[:, ~theirs])
