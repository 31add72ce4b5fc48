"""A fit's draws with named dimensions, as ArviZ takes them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import batches
from irlx.arrays import Floats, Ints
from irlx.data.mdp import folded
from irlx.errors import InputError
from irlx.fitting.result import Fit
from irlx.fitting.written.tables import Quantities
from irlx.mcmc.posterior import LOG_LIKELIHOOD
from irlx.model.generative import GenerativeModel
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import SUBJECT_ETA, SUBJECT_WEIGHTS
from irlx.model.types import SHARE_EFFECTS, SHARES, SWITCHING
from irlx.model.variation import SUBJECT_TYPE

MOST_TERMS = 250_000_000  # draws times observations
STANDARDISED = ("weights", "spread", "effects", "correlation", SUBJECT_WEIGHTS)  # in a written model
Variables = dict[
    str, tuple[tuple[str, ...], Floats]
]  # each one's dimensions after (chain, draw), and its draws


def _weights(fit: Fit) -> tuple[str, list[str]]:
    """What they belong to, and their labels."""
    table = fit.tables.get("weights", fit.rewards)
    table = table[table["type"] == 1].drop(columns="type") if "type" in table else table
    if "feature" in table:
        return "feature", list(table["feature"])
    table = folded(table)
    if (table["action"] == "").all():
        return "state", list(table["state"])
    return "pair", list(table["state"] + "," + table["action"])


def _linear(fit: Fit, coords: dict[str, Any]) -> Variables:
    weight, names = _weights(fit)
    coords[weight], found = names, {}
    if "correlation" in fit.draws:
        pairs = zip(*np.tril_indices(len(names), -1), strict=True)
        coords["between"] = [f"{names[j]} with {names[i]}" for i, j in pairs]
    last = {"weights": (weight,), "rewards": (weight,), "spread": (weight,), "effects": ("covariate", weight)}
    last |= {"correlation": ("between",), SUBJECT_WEIGHTS: ("subject", weight)}
    for name in (name for name in last if name in fit.draws):
        x, dims = fit.draws[name], last[name]
        if name == "spread" and x.shape[-1] < len(names):  # one serves all
            x, dims = x[..., 0], ()
        found[name] = ("type",) * (x.ndim - 2 - len(dims)) + dims, x
    return found


def _written(fit: Fit, coords: dict[str, Any]) -> Variables:
    """In the parameters' own units, and the population's on the scales of their links."""
    draws, count = fit.draws, len(coords.get("type", [0]))
    by_type, names = (
        ("type",) * ("type" in coords),
        list(fit.parameters["parameter"][: len(fit.parameters) // count]),
    )
    shape = (*draws[LOG_LIKELIHOOD].shape, *[count] * len(by_type), len(names))
    found: Variables = {}
    if names:
        coords["parameter"], found["parameters"] = (
            names,
            ((*by_type, "parameter"), draws["parameters"].reshape(shape)),
        )
    if "population" in draws:
        coords["term"] = list(fit.population["parameter"] + ": " + fit.population["term"])
        found["population"] = ("term",), draws["population"]
    if fit.stored and (written := fit.belief.written):
        if names and SUBJECT_WEIGHTS in draws:
            own = Quantities(written, fit.summary["reference"])(draws[SUBJECT_WEIGHTS])
            found["subject_parameters"] = ("subject", "parameter"), own
        if rewards := [i for i, one in enumerate(written.parameters) if one.role == "reward"]:
            coords["reward"] = [written.parameters[i].name.removeprefix("reward of ") for i in rewards]
            found["rewards"] = (*by_type, "reward"), written.natural(draws["weights"])[..., rewards]
    return found


def _pointwise(fit: Fit) -> tuple[str, Floats, Any]:
    """The unit, its log-likelihoods (chain, draw, units), and each one's subject, if there are any."""
    belief, lead = fit.belief.given_transitions(), fit.draws[LOG_LIKELIHOOD].shape
    model, draws = GenerativeModel(belief.problem), belief.sampled
    seen, types = model.observations, belief.variation.types
    assert draws
    if types:
        unit, owner = "subject" if types.per == "subject" else "episode", model.hidden.owner
        terms: Ints = np.arange(len(owner))
    else:
        unit, (terms, owner) = (
            "decision",
            (x.repeat(seen.count.astype(np.int64)) for x in (seen.pair, seen.subject)),
        )
    if (size := len(draws["weights"])) * len(terms) > MOST_TERMS:
        raise InputError(
            f"{size:,} draws of {len(terms):,} {unit}s pass the limit of {MOST_TERMS:,} log-likelihoods. Pass "
            "log_likelihood=False, and use irlx.compare for leave-one-out scores."
        )
    found, done = np.empty((size, len(terms))), 0
    for part in batches(draws, len(model.origin), lambda *_: None, ""):
        found[done : (done := done + len(part["weights"]))] = model.pointwise(part)[:, terms]
    return unit, found.reshape(*lead, -1), np.array(seen.subjects)[owner] if seen.subjects else None


def to_arviz(fit: Fit, log_likelihood: bool) -> Any:
    try:
        import xarray
    except ImportError:
        raise InputError('to_arviz needs xarray. In a clone of irlx, run pip install ".[arviz]".') from None
    draws, summary = fit.draws, fit.summary
    if not draws:
        raise InputError(f"method={summary['method']} gives no draws. Fit with method=hmc.")
    lead = {
        name: np.arange(size)
        for name, size in zip(("chain", "draw"), draws[LOG_LIKELIHOOD].shape, strict=True)
    }
    coords: dict[str, Any] = {"covariate": summary.get("covariates")}
    if fit.stored:
        covariates = fit.study.covariates
        coords = {"subject": list(fit.study.decisions.subjects), "covariate": covariates and covariates.terms}
    if types := summary.get("types"):
        coords |= dict.fromkeys(("type", "next_type"), np.arange(types["count"]) + 1)
    found = (_written if summary.get("written") else _linear)(fit, coords)
    others = {SHARES: ("type",), SWITCHING: ("type", "next_type"), SHARE_EFFECTS: ("covariate", "type")}
    others |= {SUBJECT_ETA: ("subject",), SUBJECT_TYPE: ("subject",)}
    for name, x in draws.items():
        if name not in (*found, *STANDARDISED, "parameters", LOG_LIKELIHOOD, TRANSITIONS):
            found[name] = others.get(name, ("type",) * (x.ndim - 2)), x + (name == SUBJECT_TYPE)

    def group(variables: Variables, **more: Any) -> Any:
        used = {dim: coords[dim] for dims, _ in variables.values() for dim in dims}
        whole = {name: ((*lead, *dims), x) for name, (dims, x) in variables.items()}
        return xarray.Dataset(whole, lead | used | more, {"inference_library": "irlx"})

    groups = {
        "posterior": group(found),
        "sample_stats": group({"total_log_likelihood": ((), draws[LOG_LIKELIHOOD])}),
    }
    if log_likelihood and (why := _no_pointwise(fit)):
        warnings.warn(f"There is no log_likelihood group: this fit {why}.", stacklevel=3)
    elif log_likelihood:
        unit, terms, owners = _pointwise(fit)
        coords[unit] = owners if unit == "subject" else pd.RangeIndex(terms.shape[-1])
        whose = {} if owners is None or unit == "subject" else {"subject": (unit, owners)}
        groups["log_likelihood"] = group({"choices": ((unit,), terms)}, **whose)
    return xarray.DataTree.from_dict(groups)


def _no_pointwise(fit: Fit) -> str | None:
    if not fit.stored:
        return "holds no data"
    if fit.summary["log_likelihood"] is None:
        return "has no likelihood"
    return (
        "has sampling weights, so leaving one answer out of it has no meaning"
        if fit.study.is_weighted
        else None
    )
