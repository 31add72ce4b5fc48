"""The tables of the hidden types themselves, and doubts about them."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import spread_out
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.study import Covariates, Study
from irlx.fitting.attribution import Attribution
from irlx.fitting.describe import Description
from irlx.fitting.groups import Groups
from irlx.fitting.uncertainty import DRAWS_FOR_QUANTILES, from_draws
from irlx.mcmc.posterior import Values
from irlx.model.types import SHARE_EFFECTS, Types

EMPTY = 0.01  # of the decisions
CONFUSED = 0.6  # the cosine between two types' chances


MOST_VALUES = 5_000_000  # chances, over all the draws


def add_types(
    found: Description, study: Study, types: Types, seen: Decisions, sizes: Floats, attribution: Attribution
) -> None:
    """`seen` are the observations, and `sizes` how many stand behind each row of the attribution's chances."""
    assert found.estimate.posterior
    found.tables["types"] = _unit_table(study, types, seen, attribution.chances)
    found.tables["shares"] = _shares(
        found.estimate.posterior.pooled, attribution.shares, types, study.covariates
    )
    found.said["warnings"] += _doubts(attribution.chances, sizes)


def _doubts(chances: Floats, sizes: Floats) -> list[str]:
    share, overlap = sizes @ chances / sizes.sum(), chances.T * sizes @ chances
    used, length = np.flatnonzero(share >= EMPTY), np.sqrt(overlap.diagonal())
    said = [
        f"Type {j + 1} is all but empty: it makes {share[j]:.1%} of the decisions, so its reward is mostly the "
        "prior's. Try fewer types."
        for j in np.flatnonzero(share < EMPTY)
    ]
    return said + [
        f"Types {a + 1} and {b + 1} cannot be told apart: what may be one may as well be the other. Any difference "
        "between them may come only from how the draws were sorted. Try fewer types."
        for a, b in combinations(used, 2)
        if overlap[a, b] > CONFUSED * length[a] * length[b]
    ]


def _shares(draws: Values, sizes: Floats, types: Types, covariates: Covariates | None) -> pd.DataFrame:
    """type, term and COLUMNS. `sizes` (draw, K) are the shares of the decisions."""
    few = spread_out(
        draws, max(DRAWS_FOR_QUANTILES, MOST_VALUES // (len(types.design) * types.chances_prior.size))
    )
    k, chances = types.count, types.chances(few).mean(axis=1)
    terms = {"share": chances[:, 0]}
    if types.per == "step":
        terms = {
            "share": sizes,
            "duration": 1 / (1 - chances[:, 1:].diagonal(axis1=1, axis2=2)),
            "first": chances[:, 0],
        }
        terms |= {f"to {j + 1}": chances[:, 1:, j] for j in range(k)}
    if covariates:
        groups, word = Groups.of(covariates), "first" if types.per == "step" else "share"
        each = types._replace(design=groups.rows).chances(draws)[:, :, 0]
        terms |= {f"{word} in {name}": each[:, i] for i, name in enumerate(groups.names)}
    parts = {term: from_draws(x.mean(axis=0), x.std(axis=0), x).clip(0) for term, x in terms.items()}
    for i, term in enumerate(covariates.terms if covariates else ()):
        x = draws[SHARE_EFFECTS][:, i] - draws[SHARE_EFFECTS][:, i, :1]
        parts[f"log-odds of {term}"] = from_draws(x.mean(axis=0), x.std(axis=0), x)[1:]
    parts = {term: part.assign(type=part.index + 1) for term, part in parts.items()}
    table = (
        pd.concat(parts, names=["term"])
        .reset_index("term")
        .sort_values("type", kind="stable", ignore_index=True)
    )
    return table[["type", *table.columns.drop("type")]]


def _unit_table(study: Study, types: Types, seen: Decisions, chances: Floats) -> pd.DataFrame:
    """A comparison that has a type of its own is an episode, named after its paths."""
    (m, k), answers = chances.shape, seen.pair[len(study.decisions.pair) :] - study.decisions.n_pairs
    rows: Any = slice(None) if types.per == "step" else seen.firsts
    columns: dict[str, Any] = {"subject": np.array(seen.subjects, object)}
    if types.per != "subject":
        columns = {"subject": columns["subject"][seen.subject[rows]]} if seen.subjects else {}
        names = np.array(seen.episodes or range(len(seen.firsts) - len(answers)), str).astype(object)
        if compared := study.comparisons:
            names = np.r_[
                names,
                compared.labels.take(compared.better[answers])
                + " over "
                + compared.labels.take(compared.worse[answers]),
            ]
        columns["episode"] = names[seen.episode[rows]]
    if types.per != "subject" and len(seen.pair) == m:  # each is one decision
        labels = (
            study.mdp.pair_table(study.decisions.pair).reset_index(drop=True).reindex(range(m), fill_value="")
        )
        columns |= (
            {"step": seen.step.astype(np.int64), **labels[["state", "action"]]}
            if types.per == "step"
            else {"state": labels["state"].to_numpy()[rows]}
        )
    table = pd.DataFrame(columns).iloc[np.repeat(np.arange(m), k)].reset_index(drop=True)
    return table.assign(type=np.tile(np.arange(k) + 1, m), probability=chances.ravel())
