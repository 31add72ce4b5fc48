"""The `ask` keys of `irlx run`."""

import numpy as np
import pytest

from irlx.cli.expand import expand
from irlx.errors import InputError
from irlx.experiments import claims
from irlx.experiments.batch import Job
from irlx.experiments.dispatch import _Queue
from irlx.experiments.summary import Entry, KeyValues
from irlx.experiments.trial import Trial
from tests.experiments.helpers import rows

SMALL = ["experiment=elicitation", "env.n_states=6", "seeds=2"]


def test_it_runs_plots_and_reports(irlx, workers):
    assert irlx("run", *SMALL, "ask=random,value", "ask.questions=0,3,6", "--out", "out").status == 0
    assert len(rows("out")) == 24
    assert "loss_vs_ask_questions" in irlx("plot", "out").out
    assert "questions to match 6 random ones" in irlx("report", "out").out


def test_a_row_does_not_depend_on_the_others():
    cases = expand([*SMALL, "ask=value", "ask.questions=9,2,5", "method=hmc,mh", "method.samples=3000"]).cases
    cases += expand([*SMALL, "ask=value", "ask.questions=9,2,5"]).cases

    def loss(trial, case):
        return trial.measure(case.model, case.method, case.population, case.asking)["loss"]

    shared = Trial(cases[0].scenario, 1)
    together = [loss(shared, case) for case in cases]
    assert together[::5] == [loss(Trial(case.scenario, 1), case) for case in cases[::5]]


def test_one_interview_is_one_batch():
    queue = _Queue(Job(case, 0, "") for case in expand(SMALL).cases)
    assert {job.case.asking.name for job in queue.take().jobs} == {"random"} and len(queue.take().jobs) == 82


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["method=lp"], "method=lp cannot serve comparisons"),
        (["demo.subjects=2"], "one agent"),
        (["agent=epsilon_greedy", "method=mh"], "needs a gradient"),
        (["prior=sparse", "method=mh"], "posterior of hmc"),
        (["ask=none", "ask.questions=3"], "no chosen ask has it"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        expand(SMALL + keys)


def test_curves_by_hand():
    def entry(rule, n, loss):
        settings = {"method": "hmc", "ask": rule, "ask.questions": n}
        point, variant = KeyValues([("ask.questions", n)]), KeyValues([("ask", rule)])
        return Entry(
            "", settings, point, variant, np.arange(2), np.array([loss - 1.0, loss + 1]), 0, 0, 0, {}
        )

    losses = {"random": [99, 9, 8, 7, 6], "value": [99, 5, 7, 4, 2]}
    random, value = claims.curves([entry(rule, n, x) for rule in losses for n, x in enumerate(losses[rule])])
    assert (value.catches_up, value.average.mean, random.behind.difference.mean) == (3, 4.5, -3)
