import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from irlx.cli.expand import expand
from irlx.experiments import subjects
from irlx.experiments.case import repeat_command
from irlx.experiments.claims import hierarchy_wins
from irlx.experiments.results import Results
from irlx.experiments.summary import summarise
from irlx.experiments.trial import Trial
from irlx.figures.layout import arms, pages, tied
from irlx.files.transitions import read_transitions
from irlx.methods import run_method
from tests.experiments.helpers import folder_of
from tests.experiments.test_released import RELEASED
from tests.helpers import read_demos

SMALL = (
    "env.n_states=8 reward=state true_reward=normal demo.eta=2 demo.length=30 demo.subjects=3 demo.spread=1"
)


def case_of(keys):
    (case,) = expand(keys.split()).cases
    return case


def subjects_of(keys):
    return list(case_of(f"method=demonstrator {keys}").scenario.subjects(1))


def dense(truth, reward):
    """The transitions (S, A, S), and Q* (S, A) by value iteration."""
    n = truth.world.dynamics.n_states
    p, q = truth.world.dynamics.continuing.toarray().reshape(n, -1, n), np.zeros((n, 4))
    for _ in range(800):
        q = reward.reshape(n, -1) + 0.95 * p @ q.max(axis=1)
    return p, q


def dense_loss(truth, policy):
    p, q = dense(truth, truth.reward)
    policy = policy.reshape(q.shape)
    paid = (policy * truth.reward.reshape(q.shape)).sum(axis=1)
    values = np.linalg.solve(np.eye(len(q)) - 0.95 * np.einsum("sa,sat->st", policy, p), paid)
    return np.sum(q.max(axis=1) - values)


def greedy(scores):
    best = scores.reshape(-1, 4) == scores.reshape(-1, 4).max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def test_the_loss_is_the_mean_of_each_subjects_own():
    case = case_of(f"{SMALL} method=cloning population=pooled")
    trial = Trial(case.scenario, 2)
    counts = [truth.counts() for truth in trial.subjects]
    for method, kind, policies in [
        (None, "normal", [truth.policy for truth in trial.subjects]),
        (case.method, "pooled", [greedy(sum(counts))] * 3),
        (case.method, "separate", map(greedy, counts)),
    ]:
        expected = np.mean(list(map(dense_loss, trial.subjects, policies)))
        assert trial.measure(case.model, method, kind)["loss"] == pytest.approx(expected)


def test_the_hierarchy_recommends_each_subject_their_own_policy(monkeypatch):
    case = case_of(
        f"{SMALL} prior=normal method=hmc method.samples=40 method.burn_in=20 method.max_samples=0"
    )
    trial, seen = Trial(case.scenario, 2), []

    def watched(method, problem, rng):
        np.testing.assert_array_equal(problem.decisions.counts("subject").toarray(), trial.counts)
        seen.append(run_method(method, problem, rng))
        return seen[-1]

    monkeypatch.setattr(subjects, "run_method", watched)
    row = trial.measure(case.model, case.method, case.population)
    (estimate,) = seen
    rewards = np.repeat(estimate.posterior.mean["subject_weights"], 4, axis=1)
    policies = [greedy(dense(trial.truth, reward)[1]) for reward in rewards]
    assert row["loss"] == pytest.approx(np.mean(list(map(dense_loss, trial.subjects, policies))))


@pytest.mark.parametrize("world", ["env.n_states=100", "env=gym env.map_name=8x8"])
def test_the_spread_is_the_sd_round_the_reward_of_one_agent(world):
    (alone,), (moved,) = subjects_of(world), subjects_of(f"{world} demo.spread=2")
    several = subjects_of(f"{world} demo.subjects=4 demo.spread=0.5")
    gaps = np.array([truth.reward - alone.reward for truth in several])
    assert gaps[:, alone.world.dynamics.real].std(axis=0, ddof=1).mean() == pytest.approx(0.46, abs=0.05)
    np.testing.assert_allclose(moved.reward - alone.reward, 4 * gaps[0], atol=1e-12)
    first, second = subjects_of(f"{world} demo.subjects=2")
    assert (first.counts() == alone.counts()).all() and (second.counts() != alone.counts()).any()


def test_rows_of_one_agent_keep_their_keys():
    keys = "env.n_states=4 demo.eta=1,4 demo.length=30 method=demonstrator,cloning"
    sweep = expand(f"{keys} demo.subjects=1 demo.spread=0 population=normal,pooled".split())
    assert len(sweep.configs) == 4
    assert set(sweep.configs) <= set(Results.read(RELEASED).rows.config)


def test_a_row_of_several_subjects_can_be_repeated():
    config = case_of(f"{SMALL} method=lp population=separate").config
    assert json.loads(config)["population"] == "separate"
    assert expand(shlex.split(repeat_command(config, 0))[2:-2]).configs == [config]


def test_one_agent_and_several_share_a_folder(irlx, workers):
    keys = "demo.subjects=1,2 method=demonstrator,cloning population=pooled,separate seeds=2 --out both"
    assert (irlx(f"run {keys}").status, workers.computed) == (0, 10)
    assert {str(e.point) for e in summarise(Results.read(Path("both")))} == {
        "demo.subjects=1",
        "demo.subjects=2",
    }
    assert irlx("plot both").status == irlx("report both").status == 0


@pytest.mark.rendered
def test_multitask_has_a_figure_for_each_sweep_and_a_verdict_at_each_point(irlx):
    losses = {"normal": [1.0, 2.0, 3.0], "pooled": [2.0, 3.1, 3.9], "separate": [0.0, 3.0, 3.0]}
    shared = {"seconds": 0.1, "code": "a-b"}
    groups = [
        [
            shared | {"config": case.config, "seed": s, "loss": x}
            for s, x in enumerate(losses[case.population])
        ]
        for case in expand(["experiment=multitask"]).cases
    ]
    results = folder_of(Path("many"), *groups)
    verdicts = [(f.against, f.verdict) for f in hierarchy_wins(summarise(results))]
    assert verdicts == [("pooled", "holds"), ("separate", "undecided")] * 7
    assert "holds: -1.00 [-1.25, -0.752]" in irlx("report many").out
    for x, entries in arms(summarise(results), None):
        ((((_, drawn),),),) = pages(entries, (x,))
        assert (len(drawn), len({entry.series for entry in drawn})) == (20, 5)
    assert tied(entries, (x,)) == {"true_reward.scale": [1, 0.866, 0.6, 0.001]}
    names = [Path(line).name for line in irlx("plot many").out.split()]
    assert names == [f"loss_vs_demo_{x}{kind}.png" for x in ("subjects", "spread") for kind in ("", "_bands")]
    assert irlx("plot many --x demo.spread --linear-y").out.split()[0].endswith("demo_spread_linear.png")


def test_simulate_writes_each_subjects_decisions_and_rewards(irlx):
    assert irlx(f"simulate {SMALL} seed=1 --out sim").status == 0
    truths, mdp = subjects_of(SMALL), read_transitions("sim/transitions.csv")
    counts = read_demos("sim/demos.csv", mdp).counts("subject").toarray()
    np.testing.assert_array_equal(counts, [truth.counts() for truth in truths])
    own = pd.read_csv("sim/true_subjects.csv")
    assert list(own) == ["subject", "state", "action", "reward"]
    np.testing.assert_allclose(own.reward, np.concatenate([truth.reward for truth in truths]))
    np.testing.assert_allclose(pd.read_csv("sim/true_rewards.csv").reward, truths[0].mean_reward)
