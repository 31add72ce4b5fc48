"""What a population's data leave open, and the ratios of its groups and subjects."""

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.data.study import Covariates
from irlx.figures.subjects import _title
from irlx.fitting.groups import Groups, common_factor

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
BRIEF = {"name": "hmc", "chains": 1, "samples": 300, "burn_in": 80, "max_samples": 0}
N = 16
PATIENT = np.arange(N) % 2
PEOPLE = pd.DataFrame({"subject": range(N), "group": np.where(PATIENT, "patient", "control")})


def choices(weights, occasions=20, change=lambda table: table):
    """Between two options with normal features, by subjects with `weights` (N, 2)."""
    rng, size = np.random.default_rng(0), 2 * N * occasions
    table = pd.DataFrame({"subject": np.arange(size) // (2 * occasions), "state": np.arange(size) // 2})
    table = change(
        table.assign(
            action=["a", "b"] * (size // 2), sugar=rng.normal(size=size), price=rng.normal(size=size)
        )
    )
    felt = np.sum(table[["sugar", "price"]] * np.asarray(weights)[table["subject"]], axis=1) + rng.gumbel(
        size=size
    )
    return table.assign(chosen=felt == felt.groupby(table["state"]).transform("max"))


def fitted(table, **keys):
    return irlx.fit(choices=table, method=BRIEF, threads=1, **keys)


def lost(table, column):
    return set(map(tuple, table[~table["identified"]][[column, "parameter"]].to_numpy()))


def words(fit):
    return " ".join(str(fit).split())


def branded(table):
    return table.assign(sugar=1.0 * (table["action"] == "a"))


LOYAL = np.c_[np.where(np.arange(N) < 12, 50, -50), np.zeros(N)]


def test_only_the_prior_bounds_subjects_who_keep_to_their_favourite():
    table = choices(LOYAL, 10, branded).drop(columns="price")
    fit = fitted(table)
    assert fit.summary["unbounded"]["sugar"] in ("above", "both") and not fit.weights["identified"][0]
    assert (
        fit.summary["unbounded_terms"] == {"spread": {"sugar": "above"}}
        and not fit.subjects["identified"].any()
    )
    assert "Only the prior bounds the mean and the spread for 'sugar'" in words(fit)
    table.loc[table["state"] == 0, "chosen"] = ~table["chosen"]
    assert "all but 1 of the subjects keep to one option" in words(fitted(table))
    table.loc[table["state"] % 10 == 1, "chosen"] = ~table["chosen"]
    erring = fitted(table)
    assert not erring.summary["warnings"] and erring.population["identified"].all()


def test_a_group_that_never_errs_has_an_unbounded_effect():
    fit = fitted(choices(np.c_[50 * PATIENT, -np.ones(N)], change=branded), subjects=PEOPLE)
    assert fit.summary["unbounded_terms"] == {"group=patient": {"sugar": "above", "price": "both"}}
    assert fit.summary["unbounded"] == {"sugar": "above", "price": "both"} and "no upper bound" in words(fit)
    assert list(fit.groups["identified"]) == [True, True, False, False]
    assert {int(subject) for subject, _ in lost(fit.subjects, "subject")} == set(range(1, N, 2))


def test_a_group_that_never_met_a_feature_is_no_null_result():
    table = choices(np.ones((N, 2)), change=lambda t: t.assign(sugar=t["sugar"] * (1 - t["subject"] % 2)))
    fit = fitted(table, subjects=PEOPLE.assign(age=np.arange(N) ** 2 % 23))
    assert lost(fit.population, "term") == {("group=patient", "sugar")}
    assert list(fit.weights["identified"]) == [False, True]
    assert lost(fit.groups, "group") == {("group=patient", "sugar")}
    assert "no evidence that there is no difference" in words(fit)


def test_redundant_features_are_marked_in_every_table_and_the_figure():
    table = choices(np.ones((N, 2)))
    fit = fitted(table.assign(twin=2 * table["sugar"]), subjects=PEOPLE)
    for table in (fit.population, fit.groups, fit.subjects):
        assert table["identified"].equals(table["feature"] == "price")
    rows = [line for line in str(fit).splitlines() if "group=patient  " in line]
    assert [line.endswith("not identified") for line in rows] == [True, False, True]
    assert "group=patient" in _title(fit, fit.weights, 0) and _title(fit, fit.weights, 1) == "price"


def test_a_separate_subject_who_never_errs_leaves_the_mean_unbounded():
    table = choices(np.c_[50 * (np.arange(N) == 0), -np.ones(N)], change=branded).query("subject < 2")
    fit = fitted(table, population="separate")
    assert list(fit.subjects["identified"]) == [False, False, True, True]
    assert fit.summary["unbounded"] == {"sugar": "above", "price": "both"}


def test_a_noisier_group_has_the_same_ratios():
    fit = fitted(
        choices(np.outer(np.where(PATIENT, 0.6, 2), [1.5, -1]), 50), subjects=PEOPLE, reference="price"
    )
    assert "One scale explains the effects of group=patient" in words(fit) and "may only be noisier" in words(
        fit
    )
    ratios = fit.groups.query("parameter == 'sugar/price'").set_index("group")
    mean, effect = fit.draws["weights"][0], fit.draws["effects"][0, :, 0]
    each = {"group=control": mean - effect / 2, "group=patient": mean + effect / 2}
    each = {group: x[:, 0] / x[:, 1] for group, x in each.items()}
    for group, x in each.items():
        assert list(ratios.loc[group, ["mean", "sd"]]) == pytest.approx([x.mean(), x.std()])
        assert abs(x.mean() + 1.5) < 3 * x.std()
    (gap,) = fit.population.query("parameter == 'sugar/price'")["mean"]
    assert gap == pytest.approx(np.mean(each["group=patient"] - each["group=control"]))
    own, first = fit.subjects.query("parameter == 'sugar/price'"), fit.draws["subject_weights"][0, :, 0]
    assert len(own) == N and own["mean"].iloc[0] == pytest.approx(np.mean(first[:, 0] / first[:, 1]))
    irlx.save(fit, "fit")
    assert irlx.load("fit").subjects.equals(fit.subjects)


def test_one_scale_is_found_at_its_level_and_not_where_tastes_differ():
    rng, base, root = (
        np.random.default_rng(0),
        np.array([2, -1, 1.0]),
        np.array([[0.1, 0, 0], [0.05, 0.1, 0], [0, 0, 0.2]]),
    )

    def found(other):
        draws = (x + (rng.normal(size=3) + rng.normal(size=(400, 3))) @ root.T for x in (base, other))
        return common_factor(*draws)

    factors = [found(0.5 * base) for _ in range(100)]
    assert 88 <= sum(map(bool, factors)) < 100
    assert 0.8 < np.mean([one.low < 0.5 < one.high for one in factors if one]) < 0.98
    assert not any(found(base * [0.5, 1.5, 1]) for _ in range(10))


def test_groups_hold_the_other_covariates_at_their_means():
    values = np.array([[0, 0, 3, 1], [1, 0, 5, 2], [0, 1, 3, 4], [0, 0, 3, 9.0]])
    is_group, bases = np.array([True, True, False, False]), ("g=a", "g=a", "", "")
    groups = Groups.of(Covariates(["g=b", "g=c", "dose", "age"], values, values[:0], is_group, bases=bases))
    assert groups.names == ["g=a", "g=b", "g=c", "dose=3", "dose=5"]
    expected = [[0, 0, 3.5, 4], [1, 0, 3.5, 4], [0, 1, 3.5, 4], [0.25, 0.25, 3, 4], [0.25, 0.25, 5, 4]]
    assert groups.rows + values.mean(axis=0) == pytest.approx(np.array(expected))
