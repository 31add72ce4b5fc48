"""The uses of fits whose features combine, with draws that are set by hand so that the answers are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import irlx
from scripts.features import Case
from scripts.tiny_study import TinyStudy
from tests.helpers import irlx_command

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")


@cache
def fitted(*names, **keys):
    study = TinyStudy.of(Case.of(names), seed=0)
    return irlx.fit(**study.arguments(chains=1, samples=30, burn_in=10, max_samples=0) | keys)


def with_draws(fit, size=20, **values):
    """Each of `values` is broadcast to its draws, and the others are repeated."""
    draws = {name: np.resize(x, (1, size, *x.shape[2:])) for name, x in fit.draws.items()}
    return replace(fit, draws=draws | {name: x + 0 * draws[name] for name, x in values.items()})


def test_types_that_switch_between_occasions_are_predicted_by_their_share_of_all():
    fit = fitted("choices", "types per step")
    occasions, tastes = fit.summary["decisions"] / fit.summary["subjects"], np.array([[2.0, -1], [-1, 3]])

    def actions(shares, switching):
        changed = with_draws(fit, weights=tastes, shares=np.array(shares), switching=np.array(switching))
        return changed.predict().actions["mean"]

    first, second = (actions(shares, np.eye(2)) for shares in np.eye(2))
    assert np.abs(first - second).max() > 0.05
    once = actions([1, 0], [[0, 1], [0, 1]])
    np.testing.assert_allclose(once, (first + (occasions - 1) * second) / occasions)
    with pytest.raises(irlx.InputError, match="their number must stay"):
        fit.simulate(episodes=5)


@pytest.mark.full
def test_with_types_only_the_weight_that_is_tied_to_gamma_cannot_be_set():
    fit, gamma = fitted("types per subject", "unknown gamma"), np.linspace(0.1, 0.9, 200)
    weights = np.random.default_rng(0).normal(0, 0.01, (200, 2, 2))
    weights[..., 1] += gamma[:, None]
    fit = with_draws(fit, 200, weights=weights, gamma=gamma, shares=0.5)
    free, tied = fit.weights["feature"][:2]
    assert fit.predict(set={free: -1}).summary["changed"]
    with pytest.raises(irlx.InputError, match="depends on gamma"):
        fit.predict(set={tied: -1})


def test_a_fit_that_inferred_gamma_plans_at_its_estimate():
    fit = fitted("types per subject", "unknown gamma")
    assert fit.belief.gamma == fit.summary["gamma"] != 0.5


def test_a_population_inside_types_has_ratios_a_figure_and_a_command_that_fits_it_again():
    fit = fitted("types per subject", "normal population", "covariates", reference="prize")
    assert set(fit.groups["type"]) == {1, 2} and "time/prize" in set(fit.groups["parameter"])
    assert "time/prize" not in set(fit.population["parameter"])  # it would be one type's alone
    irlx.save(fit, "fit")
    ran = irlx_command("simulate --fit fit --out again", expect=3)
    assert "types=2 types_per=subject population=normal" in ran.out


def test_answers_that_are_nearly_all_lapses_are_worth_next_to_nothing():
    fit = fitted("lapse", "comparisons")
    weights = np.random.default_rng(0).normal(0, 3, (100, 2))
    for kind in ("action", "comparison"):
        careful, careless = (
            with_draws(fit, 100, weights=weights, lapse=x).ask(kind, 1) for x in (0.01, 0.99)
        )
        assert careless["score"][0] < 0.05 * careful["score"][0]


def test_types_go_with_comparisons_and_estimated_transitions_together():
    fit = fitted("types per subject", "comparisons", "logs")
    assert fit.arrays["shift.weights"][1:].std(axis=0).all() and fit.arrays["shift.weights"].shape[1:] == (
        2,
        2,
    )
