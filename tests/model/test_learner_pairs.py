"""A learner with each of `scripts.features` is refused for a reason, or matches a plain loop and serves every use."""

import re

import numpy as np
import pandas as pd
import pytest

import irlx
from scripts.features import FEATURES, Case
from scripts.oracle import A
from scripts.plain_learner import PlainLearner, Step
from scripts.tiny_study import TinyStudy, draws_of
from tests.model.test_pairs import EXCUSES, SHORT, check_simulation, one, shrink

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
REFUSED = {
    "choices": "must meet the same ones again",
    "comparisons": "no place in time",
    "comparisons alone": "no place in time",
    "ties": "no place in time",
    "present bias": "the same at each step",
    "hyperbolic": "the same at each step",
    "sophisticated": "the same at each step",
    "types per episode": "types_per",
    "types per step": "types_per",
}
SERVED = [name for name, keys in FEATURES.items() if name not in REFUSED and "agent" not in keys]


def fitted(name, monkeypatch):
    shrink(monkeypatch)
    study = TinyStudy.of(Case.of([name], agent="learner"), seed=0, each=8 if name == "maxent" else 3)
    return study, irlx.fit(**study.arguments(**SHORT))


def chances(oracle, values, episodes, subject, kind):
    """Of each decision. A state of the plain learner is a task, a destination, a step and a node."""
    thetas, gamma, timed = oracle.thetas(values), oracle.gamma(values), "horizon" in oracle.case.keys
    paid = oracle.paid(thetas[subject % len(thetas), [kind]])[0]
    moves = {}
    for task, goal, step, node, action in np.argwhere(oracle.available).tolist():
        moves.setdefault((task, goal, step, node), {})[action] = {}
    rate = values["subject_rate"][subject] if "subject_rate" in values else np.resize(values["rate"], 2)[kind]

    def bias(state, action, *_):
        return 0.3 * thetas[subject % len(thetas), kind, 1] * (action == 0)

    def steps(episode):
        nodes, task, goal = oracle.nodes(episode), episode.task, episode.destination
        for t, action in enumerate(episode.actions):
            here, onto = ((task, goal, (t + i) * timed, nodes[t + i]) for i in (0, 1))
            last = 0 if onto in moves else gamma * paid[task, onto[3], A]
            yield Step(here, action, paid[task, here[3], action] + last, onto)

    biased = "bias" in oracle.case.keys.get("model", ())
    learner = PlainLearner(
        moves, bias=bias if biased else None, rate=rate, gamma=gamma, lapse=values.get("lapse", 0)
    )
    return learner.follow(list(steps(x)) for x in episodes if x.subject == subject)


def log_likelihood(oracle, values, episodes):
    total = 0.0
    for subject in {x.subject for x in episodes}:
        each = [chances(oracle, values, episodes, subject, kind).prod() for kind in range(oracle.case.types)]
        total += np.log(oracle.type_chances(values, subject)[0] @ each)
    return total


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_meaning_for_a_learner_is_refused(name, monkeypatch):
    with pytest.raises(irlx.InputError, match=REFUSED[name]) as raised:
        fitted(name, monkeypatch)
    assert not re.search(EXCUSES, str(raised.value), re.IGNORECASE)


@pytest.mark.parametrize("name", SERVED)
def test_anything_else_matches_a_plain_loop_and_serves_every_use(name, monkeypatch):
    study, fit = fitted(name, monkeypatch)
    oracle = study.oracle_of(fit)
    draws = draws_of(fit, oracle)
    for i in 0, -1:
        found = log_likelihood(oracle, one(draws, i), study.items)
        assert found == pytest.approx(
            draws["log_likelihood"][i], abs=1e-3 if oracle.case.population else 1e-6
        )
    if study.held:
        each = [
            chances(oracle, one(draws, i), study.items + study.held, 0, 0) for i in range(len(draws["rate"]))
        ]
        held = np.mean(each, axis=0)[len(fit.trials) :]
        assert fit.summary["holdout_log_likelihood"] == pytest.approx(np.log(held).sum())
    irlx.save(fit, "saved", figures=False)
    loaded = irlx.load("saved")
    assert loaded.summary == fit.summary
    pd.testing.assert_frame_equal(loaded.trials, fit.trials)
    pd.testing.assert_frame_equal(loaded.predict().policy, fit.predict().policy)
    check_simulation(study, oracle, loaded)
    table = irlx.compare({"fit": fit, "loaded": loaded}, threads=1)
    assert np.isfinite(table["se"]).all() and (table["elpd"] < 0).all()
    np.testing.assert_allclose(table["difference"], 0, atol=1e-9)
