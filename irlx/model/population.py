"""Subjects whose weights come from one population:

    w_i = mean + covariates_i @ effects + spread * z_i,      z_i ~ Normal(0, correlation).

The covariates are centred, so `mean` is that of the subjects who were seen. The agent, eta and any present bias are
shared. Tabular rewards have one spread, unless they are `correlated`: no single one of them is identified, and they
have one unit. `separate` subjects share nothing, not even eta.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import Values

Kind = Literal["normal", "correlated", "pooled", "separate"]
SUBJECT_WEIGHTS, SUBJECT_ETA = "subject_weights", "subject_eta"  # (..., subjects, k) and (..., subjects)
OWN_NAMES = ("spread", "correlation", "effects", SUBJECT_WEIGHTS, SUBJECT_ETA)
SCALED_NAMES = ("spread", "effects", SUBJECT_WEIGHTS)  # whose last axis is in the weights' units


class Gaussian(NamedTuple):
    """Of each subject's weights."""

    centres: Floats  # (..., subjects, k)
    factor: Floats  # (..., k, k) L with covariance L L'; or (..., 1, 1) for a multiple of the identity

    @property
    def square(self) -> Floats:
        """The factor as (..., k, k)."""
        return self.factor * np.eye(self.centres.shape[-1]) if self.factor.shape[-1] == 1 else self.factor

    def sample(self, rng: np.random.Generator) -> Floats:
        z = rng.normal(size=self.centres.shape)
        return self.centres + (
            z * self.factor if self.factor.shape[-1] == 1 else z @ self.factor.swapaxes(-1, -2)
        )


def mean_agent(values: Values) -> Values:
    """The parameters of one agent who has the population's mean weights."""
    return {name: x for name, x in values.items() if name not in OWN_NAMES}


def known_subject(values: Values, subject: int | Ints) -> Values:
    """Those of one subject or, of `values` (draw, ...), of another in each draw."""
    at: Any = (..., subject) if np.isscalar(subject) else (np.arange(len(values["weights"])), subject)
    eta = {"eta": values[SUBJECT_ETA][at]} if SUBJECT_ETA in values else {}
    return mean_agent(values) | {"weights": values[SUBJECT_WEIGHTS][*at, :]} | eta


def every_subject(values: Values) -> Values:
    """For the basis of a Panel, with each subject's own eta folded into their weights."""
    weights, shared = values[SUBJECT_WEIGHTS], mean_agent(values)
    if SUBJECT_ETA in values:
        weights, shared["eta"] = weights * values[SUBJECT_ETA][..., None], np.ones(weights.shape[:-2])
    return shared | {"weights": weights.reshape(*weights.shape[:-2], -1)}


def slopes_of(values: Values) -> Floats:
    """(..., 1 + c, k) the mean, and then the effects."""
    mean = values["weights"][..., None, :]
    return np.concatenate([mean, values["effects"]], axis=-2) if "effects" in values else mean


def normal_of(values: Values, design: Floats) -> Gaussian:
    """For subjects with the centred covariates `design` (..., subjects, c)."""
    mean, spread = values["weights"][..., None, :], values["spread"]
    centres = mean + (
        design @ values["effects"] if "effects" in values else design.sum(axis=-1, keepdims=True) * 0
    )
    correlation: Floats = np.zeros((*spread.shape, spread.shape[-1])) + np.eye(spread.shape[-1])
    if "correlation" in values:
        correlation[..., *np.tril_indices(spread.shape[-1], -1)] = values["correlation"]
        correlation = np.linalg.cholesky(
            correlation + 1e-12 * np.eye(spread.shape[-1])
        )  # it reads one triangle
    return Gaussian(centres, spread[..., None] * correlation)


@dataclass(frozen=True, eq=False)
class Population:
    kind: Kind  # not pooled
    design: Floats  # (subjects, c) the covariates less their means
    steps: Floats  # (c,) a typical change of each: 1 for a group, and a number's sd

    @classmethod
    def of(cls, kind: Kind, n_subjects: int) -> "Population":
        """With no covariates."""
        return cls(kind, np.empty((n_subjects, 0)), np.empty(0))

    @property
    def size(self) -> int:
        return len(self.design)
