"""Estimates as ratios to a feature's weight, or as differences from a state's reward or from the mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from irlx.analysis.draws import from_draws, from_errors, intervals
from irlx.arrays import Bools, Floats, Ints
from irlx.data.features import position
from irlx.data.mdp import folded
from irlx.data.study import Study
from irlx.errors import InputError, suggestion
from irlx.fitting.prepare import Setup
from irlx.fitting.uncertainty import feature_reward_summary, linear_summary, simulated_weights
from irlx.methods import Estimate
from irlx.model.geometry.shift import shift_of
from irlx.model.rewards import Family
from irlx.model.utility import reward_rows
from irlx.model.written.model import Written
from irlx.text import short

TAIL = 0.05  # on each side of an interval


class Reference(NamedTuple):
    name: str
    feature: int | None
    rows: Ints | None  # of the rewards, for a state

    @classmethod
    def find(cls, name: str, study: Study, family: Family, written: Written | None = None) -> "Reference":
        """A feature comes before a state of the same name. A written model has only its parameters."""
        if written:
            names = [one.name for one in written.parameters if one.role in ("weight", "formula")]
            if (place := position(name.strip(), names)) < 0:
                raise InputError(
                    f"reference={name}: the model has no such parameter. {suggestion(name, names)}"
                )
            return cls(names[place], None, None)
        names, states = study.features.names if study.features else [], study.mdp.states
        if (feature := position(name.strip(), names)) >= 0:
            return cls(names[feature], feature, None)
        if (state := states.number(name)) < 0:
            hint = suggestion(name, names) if names else f"The nearest is {states.nearest(name)!r}."
            raise InputError(
                f"reference={name}: there is no such {'feature or state' if names else 'state'}. {hint}"
            )
        if not len(rows := np.flatnonzero(reward_rows(study, family)[0]["state"] == states[state])):
            raise InputError(f"reference={name}: that state is terminal, so its reward is 0 already.")
        return cls(states[state], None, rows)


class Relative(NamedTuple):
    table: pd.DataFrame
    what: str  # they are relative to
    warnings: tuple[str, ...] = ()


def relate(
    reference: Reference | None, setup: Setup, estimate: Estimate, weights: pd.DataFrame | None
) -> Relative | None:
    """With no `reference`, only where a shift of tabular rewards is not identified."""
    if estimate.weights is None:
        if reference:
            raise InputError("reference would be ignored: this method estimates no reward. Leave it out.")
        return None
    if reference is None:
        shift = shift_of(setup.problem, pd.factorize(folded(setup.rows)["state"])[0])
        return shift and Relative(setup.rows.join(_differences(estimate, shift.level)), shift.what)
    name, rows = repr(short(reference.name)), reference.rows
    if reference.feature is not None:
        assert weights is not None
        return _ratios(estimate, setup.scale, weights, reference.feature, f"that of {name}")
    assert rows is not None
    if setup.features is None or weights is None:
        table = _differences(estimate, lambda x: x[..., rows].mean(axis=-1, keepdims=True))
    else:
        apart = setup.features - setup.features[rows].mean(axis=0)
        table = feature_reward_summary(estimate, apart, setup.scale, weights["sd"].notna().to_numpy())
    return Relative(setup.rows.join(table), f"that of {name}" if len(rows) == 1 else f"their mean in {name}")


def _differences(estimate: Estimate, level: Callable[[Floats], Floats]) -> pd.DataFrame:
    """Of each weight from a linear function `level` of them all."""
    assert estimate.weights is not None
    mean = estimate.weights - level(estimate.weights)
    if estimate.posterior:
        draws = estimate.posterior.pooled["weights"]
        return from_draws(draws - level(draws), mean)
    if estimate.covariance is None:
        return from_errors(mean)
    half = (estimate.covariance - level(estimate.covariance)).T
    each = np.eye(len(mean))
    return linear_summary(estimate, (each - level(each)).T, np.sqrt((half - level(half)).diagonal().clip(0)))


def _ratios(estimate: Estimate, scale: Floats, weights: pd.DataFrame, j: int, what: str) -> Relative:
    assert estimate.weights is not None
    best, known, name = estimate.weights, weights["sd"].notna().to_numpy(), short(weights["feature"][j])
    if best[j] == 0:
        raise InputError(f"reference={name}: its estimated weight is 0, so there are no ratios to it.")
    if estimate.posterior:
        table = ratio_summary(estimate.posterior.pooled["weights"], j)
    else:
        covariance = np.nan if estimate.covariance is None else estimate.covariance
        df = None if estimate.df is None else np.minimum(df := estimate.df + 0 * best, df[j])
        table = fieller(best, np.where(known & known[:, None], covariance, np.nan), j, df)
        if (draws := simulated_weights(estimate)) is not None:
            table.loc[known & known[j], ["q05", "q95"]] = ratio_summary(draws, j)[["q05", "q95"]]
    said = []
    if estimate.posterior and table["sd"].isna().any():
        said.append("Its ratios have no mean or sd, so `mean` holds the median.")
    if np.isinf(table["q95"]).any():
        said.append("Their 90% intervals have no bounds.")
    if np.isinf(table["q95"]).any() or not weights["identified"][j]:
        said.append("The data do not determine the ratios: choose another reference.")
    table = table.mul(scale[j] / scale, axis=0)
    opening = f"The weight of the reference, {name!r}, may be 0 or is not identified."
    return Relative(weights[["feature"]].join(table), what, (" ".join([opening, *said]),) if said else ())


def fieller(mean: Floats, covariance: Floats, j: int, df: Floats | None) -> pd.DataFrame:
    """COLUMNS for the ratios of `mean` (k,) to its element j, with the delta method's standard error.

    The interval holds each r for which a - r b is within t standard errors of 0, a quadratic inequality. If b itself
    is, those r reach both infinities.
    """
    b, t2 = mean[j], stdtrit(np.inf if df is None else df, 1 - TAIL) ** 2
    ratio, relative = mean / b, covariance / b**2
    variance = (relative.diagonal() - 2 * ratio * relative[j] + ratio**2 * relative[j, j]).clip(0)
    square, half = 1 - t2 * relative[j, j], t2 * (ratio * relative[j, j] - relative[j])  # in r - ratio
    with np.errstate(invalid="ignore", divide="ignore"):
        ends = ratio + (half + np.array([[-1], [1]]) * np.sqrt(half**2 + square * t2 * variance)) / square
    ends = np.where((square <= 0) & ~np.isnan(variance), [[-np.inf], [np.inf]], ends)
    ends[:, j] = 1 + variance[j]
    return intervals(ratio, np.sqrt(variance), *ends)


def ratio_summary(draws: Floats, j: int, scale: Floats | None = None) -> pd.DataFrame:
    """COLUMNS for the ratios of `draws` (draw, ..., k) to their weight j, with a row for each of (..., k) in order.

    `scale` (k,) divides the draws into the user's units. Where a draw gives the reference the other sign, the ratio
    has no moments, so `mean` holds the median and `sd` is NaN. The interval is Fieller's: the r for which a - r b has
    each sign in at least 5% of the draws. Those are the quantiles if b keeps its sign, and infinite if it may be 0.
    """
    draws = draws if scale is None else draws / scale
    size, k = len(draws), draws.shape[-1]
    below = np.broadcast_to(draws[..., [j]], draws.shape).reshape(size, -1)
    ratios = draws.reshape(size, -1) / np.where(below == 0, np.finfo(float).eps, below)
    flipped = (below > 0) != (np.median(below, axis=0) > 0)
    flipped[:, j::k] = False
    table = from_draws(ratios)
    for i in np.flatnonzero(flipped.any(axis=0)):
        table.iloc[i] = [np.median(ratios[:, i]), np.nan, *_crossings(ratios[:, i], flipped[:, i])]
    return table


def _crossings(ratios: Floats, flipped: Bools) -> tuple[float, float]:
    """The least and the greatest r at which the share of draws with a - r b of one sign is within the tails."""
    if flipped.mean() >= TAIL:
        return -np.inf, np.inf
    order = np.argsort(ratios)
    share = (flipped.sum() + np.cumsum(np.where(flipped[order], -1, 1))) / len(order)  # just past each ratio
    return ratios[order[np.argmax(share >= TAIL)]], ratios[order[np.flatnonzero(share <= 1 - TAIL)[-1] + 1]]
