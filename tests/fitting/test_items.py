"""Comparisons of plain items, and ties."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import irlx
from scripts.surveys import battles
from tests.files.test_forms import saved_otherwise
from tests.helpers import frame, irlx_command, read, real_data, write

UTILITY = np.array([1.0, 0.0, -0.5, -0.5])
VOTES = battles(np.random.default_rng(0), UTILITY, 300)


def log_likelihood(votes, utility, nu, weight=1):
    """`utility` is (..., items), and `nu` (...)."""
    half = (utility[..., votes["first"]] - utility[..., votes["second"]]) / 2
    each = log_softmax(np.stack([half, -half, 0 * half + np.log(nu)[..., None]]), axis=0)
    return sum(
        np.sum(weight * each[j] * (votes["winner"] == x).to_numpy(), axis=-1)
        for j, x in enumerate(("first", "second", "tie"))
    )


def by_item(fit, column="mean"):
    return fit.ranking.sort_values("item")[column].to_numpy()


@pytest.mark.parametrize("weighted", [False, True])
def test_maxent_is_the_maximum_of_davidsons_model(weighted):
    weight = 1 + weighted * (VOTES["winner"] == "first").to_numpy()
    best = minimize(
        lambda x: -log_likelihood(VOTES, np.r_[x[:3], -x[:3].sum()], np.exp(x[3]), weight), np.zeros(4)
    )
    more = (
        {"comparisons": VOTES.assign(w=weight), "columns": {"weight": "w"}}
        if weighted
        else {"comparisons": VOTES}
    )
    fit = irlx.fit(**more, method="maxent")
    np.testing.assert_allclose([*by_item(fit)[:3], np.log(fit.summary["nu"])], best.x, atol=1e-4)
    if not weighted:
        np.testing.assert_allclose(by_item(fit, "sd")[:3], np.sqrt(best.hess_inv.diagonal()[:3]), rtol=0.12)
    assert irlx.fit(**more).converged


def test_the_posterior_and_its_ranks_match_importance_sampling():
    rng, votes = np.random.default_rng(1), VOTES[:25]
    utility = rng.exponential(size=(300_000, 1)) * rng.standard_t(4, (300_000, 4))
    nu = np.abs(rng.standard_t(4, 300_000))
    share, utility = (
        softmax(log_likelihood(votes, utility, nu)),
        utility - utility.mean(axis=1, keepdims=True),
    )
    mean, sd = share @ utility, np.sqrt(share @ utility**2 - (share @ utility) ** 2)
    fit = irlx.fit(comparisons=votes)
    assert np.abs((by_item(fit) - mean) / sd).max() < 0.15 and np.abs(by_item(fit, "sd") / sd - 1).max() < 0.1
    np.testing.assert_allclose(by_item(fit, "p_best"), np.bincount(utility.argmax(axis=1), share), atol=0.05)
    assert fit.summary["nu"] == pytest.approx(share @ nu, rel=0.06)
    assert np.abs(by_item(irlx.fit(comparisons=votes[votes["winner"] != "tie"]), "sd") / sd - 1).max() > 0.1


def test_a_winner_may_be_a_side_a_columns_name_or_a_label_however_the_file_was_saved():
    clean = irlx.fit(comparisons=VOTES, method="maxent").summary["log_likelihood"]
    labelled = VOTES.assign(
        winner=np.select(
            [VOTES["winner"] == x for x in ("first", "second")],
            [VOTES["first"].astype(str), VOTES["second"].astype(str)],
            "Tie (both bad)",
        )
    )
    named = VOTES.rename(columns={"first": "model_a", "second": "model_b"}).replace(
        {"first": "model_a", "second": "Model B"}
    )
    for table, columns in ((labelled, {}), (named, {"first": "model_a", "second": "model_b"})):
        for path in saved_otherwise(table):
            assert irlx.fit(comparisons=path, columns=columns, method="maxent").summary[
                "log_likelihood"
            ] == pytest.approx(clean)


@pytest.mark.rendered
def test_two_items_need_one_file(quick_fits):
    write("better,worse,count\n=A,$B^,32\n$B^,=A,8\n")
    irlx_command("fit method=maxent --comparisons table.csv --out fit")
    ranking = read("fit/ranking.csv")
    assert -np.diff(ranking["mean"]) == pytest.approx(np.log(4)) and list(ranking["item"]) == ["'=A", "$B^"]
    assert (
        list(irlx.load("fit").ranking["item"]) == ["=A", "$B^"] and Path("fit/figures/ranking.png").exists()
    )


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
def test_unbeaten_and_unconnected_items_are_named(quick_fits):
    table = frame("better,worse,count\ntop,a,3\na,b,2\nb,a,2\nb,c,2\nc,a,1\nc,last,2\nx,y,1\ny,x,1\n")
    said = " ".join(irlx.fit(comparisons=table).summary["warnings"])
    assert (
        "largest: 'x'" in said
        and "Unbeaten by the others: 'top'" in said
        and "against the others: 'last'" in said
    )
    assert irlx.fit(comparisons=table, method="maxent").converged is False


def test_features_rank_an_item_that_nobody_compared_and_a_formula_can_bend_them(quick_fits):
    options = pd.DataFrame({"option": range(5), "quality": [*UTILITY + 1, 3.0]})
    written = {"utility": "scale * quality", "parameters": {"scale": "normal(0, 3)"}}
    for keys in ({}, {"method": "maxent"}, {"model": written}):
        fit = irlx.fit(comparisons=VOTES, options=options, **keys)
        assert fit.ranking["item"][0] == "4" and not fit.failed_checks
        np.testing.assert_allclose(fit.parameters["mean"][0], 1, atol=0.3)
        assert fit.summary["nu"] == pytest.approx(0.8, abs=0.2)


@pytest.mark.full
def test_raters_who_disagree_are_subjects_or_types(quick_fits):
    rng = np.random.default_rng(2)
    votes = pd.concat(
        battles(rng, 2 * UTILITY * (-1) ** (i % 3 == 0), 40).assign(subject=i) for i in range(12)
    )
    fits = {"pooled": {"population": "pooled"}, "each": {}, "types": {"types": 2}}
    fits = {name: irlx.fit(comparisons=votes, **keys) for name, keys in fits.items()}
    assert all(fit.converged for fit in fits.values())
    assert list(irlx.compare(fits)["fit"]) == ["types", "each", "pooled"]
    assert fits["types"].ranking.groupby("type")["item"].first().tolist()[0] == "0"
    irlx.save(fits["each"], "fit")
    assert len(irlx.load("fit").ask(subject=1))


def test_simulated_answers_have_as_many_ties(quick_fits):
    irlx.save(
        irlx.fit(comparisons=battles(np.random.default_rng(3), UTILITY, 4000, 2.0)), "fit", figures=False
    )
    irlx_command("simulate --fit fit --out again")
    ties = read("again/comparisons.csv").query("winner == 'tie'")["count"].sum()
    assert stats.binomtest(ties, 4000, irlx.load("fit").summary["comparisons"]["ties"] / 4000).pvalue > 1e-4


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("first,second,winner\na,b,c\n", "winner is 'c', and must be one of"),
        ("first,second,winner\nsecond,b,second\n", "could mean two"),
        ("first,second,winner\na,b,tie\n", "Every comparison"),
        ("first,second\na,b\n", "no column 'winner'"),
        ("better,worse,tie\na,b,0\nb,a,1\n", "first, second and winner"),
        ("better,worse\na,b\nA,b\n", "also written"),
        ("better,worse\na,a\n", "compared with itself"),
    ],
)
def test_bad_comparisons_are_refused(text, says):
    with pytest.raises(irlx.InputError, match=says):
        irlx.fit(comparisons=write(text))


def test_the_battles_match_their_published_figures(quick_fits):
    study = {
        "comparisons": real_data("surveys") / "battles.csv.gz",
        "columns": {"first": "left", "second": "right"},
    }
    fit = irlx.fit(**study, ignore=["worker"], method="maxent")
    assert (fit.summary["log_likelihood"], fit.summary["nu"]) == pytest.approx((-8995.84, 1.4797), abs=1e-3)
    found = fit.ranking.set_index("item")["mean"][["GPT 4", "Platypus-2 Instruct (70B)", "Dolly v2 (3B)"]]
    np.testing.assert_allclose(found, [1.752, 1.136, -1.555], atol=1e-3)
    assert irlx.fit(**study, ignore=["worker"]).converged


def test_a_slip_in_a_label_is_named_and_a_table_with_no_winner_is_refused():
    table = frame("better,worse\noak,elm\nelm,oak\noak.,elm\nelm,oak.\n")
    assert "Took 'oak' and 'oak.' for two items" in irlx.fit(comparisons=table, method="maxent").text
    with pytest.raises(irlx.InputError, match="has 0 distinct comparisons"):
        irlx.fit(comparisons=VOTES.assign(winner=None))
