"""How far the priors of a written model decided its answer, and whether groups may only be noisier."""

import numpy as np

from irlx.arrays import Bools
from irlx.data.study import Study
from irlx.fitting.groups import Groups, centres
from irlx.fitting.parts.population import one_scale
from irlx.fitting.written.tables import Coefficient
from irlx.mcmc.posterior import Values
from irlx.model.population import slopes_of
from irlx.model.written.model import Written
from irlx.text import listed, short

UNMOVED = 0.75  # a posterior sd over this share of the prior's has learnt little
PULLED = 0.5  # posterior sds
HALF_NORMAL_SD = 0.6


def prior_influence(rows: list[Coefficient]) -> tuple[list[str], list[str]]:
    """Warnings, and what the data leave to the prior.

    With the prior raised to a power a, each mean moves at the rate Cov(x, log prior) (Kallioinen et al. 2024). For a
    normal posterior that is Cov(x) times the prior's mean gradient, which is far less noisy.
    """
    if not (
        rows := [
            one for one in rows if one.standard is not None and not one.parameter.startswith("reward of ")
        ]
    ):
        return [], []
    z, df = np.array([one.standard for one in rows]), np.array([one.df for one in rows])[:, None]
    covariance, spreads = np.atleast_2d(np.cov(z)), np.array([one.covariate == -2 for one in rows])
    sd = np.sqrt(covariance.diagonal()) + 1e-300
    pull = covariance @ np.mean(z * (df + 1) / (df + z**2), axis=1) / sd
    unmoved = (sd > UNMOVED * np.where(spreads, HALF_NORMAL_SD, 1)) & (
        np.abs(z.mean(axis=1)) < 1 + spreads / 2
    )
    pulled = [
        f"{short(one.name, 48)} by {abs(x):.1f} sd"
        for one, x, idle in zip(rows, pull, unmoved, strict=True)
        if abs(x) > PULLED and not idle
    ]
    silent = [short(one.name, 48) for one, idle in zip(rows, unmoved, strict=True) if idle]
    warning = (
        f"The priors pull the estimates of {listed(pulled)}. The data may bound them on one side only, or the priors "
        "may not suit your units. Fit again with wider priors to see."
    )
    return [warning] * bool(pulled), [
        f"For {listed(silent)}, the posterior is still close to the prior."
    ] * bool(silent)


def only_noisier(written: Written, study: Study, draws: Values, known: Bools) -> list[str]:
    """As for features, of the linear weights, unless eta has that covariate too. `known` (k,) are identified."""
    linear = [
        j
        for j, term in enumerate(written.terms)
        if written.parameters[term.parameter].role == "weight" and not term.columns
    ]
    if not (study.covariates and linear and written.formula.steps[-1].operation == "linear"):
        return []
    groups, of_eta = (
        Groups.of(study.covariates),
        {c for term in written.terms_of("eta") for c in term.covariates},
    )
    owners, terms = [written.terms[j].parameter for j in linear], study.covariates.terms
    each = [written.natural(centres(slopes_of(draws), ends))[..., owners] for ends in groups.ends]
    varies = np.array(
        [[c in written.terms[j].covariates and c not in of_eta for j in linear] for c in range(len(terms))]
    )
    return one_scale(
        [x[..., known[linear] & row.all()] for x, row in zip(each, varies, strict=True)], groups, terms
    )
