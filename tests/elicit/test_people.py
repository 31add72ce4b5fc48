"""Several people in one folder, ties, menus, and the fit of everyone's answers."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit

import irlx
from irlx.cli.compose import compose
from irlx.elicit.acquisition.questions import Answer
from irlx.elicit.conversation.interview import Interview
from irlx.elicit.conversation.menus import topic_of_menus
from irlx.elicit.conversation.record import Record
from irlx.elicit.conversation.topic import Topic
from irlx.files.naming import Naming
from irlx.files.options import read_options
from scripts.people import TASTE, flats, measured
from tests.helpers import TRANSITIONS, irlx_command, read, summary_of, write

FLATS = flats(np.random.default_rng(0), 12)
MENUS = pd.DataFrame(
    [(now, 200, delay) for now in range(10, 200, 15) for delay in (3, 14, 60, 250, 1000)],
    columns=["amount.now", "amount.later", "delay.later"],
)


@pytest.fixture
def talk(monkeypatch, quick_fits):
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda *_: None)
    FLATS.to_csv("flats.csv", index=False)
    MENUS.to_csv("menus.csv", index=False)

    def talk(command, *typed, expect=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        return irlx_command(f"elicit --out me {command}", expect=expect)

    return talk


def keep(topic, name, answers):
    with (record := Record(Path("me"), topic, name)).opened():
        record.save(answers)


def compared(topic, utility, size, rng):
    interview = Interview.of(topic, "comparison", [])
    for _ in range(size):
        first, second = utility[(question := interview.next_question()).paths.pair]
        interview.learn([Answer(question, int(first - second < rng.logistic()))])
    return interview.answers


@pytest.mark.parametrize(
    "about", ["--options flats.csv", "--options flats.csv bend=false", "--transitions t.csv"]
)
def test_about_the_same_is_saved_resumed_and_fitted(talk, about):
    write(TRANSITIONS, "t.csv")
    talk(f"{about} --kind comparison --questions 9", "1", "=")
    assert "Question 3." in talk(f"{about} --kind comparison --questions 9", "2").out
    assert read("me/answers.csv")["answer"].eq("tie").tolist() == [False, True, False]
    assert summary_of("me/fit")["comparisons"]["count"] == 3 and summary_of("me/fit")["nu"] > 0


def test_a_column_that_is_shown_is_no_feature(talk):
    FLATS.assign(district="=North").to_csv("flats.csv", index=False)
    assert "--show" in talk("--options flats.csv", expect=2).err
    assert "no such column" in talk("--options flats.csv --show distrct", expect=2).err
    said = talk("--options flats.csv --show District --show area", "1").out
    assert "=North" in said and "  area " in said
    assert read("me/fit/weights.csv")["feature"].tolist() == ["rent", "commute", "balcony"]


def test_each_subject_resumes_their_own(talk):
    for name, typed in (("Ann", "12"), ("=1+1", "2"), ("ann", "1")):
        talk(f"--options flats.csv --questions 9 --subject {name}", *typed)
    answers = read("me/answers.csv")
    assert answers["question"].tolist() == [1, 2, 3, 1] and not answers["subject"][3].startswith("=")
    assert set(irlx.fit(answers="me").subjects["subject"]) == {"Ann", "=1+1"}


def test_the_fit_has_the_step_that_the_answers_show():
    table, rng = flats(np.random.default_rng(1)), np.random.default_rng(0)
    topic = Topic.of((study := read_options(table, Naming())[0]), compose("elicit", []), False)
    rent = study.features.given[:, 0]
    utility = study.features.given @ TASTE - 12 * (rent > np.median(rent))
    fit = topic.fit(compared(topic, utility, 40, rng), 1, False)
    steps = fit.weights[fit.weights["feature"].str.startswith("rent>")]
    assert fit.converged and steps["mean"].sum() < -4 and "tastes that bend" in fit.text


def test_everyone_is_fitted_together_by_group_and_asked_by_name(talk):
    study, rng = read_options(FLATS, Naming())[0], np.random.default_rng(0)
    topic = Topic.of(study, compose("elicit", []), False)
    for i in range(12):
        utility = study.features.given @ (TASTE * [1, 1, 1, 3 - 6 * (i % 2)])
        keep(topic, f"p{i}", compared(topic, utility, 20, rng))
    pd.DataFrame({"subject": [f"p{i}" for i in range(12)], "floor": ["high", "low"] * 6}).to_csv(
        "who.csv", index=False
    )
    irlx_command("fit --answers me --subjects who.csv --out all")
    groups = irlx.load("all").groups.query("feature == 'balcony'")
    assert groups["q05"].iloc[0] > 0 > groups["q95"].iloc[1]
    said = irlx_command("ask all --subject p1 --out next.csv").out
    assert set(read("next.csv")["first"]) <= set(FLATS["option"]) and "flat " in said and "path" not in said


def test_answers_that_cannot_be_fitted_are_refused(talk):
    assert "no folder of `irlx elicit`" in irlx_command("fit --answers . --out all", expect=2).err
    talk("--options flats.csv", "skip")
    assert "no answer to fit" in irlx_command("fit --answers me --out all", expect=2).err
    talk("--options flats.csv", "1")
    assert (
        "cannot go with --choices"
        in irlx_command("fit --answers me --choices menus.csv --out all", expect=2).err
    )
    write("?", "me/topic.npz")
    assert "damaged" in irlx_command("fit --answers me --out all", expect=2).err


def menus():
    return topic_of_menus(MENUS, "hyperbolic", compose("elicit", []), {"columns": {}, "ignore": ()})


def chances(topic, k, eta):
    """(..., menu, 2)"""
    amount, delay = (
        topic.study.features.given[:, topic.study.features.names.index(x)] for x in ("amount", "delay")
    )
    worth = (eta * amount / (1 + k * delay)).reshape(*np.shape(k)[:1], -1, 2)
    return expit(worth - worth[..., ::-1])


def test_a_menus_score_is_its_mutual_information():
    topic = menus()
    k, eta = (topic.problem.model.written.value(name, topic.grid.weights)[:, None] for name in ("k", "eta"))
    each = chances(topic, k, eta / 195)  # the typical amount
    exact = entr(each.mean(axis=0)).sum(axis=1) - entr(each).sum(axis=2).mean(axis=0)
    question = Interview.of(topic, "action", []).next_question()
    assert question.score == pytest.approx(exact[question.state], abs=0.03)
    assert exact[question.state] > exact.max() - 0.02 > np.median(exact)


def test_menus_measure_each_persons_discounting(talk):
    topic, rng, log_k = menus(), np.random.default_rng(0), np.linspace(-7, -2, 8)
    for i, x in enumerate(log_k):
        keep(topic, f"p{i}", measured(topic, chances(topic, np.exp(x), 0.1).ravel(), 15, True, rng))
    said = talk("--model hyperbolic --menus menus.csv --subject p0 --questions 16", "1").out
    assert "Question 16. Which would you choose?" in said and "90% intervals: k " in said
    fit = irlx.fit(answers="me")
    found = np.log(fit.subjects.query("parameter == 'k'")["mean"])
    assert fit.converged and np.abs(found - log_k).mean() < 0.5


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--menus menus.csv", "go together"),
        ("--menus menus.csv --model delta", "a model of one choice"),
        ("--menus menus.csv --model hyperbolic gamma=0.5", "gamma would be ignored"),
        ("--menus menus.csv --model prospect", "column"),
        ("--options flats.csv --port 80", "--port would be ignored"),
        ("--options flats.csv --web --subject Ann", "--subject would be ignored"),
        ("--options flats.csv bend=true prior.scale=2", "bend=true is for"),
    ],
)
def test_bad_options_write_nothing(talk, command, message):
    assert message in talk(command, expect=2).err and not Path("me").exists()
