"""A fit's draws with named dimensions, as ArviZ takes them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import batches
from irlx.arrays import Floats, Ints
from irlx.data.mdp import folded
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.fitting.result import Fit
from irlx.fitting.written.tables import Quantities, conditions, groups_of
from irlx.mcmc.posterior import LOG_LIKELIHOOD
from irlx.model.generative import GenerativeModel
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import SUBJECT_ETA, SUBJECT_WEIGHTS
from irlx.model.types import SHARE_EFFECTS, SHARES, SWITCHING
from irlx.model.variation import SUBJECT_TYPE
from irlx.model.written.basis import WrittenBasis
from irlx.model.written.model import Written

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


def _by_group_and_subject(fit: Fit, written: Written, coords: dict[str, Any]) -> Variables:
    draws, quantities, found = fit.draws, Quantities(written, fit.summary["reference"]), Variables()
    basis = fit.belief.problem.basis
    assert isinstance(basis, WrittenBasis)
    by_type, each = ("type",) * ("type" in coords), []
    for group in (groups := groups_of(written, fit.study, basis.designs)):
        shift = group.covariates @ draws["effects"] if "effects" in draws else np.zeros(1)
        each.append(quantities(draws["weights"] + (shift[..., None, :] if by_type else shift), group.design))
    if groups:
        coords["group"] = [group.name for group in groups]
        found["group_parameters"] = (*by_type, "group", "parameter"), np.stack(each, axis=-2)
    if SUBJECT_WEIGHTS in draws and (within := list(conditions(written, fit.study, basis.designs))):
        coords["condition"] = [group.name for group in within]
        each = [quantities(draws[SUBJECT_WEIGHTS], group.design) for group in within]
        found["subject_parameters"] = ("subject", "condition", "parameter"), np.stack(each, axis=-2)
    elif SUBJECT_WEIGHTS in draws:
        found["subject_parameters"] = ("subject", "parameter"), quantities(draws[SUBJECT_WEIGHTS])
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
        found |= _by_group_and_subject(fit, written, coords) if names else {}
        if rewards := [i for i, one in enumerate(written.parameters) if one.role == "reward"]:
            coords["reward"] = [written.parameters[i].name.removeprefix("reward of ") for i in rewards]
            found["rewards"] = (*by_type, "reward"), written.natural(draws["weights"])[..., rewards]
    return found


def _outcomes(study: Study) -> pd.DataFrame:
    """The `state` and `action` of each row of the decisions, and then of the comparisons."""
    table = folded(study.mdp.pair_table(study.decisions.pair))[["state", "action"]]
    if not (compared := study.comparisons):
        return table
    better, worse = compared.labels.take(compared.better), compared.labels.take(compared.worse)
    answers = better + np.where(compared.tied, " ties ", " over ").astype(object) + worse
    return pd.concat([table, pd.DataFrame({"state": "", "action": answers})])


def _pointwise(fit: Fit) -> tuple[str, Floats, dict[str, Any]]:
    """The unit, its log-likelihoods (chain, draw, units), and the columns that say which each is."""
    belief, lead = fit.belief.given_transitions(), fit.draws[LOG_LIKELIHOOD].shape
    model, draws = GenerativeModel(belief.problem), belief.sampled
    seen, types, labels = model.observations, belief.variation.types, {}
    assert draws
    if types:
        unit, owner = "subject" if types.per == "subject" else "episode", model.hidden.owner
        terms: Ints = np.arange(len(owner))
    else:
        row = np.arange(len(seen.pair)).repeat(seen.count.astype(np.int64))
        unit, terms, owner = "decision", seen.pair[row], seen.subject[row]
        labels = {name: column.to_numpy(object)[row] for name, column in _outcomes(fit.study).items()}
    labels |= {"subject": np.array(seen.subjects, object)[owner]} if seen.subjects else {}
    if (size := len(draws["weights"])) * len(terms) > MOST_TERMS:
        raise InputError(
            f"{size:,} draws of {len(terms):,} {unit}s pass the limit of {MOST_TERMS:,} log-likelihoods. Pass "
            "log_likelihood=False, and use irlx.compare for leave-one-out scores."
        )
    found, done = np.empty((size, len(terms))), 0
    for part in batches(draws, len(model.origin), lambda *_: None, ""):
        found[done : (done := done + len(part["weights"]))] = model.pointwise(part)[:, terms]
    return unit, found.reshape(*lead, -1), labels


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
        if name == SUBJECT_ETA and summary.get("written"):  # whose eta is among its parameters
            continue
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
        unit, terms, labels = _pointwise(fit)
        coords[unit] = labels.pop(unit, pd.RangeIndex(terms.shape[-1]))
        whose = {name: (unit, column) for name, column in labels.items()}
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
