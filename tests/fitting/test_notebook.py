"""A fit in a notebook, in ArviZ, and saved without its data."""

import re
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import log_expit

import irlx
from tests.helpers import BRIEF, DEMOS, QUICK, ROOT, TRANSITIONS, irlx_command, write

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
ODD = "<b>$\\x$"


@pytest.fixture(scope="module")
def choices():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2))
    first = x @ [1, -1] > rng.logistic(size=80)
    table = pd.DataFrame(np.r_[x, 0 * x], columns=["price", ODD])
    return table.assign(state=[*range(80)] * 2, action=np.repeat(["a", "b"], 80), chosen=np.r_[first, ~first])


@pytest.fixture(scope="module")
def fit(choices):
    return irlx.fit(choices=choices, method=QUICK)


def test_the_display_has_the_whole_answer_as_text(fit):
    for found in (fit, fit.predict(), fit.recommend()):
        page = found._repr_html_()
        assert ODD not in page and unescape(re.sub("<[^>]*>", " ", page)).split() == str(found).split()


@pytest.mark.rendered
def test_figures_come_back_by_name_and_nothing_is_written(fit):
    figures = fit.plot()
    assert list(figures) == ["intervals", "choices", "traces"] and not list(Path().iterdir())
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert figures["intervals"]._repr_png_().startswith(b"\x89PNG")  # the odd label is no mathematics
    assert figures._repr_html_().count("<img") == 3


def test_arviz_gets_named_draws_and_each_decisions_log_likelihood(fit, choices):
    from arviz_stats import loo, summary

    tree = fit.to_arviz()
    weights = tree["posterior"]["weights"]
    assert list(weights["feature"]) == ["price", ODD]
    signed = (choices[["price", ODD]].to_numpy() * np.where(choices["chosen"], 1, -1)[:, None])[:80]
    ours, exact = tree["log_likelihood"]["choices"], log_expit(weights.to_numpy() @ signed.T)
    np.testing.assert_allclose(ours, exact[..., ours["state"].astype(int)], atol=1e-9)
    assert list(ours["action"]) == list(choices.query("chosen").sort_values("state")["action"])
    assert summary(tree, round_to="none").loc["weights[price]", "mean"] == pytest.approx(
        fit.weights["mean"][0], abs=0.02
    )
    assert loo(tree).elpd == pytest.approx(irlx.compare({"a": fit, "b": fit})["elpd"][0], abs=0.1)


def test_a_weighted_fit_has_no_pointwise_terms(choices):
    weighted = irlx.fit(
        choices=choices.assign(w=1 + choices["state"] % 2), columns={"weight": "w"}, method=BRIEF
    )
    with pytest.warns(UserWarning, match="sampling weights"):
        assert "log_likelihood" not in weighted.to_arviz()


def test_no_data_leaves_no_decision_and_no_note_on_them():
    write(TRANSITIONS, "t.csv"), write(DEMOS.replace("\n", ",secret\n"), "d.csv")
    line = "fit method=maxent --transitions t.csv --demos d.csv --out fit --overwrite"
    assert "secret" in irlx_command(line).out
    whole = irlx.load("fit")
    irlx_command(line, "--no-data")
    shared = irlx.load("fit")
    assert not any(b"secret" in path.read_bytes() for path in Path("fit").rglob("*.*"))
    assert not Path("fit/study.npz").exists() and "visits" not in shared.policy
    assert shared.rewards.equals(whole.rewards) and shared.covariance.equals(whole.covariance)
    for command in (
        "predict fit --out a",
        "recommend fit --out a",
        "ask fit",
        "simulate --fit fit --out a",
        "recover fit --out a",
    ):
        assert "fit was saved without its data" in irlx_command(command, expect=2).err
    irlx.save(shared, "again")
    assert irlx.load("again").text == shared.text
    with pytest.raises(irlx.InputError, match="saved without its data"):
        irlx.compare("fit", "again")
    irlx_command(line)
    assert irlx.load("fit").has_data and not Path("fit/estimates.npz").exists()


def test_an_edited_table_of_the_whole_fit_does_not_stay_in_a_shared_one(fit):
    irlx.save(fit, "fit", figures=False)
    with Path("fit/policy.csv").open("a") as file:
        file.write("mine\n")
    with pytest.raises(irlx.InputError, match=r"your policy\.csv"):
        irlx.save(fit, "fit", overwrite=True, data=False)


@pytest.mark.parametrize("name", ["format_2/population", "format_2/types_per_step"])
def test_released_fits_plot_and_go_to_arviz(name):
    fit = irlx.load(ROOT / "tests/released" / name)
    assert "intervals" in fit.plot() and fit.to_arviz()["log_likelihood"].data_vars
    assert fit.recommend().policies["policy"][0] == "recommended"
    irlx.save(fit, "shared", data=False)
    assert not irlx.load("shared").has_data


def test_a_fit_of_format_1_has_its_draws_and_says_what_it_lacks():
    fit = irlx.load(ROOT / "tests/released/fit_hmc")
    with pytest.warns(UserWarning, match="holds no data"):
        assert fit.to_arviz()["posterior"].data_vars
    with pytest.raises(irlx.InputError, match="format 1"):
        fit.plot()


def test_a_written_models_draws_by_group_and_by_subject_are_those_of_its_tables(choices):
    table = choices.drop(columns=ODD).assign(
        subject=choices["state"] % 4, mood=np.where(choices["state"] < 40, "a", "b")
    )
    model = {
        "utility": "w * price",
        "parameters": {"w": {"prior": "normal(0, 2)", "by": "mood + age + (1 + mood | subject)"}},
    }
    people = pd.DataFrame({"subject": range(4), "age": ["old", "young"] * 2})
    fit = irlx.fit(choices=table, model=model, subjects=people, method=BRIEF)
    means = fit.to_arviz(False)["posterior"].mean(("chain", "draw")).sel(parameter="w")
    for row in fit.groups.query("parameter == 'w'").itertuples():
        assert means["group_parameters"].sel(group=row.group) == pytest.approx(row.mean)
    for row in fit.subjects.query("parameter == 'w'").itertuples():
        assert means["subject_parameters"].sel(subject=row.subject, condition=row.group) == pytest.approx(
            row.mean
        )
