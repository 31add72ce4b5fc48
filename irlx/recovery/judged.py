"""What recovery judges: each parameter of a model, for any values, under the name of its row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irlx.analysis.belief import Belief
from irlx.arrays import Floats
from irlx.fitting.written.tables import coefficients
from irlx.mcmc.posterior import Values
from irlx.model.parameters import ETA_RATIO, NU
from irlx.model.population import SUBJECT_WEIGHTS
from irlx.model.types import SHARES


class Judged(NamedTuple):
    parameter: str
    level: str  # "subject" for each one's own, and else "shared"
    scale: str  # of its link
    draws: Floats  # (draw, m). Its m elements are judged together


def judged(belief: Belief, draws: Values) -> Iterator[Judged]:
    yield from (_of_written if belief.written else _of_linear)(belief, draws)
    for j in range(belief.variation.classes.count if SHARES in draws else 0):
        yield Judged(f"share of type {j + 1}", "shared", "identity", draws[SHARES][:, [j]])


def _of_written(belief: Belief, draws: Values) -> Iterator[Judged]:
    written = belief.written
    assert written
    for j, term in sorted(enumerate(written.terms), key=lambda both: both[1].parameter):
        if term.by_subject and (one := written.parameters[term.parameter]).role != "reward":
            own = draws[SUBJECT_WEIGHTS]
            own = (0 if term.columns else one.loc) + written.units[j] * written.link_units(own)[..., j] * own[
                ..., j
            ]
            yield Judged(": ".join([one.name, *term.columns]), "subject", one.link, own)
    for row in coefficients(written, belief.variation, belief.study, draws):
        one, term = written.parameters[written.terms[row.weight].parameter], written.terms[row.weight]
        is_mean = row.covariate == -1 and term.by_subject  # which the subjects' own row would hide
        name = f"{one.name}: {'mean of ' * bool(term.columns)}{row.term}" if is_mean else row.name
        if one.role != "reward":
            yield Judged(name, "shared", one.link, row.draws[:, None])
    if rewards := [
        j for j, term in enumerate(written.terms) if written.parameters[term.parameter].role == "reward"
    ]:
        yield Judged(
            "rewards",
            "shared",
            "identity",
            (draws["weights"] * written.units)[..., rewards].reshape(len(draws["weights"]), -1),
        )


def _of_linear(belief: Belief, draws: Values) -> Iterator[Judged]:
    """Tabular rewards are judged together."""
    features, covariates, variation = belief.study.features, belief.study.covariates, belief.variation
    columns = {name: [j] for j, name in enumerate(features.names)} if features else {"rewards": slice(None)}
    for name, at in columns.items():
        parts = {}
        if variation.population:
            yield Judged(
                name,
                "subject",
                "identity",
                draws[SUBJECT_WEIGHTS][..., at].reshape(len(draws["weights"]), -1),
            )
            parts = {
                f"{name}: {term}": draws["effects"][:, c, at]
                for c, term in enumerate(covariates.terms if covariates else ())
            }
            parts[f"{name}: spread"] = draws["spread"][:, at]
        for label, own in zip(variation.labels, variation.each(draws), strict=True):
            whose = f": mean of type {label['type']}" if label else ": mean" * bool(variation.population)
            yield Judged(name + whose, "shared", "identity", own["weights"][:, at])
        yield from (Judged(label, "shared", "identity", x) for label, x in parts.items())
    for name in [
        *(block.name for block in (belief.model.behaviour if belief.model else ()) if block.free),
        ETA_RATIO,
        NU,
    ]:
        for j, x in enumerate(np.atleast_2d(draws[name].T) if name in draws else ()):
            yield Judged(
                name + f" of type {j + 1}" * (draws[name].ndim > 1), "shared", "identity", x[:, None]
            )
