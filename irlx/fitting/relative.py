"""Estimates as ratios to a feature's weight, or as differences from a state's reward or from the mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.belief import normal_draws
from irlx.arrays import Floats, Ints
from irlx.errors import InputError, suggestion
from irlx.files.changes import position
from irlx.files.mdp import folded
from irlx.files.study import Study
from irlx.fitting.uncertainty import feature_reward_summary, from_draws, from_errors
from irlx.fitting.unknowns import Unknowns
from irlx.methods import Estimate
from irlx.model.geometry.shift import shift_of
from irlx.model.problem import Problem
from irlx.text import short

RATIO_DRAWS = 20_000


class Reference(NamedTuple):
    name: str
    feature: int | None
    rows: Ints | None  # of the rewards, for a state

    @classmethod
    def find(cls, name: str, study: Study, unknowns: Unknowns) -> "Reference":
        """A feature comes before a state of the same name."""
        names, states = unknowns.names or [], study.mdp.states
        if (feature := position(name.strip(), names)) >= 0:
            return cls(names[feature], feature, None)
        if (state := states.number(name)) < 0:
            hint = suggestion(name, names) if names else f"The nearest is {states.nearest(name)!r}."
            raise InputError(
                f"reference={name}: there is no such {'feature or state' if names else 'state'}. {hint}"
            )
        if not len(rows := np.flatnonzero(unknowns.rows["state"] == states[state])):
            raise InputError(f"reference={name}: that state is terminal, so its reward is 0 already.")
        return cls(states[state], None, rows)


class Relative(NamedTuple):
    table: pd.DataFrame
    what: str  # they are relative to
    warnings: tuple[str, ...] = ()


def relate(
    reference: Reference | None,
    problem: Problem,
    unknowns: Unknowns,
    estimate: Estimate,
    weights: pd.DataFrame | None,
    rng: np.random.Generator,
) -> Relative | None:
    """With no `reference`, only where a shift of tabular rewards is not identified."""
    if estimate.weights is None:
        if reference:
            raise InputError("reference would be ignored: this method estimates no reward. Leave it out.")
        return None
    if reference is None:
        shift = shift_of(problem, pd.factorize(folded(unknowns.rows)["state"])[0])
        return shift and Relative(unknowns.rows.join(_differences(estimate, shift.level)), shift.what)
    name, rows = repr(short(reference.name)), reference.rows
    if reference.feature is not None:
        assert weights is not None
        return _ratios(estimate, unknowns, weights, reference.feature, f"that of {name}", rng)
    assert rows is not None
    if unknowns.features is None or weights is None:
        table = _differences(estimate, lambda x: x[..., rows].mean(axis=-1, keepdims=True))
    else:
        apart = unknowns.features - unknowns.features[rows].mean(axis=0)
        table = feature_reward_summary(estimate, apart, weights["sd"].notna().to_numpy())
    return Relative(
        unknowns.rows.join(table), f"that of {name}" if len(rows) == 1 else f"their mean in {name}"
    )


def _differences(estimate: Estimate, level: Callable[[Floats], Floats]) -> pd.DataFrame:
    """Of each weight from a linear function `level` of them all."""
    assert estimate.weights is not None
    mean = estimate.weights - level(estimate.weights)
    if estimate.posterior:
        draws = estimate.posterior.pooled["weights"]
        draws = draws - level(draws)
        return from_draws(mean, draws.std(axis=0), draws)
    if estimate.covariance is None:
        return from_errors(mean, np.full(len(mean), np.nan), estimate.df)
    half = (estimate.covariance - level(estimate.covariance)).T
    return from_errors(mean, np.sqrt((half - level(half)).diagonal().clip(0)), estimate.df)


def _ratios(
    estimate: Estimate, unknowns: Unknowns, weights: pd.DataFrame, j: int, what: str, rng: np.random.Generator
) -> Relative:
    """A ratio has no mean if its denominator may be 0, so then the median stands in."""
    assert estimate.weights is not None
    best, known = estimate.weights, weights["sd"].notna().to_numpy()
    if best[j] == 0:
        raise InputError(
            f"reference={weights['feature'][j]}: its estimated weight is 0, so there are no ratios to it."
        )
    mean, sd, draws = best / best[j], np.full(len(best), np.nan), np.full((RATIO_DRAWS, len(best)), np.nan)
    if estimate.posterior:
        draws = estimate.posterior.pooled["weights"]
    elif estimate.covariance is not None and known[j]:
        covariance, df = estimate.covariance, estimate.df
        draws[:, known] = normal_draws(best[known], covariance[np.ix_(known, known)], df, RATIO_DRAWS, rng)
        variance = covariance.diagonal() - 2 * mean * covariance[j] + mean**2 * covariance[j, j]
        sd = np.sqrt(variance.clip(0)) / abs(best[j])
    ratios, flipped, warnings = draws / draws[:, [j]], np.mean(draws[:, j] * best[j] <= 0), []
    if estimate.posterior and flipped:
        mean = np.median(ratios, axis=0)
        warnings = ["Its ratios have no mean or sd, so `mean` holds the median."]
    elif estimate.posterior:
        mean, sd = ratios.mean(axis=0), ratios.std(axis=0)
    if flipped > 0.025 or not weights["identified"][j]:
        warnings = [*warnings, "The data do not determine the ratios: choose another reference."]
    table = from_draws(mean, sd, ratios)
    if unknowns.scale is not None:
        table = table.mul(unknowns.scale[j] / unknowns.scale, axis=0)
    opening = f"The weight of the reference, {short(weights['feature'][j])!r}, may be 0 or is not identified."
    return Relative(
        weights[["feature"]].join(table), what, (" ".join([opening, *warnings]),) if warnings else ()
    )
