"""A written model in words."""

import numpy as np

from irlx.data.study import Study
from irlx.model.priors.standard import NORMAL
from irlx.model.written.model import Parameter, Written

NEUTRAL = {"present_bias": 1, "lapse": 0, "eta_ratio": 1, "trace": 0, "planning": 0, "forgetting": 0}
# The other keys of a fit's assumptions.
TAKEN = {"utility", "bias", "typical", "columns", "agent", "reward", "prior", "population", "types", "memory"}
TAKEN |= {"horizon", "tasks", "destinations", "transitions", "comparisons", "errors", "total", "discount"}


def _prior(one: Parameter) -> str:
    stem = {"identity": "", "log": "log", "logit": "logit"}[one.link]
    shape = f"{stem}normal(" if one.df == NORMAL else f"{stem and stem + ' '}student_t({one.df:g}, "
    bounds = " from {:g} to {:g}".format(*one.range) if one.range != (0, 1) else ""
    return f"{shape}{one.loc:.3g}, {one.scale:.3g}){bounds}"


def _described(written: Written, one: Parameter, study: Study, sampled: bool) -> str:
    terms, centre = written.terms_of(one.name), float(one.natural(np.array(one.loc)))
    if not terms:
        return f"fixed at {centre:g}"
    said = _prior(one) if sampled else f"on the {one.link} scale" * (one.link != "identity") or "free"
    if one.default and one.role == "weight" and sampled:
        said = (
            f"student_t({one.df:g}, 0, s), where s follows gamma"
            if written.log_units
            else f"{said}, scaled by the data"
        )
    said = said if one.scale else f"{centre:g} for the typical subject"
    by = [name.partition("=")[0] for term in terms for name in term.columns]
    by += [
        study.covariates.terms[c].partition("=")[0]
        for term in terms
        for c in term.covariates
        if study.covariates
    ]
    by += ["type"] * any(term.by_type for term in terms) + ["subject"] * any(
        term.by_subject for term in terms
    )
    spread = f", with spread {one.spread:.3g}" * (
        sampled and not (one.default and one.role == "weight") and by != ["type"]
    )
    return f"{said}; by {', '.join(dict.fromkeys(by))}{spread}" if by else said


def of_written(written: Written, study: Study, sampled: bool) -> dict[str, str]:
    first = written.parameters[0]
    said = {"utility": written.utility} if written.utility else {"reward": "linear in the features"}
    if first.role == "reward":
        each = " and ".join(name for name in written.keys if name != "task")
        said = {"reward": f"one for each {each}: {_described(written, first, study, sampled)}"}
    said |= {"bias": written.bias} if written.bias else {}
    if total := written.total:
        said["total"] = (
            f"the episode's sum of {total.formula}, from {total.start:g}. Each step pays the utility's rise"
        )
    if written.discounting:
        said["discount"] = written.discounting.describe()
    if written.typical:
        said["typical"] = "; ".join(f"typical({text}) is {x:.6g}" for text, x in written.typical.items())
    if named := [f"{ours} is {yours}" for ours, yours in written.aliases.items() if yours != "task"]:
        said["columns"] = ", ".join(named)
    for one in written.parameters:
        value = written.fixed(one.name)
        if one.name == "eta" and value == 1 and "epsilon" in written.of_agent:
            continue
        if one.role != "reward" and not (
            value is not None and (one.name == "gamma" or value == NEUTRAL.get(one.name))
        ):
            said[f"`{one.name}`" if one.name in TAKEN else one.name] = _described(
                written, one, study, sampled
            )
    return said
