"""Hidden types: their shares, who has which, and doubts about them."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import DRAWS_FOR_QUANTILES, from_draws, spread_out
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.study import Covariates, Study
from irlx.fitting.describe import Findings, Fitting
from irlx.fitting.groups import Groups
from irlx.mcmc.posterior import Values
from irlx.model.types import SHARE_EFFECTS, Types
from irlx.report.types import OWN_KEYS

FILES: tuple[str, ...] = ("types.csv", "shares.csv", "figures/types.png")
EMPTY = 0.01  # of the decisions
CONFUSED = 0.6  # the cosine between two types' chances
MOST_VALUES = 5_000_000  # chances, over all the draws


def add(work: Fitting, found: Findings) -> None:
    study, problem, said = work.study, work.model.problem, found.said
    types = problem.types
    attribution = found.attribution
    posterior = found.estimate.posterior
    said["types"] = None
    if not (types and attribution and posterior):
        return
    found.tables["types"] = _unit_table(study, types, problem.observations(apart=True), attribution.chances)
    found.tables["shares"] = _shares(posterior.pooled, attribution.shares, types, study.covariates)
    said["types"] = {key: [one.said[key] for one in found.each] for key in OWN_KEYS}
    said["types"] |= {"count": types.count, "per": types.per, **(work.given.optima or {})}
    said["warnings"] += _doubts(attribution.chances, work.model.hidden.sizes)
    own = "reward and eta" if "eta" in problem.variation.by_type else "mean reward"
    own = "value of what is by type" if problem.model.written else own
    lasts = f"Each {types.per} has one"
    if types.per == "step":
        lasts = "The type follows a Markov chain from step to step, which the agent does not foresee"
    tilted = ". The covariates shift the log-odds of each type" * bool(study.covariates)
    said["assumptions"]["types"] = f"{types.count}, each with its own {own}. {lasts}{tilted}"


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
    most = max(DRAWS_FOR_QUANTILES, MOST_VALUES // (len(types.design) * types.chances_prior.size))
    k, chances = types.count, types.chances(spread_out(draws, most)).mean(axis=1)
    terms = {"share": chances[:, 0]}
    if types.per == "step":
        stays = chances[:, 1:].diagonal(axis1=1, axis2=2)
        terms = {"share": sizes, "duration": 1 / (1 - stays), "first": chances[:, 0]}
        terms |= {f"to {j + 1}": chances[:, 1:, j] for j in range(k)}
    if covariates:
        groups, word = Groups.of(covariates), "first" if types.per == "step" else "share"
        each = types._replace(design=groups.rows).chances(draws)[:, :, 0]
        terms |= {f"{word} in {name}": each[:, i] for i, name in enumerate(groups.names)}
    parts = {term: from_draws(x).clip(0) for term, x in terms.items()}
    for i, term in enumerate(covariates.terms if covariates else ()):
        x = draws[SHARE_EFFECTS][:, i] - draws[SHARE_EFFECTS][:, i, :1]
        parts[f"log-odds of {term}"] = from_draws(x)[1:]
    table = pd.concat(parts, names=["term", "type"]).swaplevel().reset_index()
    return table.assign(type=table["type"] + 1).sort_values("type", kind="stable", ignore_index=True)


def _unit_table(study: Study, types: Types, seen: Decisions, chances: Floats) -> pd.DataFrame:
    """A comparison that has a type of its own is an episode, named after its paths."""
    (m, k), answers = chances.shape, seen.pair[len(study.decisions.pair) :] - study.decisions.n_pairs
    rows: Any = slice(None) if types.per == "step" else seen.firsts
    columns: dict[str, Any] = {"subject": np.array(seen.subjects, object)}
    if types.per != "subject":
        columns = {"subject": columns["subject"][seen.subject[rows]]} if seen.subjects else {}
        names = np.array(seen.episodes or range(len(seen.firsts) - len(answers)), str).astype(object)
        if compared := study.comparisons:
            better, worse = (compared.labels.take(x[answers]) for x in (compared.better, compared.worse))
            names = np.r_[names, better + " over " + worse]
        columns["episode"] = names[seen.episode[rows]]
    if types.per != "subject" and len(seen.pair) == m:  # each is one decision
        labels = study.mdp.pair_table(study.decisions.pair).reset_index(drop=True)
        labels = labels.reindex(range(m), fill_value="")
        if types.per == "step":
            columns |= {"step": seen.step.astype(np.int64), **labels[["state", "action"]]}
        else:
            columns["state"] = labels["state"].to_numpy()[rows]
    table = pd.DataFrame(columns).iloc[np.repeat(np.arange(m), k)].reset_index(drop=True)
    return table.assign(type=np.tile(np.arange(k) + 1, m), probability=chances.ravel())
