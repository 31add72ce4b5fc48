"""The default prior of features when gamma is unknown.

A weight's natural size depends on gamma: at 0.5, a prize ten steps away needs a thousand times the weight for the
same pull. So each weight's scale s(gamma) is that of `default_prior` at each gamma, smoothed.

The gammas at which the data leave the weights loosest would still win by volume alone. By Laplace's approximation,
the weights integrate to the profile likelihood times det(1 + s I s)^(-1/2), where I is their information. Gamma's
uniform prior is divided by that factor for each type, as Jeffreys' prior of the weights would do,
so its posterior follows the profile likelihood.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
from scipy.special import logit

from irlx.arrays import Floats, Ints
from irlx.compiled.spline import knots, spline_at
from irlx.mcmc.posterior import Posterior
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.default_prior import LOG_ODDS, STANDARD, default_scale
from irlx.model.geometry.peaks import Peak
from irlx.model.geometry.profile import KNOTS, Profile
from irlx.model.geometry.surface import Surface
from irlx.model.geometry.survey import Survey
from irlx.model.population import SCALED_NAMES
from irlx.model.priors.tilted import Tilted
from irlx.model.problem import Problem

PLAUSIBLE = 8.0  # nats below the profile's top
RANGE = 4.0  # of the logit of gamma, within which its coordinates put 2 sd of a standard normal
FINER = 4
WIDEST = 1e9  # log-odds that a weight of one scale may pay at once, or planning would round choices away


def following_gamma(problem: Problem, profile: Profile) -> Problem:
    """The problem whose weights are those of `problem` divided by s(gamma), each with the STANDARD prior."""
    natural = _log_scales(problem, profile)
    largest = replace(problem.basis, rounding=0.0).magnitudes()  # without any offset that was taken out
    widest = np.log(WIDEST / (profile.surfaces[0].eta * largest))
    log_units = np.minimum(natural, np.maximum(widest, natural.min(axis=0)))
    model = replace(problem.model, prior=STANDARD, log_units=log_units)
    if type(model.agent) not in LOGIT_AGENTS:
        return replace(problem, model=model)
    tilt = problem.variation.classes.count * _log_volumes(profile, natural, log_units)
    # A search for modes would settle where weights have no pull, as those are the roomiest, unless it is aimed.
    low, high = logit(KNOTS[_plausible(profile)[[0, -1]]]).clip(-RANGE, RANGE)
    width = min((high - low + np.ptp(logit(KNOTS[:2]))) / (2 * RANGE), 1.0)
    aim = {} if any(problem.variation) else {"centre": (low + high) / 2, "width": width}
    return replace(problem, model=replace(model, gamma_prior=Tilted(control=tuple(tilt), **aim)))


def _plausible(profile: Profile) -> Ints:
    return np.flatnonzero(profile.log_densities > profile.log_densities.max() - PLAUSIBLE)


def _nearest(plausible: Ints) -> Ints:
    """For each knot. What the weights do where they fit badly says nothing of where they fit well."""
    return plausible[np.abs(np.arange(len(KNOTS))[:, None] - plausible).argmin(axis=1)]


def _log_scales(problem: Problem, profile: Profile) -> Floats:
    """(knots, k) however wide."""
    surfaces, plausible = profile.surfaces, _plausible(profile)
    first = LOG_ODDS * np.array([surface.unit for surface in surfaces])
    surveys = (Survey.at(surfaces[i], [profile.peaks[i]]) for i in plausible)
    wider = np.array([default_scale(problem, survey) for survey in surveys]) / first[plausible]
    logs = np.log(first * wider[np.searchsorted(plausible, _nearest(plausible))])
    # At a low gamma the pull of a distant prize is lost in rounding, and its scale goes on rising.
    pulls = np.array([surface.basis.any(axis=1) for surface in surfaces])
    for i in reversed(range(len(KNOTS) - 2)):
        lost = ~pulls[i] & pulls[i + 1 :].any(axis=0)
        logs[i, lost] = np.clip(2 * logs[i + 1] - logs[i + 2], logs[i + 1], 100)[lost]
    return logs


def _log_volumes(profile: Profile, natural: Floats, log_units: Floats) -> Floats:
    """log det(1 + s I s) / 2 at FINER knots. It is smooth in the natural scales, but falls fast where s stops short."""
    at_knots = list(map(_information, profile.surfaces, profile.peaks, np.exp(spline_at(natural, KNOTS))))
    at_knots = [at_knots[i] for i in _nearest(_plausible(profile))]
    between = chain.from_iterable(_between(a, b) for a, b in pairwise(at_knots))
    short = np.exp(spline_at(log_units - natural, knots(FINER * (len(KNOTS) - 1) + 1)))
    volumes = [
        np.log1p(np.linalg.eigvalsh(information * np.outer(share, share)).clip(0)).sum() / 2
        for information, share in zip(chain(between, at_knots[-1:]), short, strict=True)
    ]
    return np.r_[0, volumes[1:]]  # below the knots the scales follow no more


def _between(a: Floats, b: Floats) -> Iterator[Floats]:
    """The information from one knot to the next.

    Where the data bound a weight at only one of them, the change is abrupt. Too high a guess would let a sliver of
    gammas outweigh all others, so the other's serves throughout.
    """
    bounded = [np.sum(np.linalg.eigvalsh(one) > 1) for one in (a, b)]
    if bounded[0] != bounded[1]:
        a = b = a if bounded[0] < bounded[1] else b
    return ((1 - t) * a + t * b for t in np.arange(FINER) / FINER)


def _information(surface: Surface, peak: Peak, scale: Floats) -> Floats:
    """(k, k) s I s"""
    _, _, jacobian, expected = surface.local(peak.z)
    change = surface.basis * (scale / surface.unit**2)[:, None]  # (k, m) of z, for one scale of each weight
    return change @ (jacobian * expected) @ jacobian.T @ change.T


def in_fixed_units(posterior: Posterior, log_units: Floats) -> tuple[Posterior, Floats]:
    """With the weights of every draw in the scales (k,) that hold at the median gamma, and those scales."""
    gamma = posterior.draws["gamma"]
    at_median = spline_at(log_units, float(np.median(gamma)))
    factors = np.exp(spline_at(log_units, gamma) - at_median)  # (chain, draw, k)
    draws = {
        name: x * np.expand_dims(factors, tuple(range(2, x.ndim - 1)))
        for name, x in posterior.draws.items()
        if name in ("weights", *SCALED_NAMES)
    }
    mean, sd = ({name: f(x, axis=(0, 1)) for name, x in draws.items()} for f in (np.mean, np.std))
    draws, mean, sd = posterior.draws | draws, posterior.mean | mean, posterior.sd | sd
    return replace(posterior, draws=draws, mean=mean, sd=sd), np.exp(at_median)
