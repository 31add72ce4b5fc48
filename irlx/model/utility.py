"""A study's rewards as a linear function of the weights: of its pairs, and of the paths that were compared."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats
from irlx.data.features import Features, by_pair, labelled_rows, needed_rows, rows_for
from irlx.data.mdp import MDP, PREVIOUS
from irlx.data.memory import recalled_paths
from irlx.data.paths import Paths, Returns, gaps_between, pair_visits, state_visits
from irlx.data.study import Study
from irlx.data.totals import step_visits
from irlx.errors import InputError
from irlx.model.comparisons import OWN_NOISE, TIES, Comparisons
from irlx.model.rewards import Family, RewardBasis, pair_features, state_features, tabular

MOST_VALUES = 20_000_000  # comparisons times features


def tabular_keys(mdp: MDP, family: Family) -> tuple[str, ...]:
    """Tasks share their rewards, and memories do not."""
    return *(name for name in PREVIOUS if name in mdp.context), *family.split("_")


def basis_of(mdp: MDP, gamma: float, family: Family, features: Features | None) -> RewardBasis:
    if features:
        return basis_from(mdp, gamma, family, features.by_pair, features.values)
    if not (mdp.tasks or mdp.unrolled):
        return tabular(mdp.dynamics, gamma, family)
    rewards = needed_rows(mdp.root, tabular_keys(mdp, family))[1]
    return basis_from(mdp, gamma, family, family == "state_action", rewards)


def basis_from(mdp: MDP, gamma: float, family: Family, by_pair: bool, values: Any) -> RewardBasis:
    """`values` (n or S, k) are for `mdp.root`."""
    copy = mdp.routes.copy if mdp.routes else mdp.copy
    values = values[copy.pair if by_pair else copy.state] if mdp.unrolled else values
    basis = pair_features(copy.dynamics, values) if by_pair else state_features(copy.dynamics, gamma, values)
    return basis if family == "features" else replace(basis, family=family, table=basis.matrix)


def weight_rows(study: Study, family: Family) -> pd.DataFrame:
    """The labels of each weight."""
    if study.features:
        return pd.DataFrame({"feature": study.features.names})
    return reward_rows(study, family)[0]


def reward_rows(study: Study, family: Family) -> tuple[pd.DataFrame, Floats | None]:
    """The labels of each reward that is shown, and any features (rows, k). The action is empty for a state's."""
    root, features = study.mdp.root, study.features
    if features and "next_state" in features.keys:
        real = np.flatnonzero(root.dynamics.real)
        return root.pair_table(real), features.values[real]
    rows = labelled_rows(root, features.keys if features else tabular_keys(root, family))
    return rows if "action" in rows else rows.assign(action=""), features and features.given


def returns_in(study: Study, gamma: float | None, family: Family) -> Returns:
    """Of paths in the MDP as it was given, in the user's units. With a total, its steps are the weights."""
    root, features = study.mdp.root, study.features
    keys, dynamics = features.keys if features else tabular_keys(root, family), root.dynamics
    needed, mixture = needed_rows(root, keys)

    def returns(paths: Paths) -> sparse.csr_array:
        paths = recalled_paths(root, paths)
        if study.mdp.totals:
            return step_visits(study.mdp, paths, gamma)
        if "next_state" in keys:  # a step whose arrival is shown pays for that one
            shown = ~paths.last
            steps = rows_for(root, keys, paths.state[shown], paths.pair[shown], paths.state[1:][shown[:-1]])
            visits = paths.tally(shown, needed.get_indexer(steps), len(needed), gamma)
            visits = visits + pair_visits(paths, dynamics, gamma, paths.last) @ mixture
        else:
            visits = (pair_visits if by_pair(keys) else state_visits)(paths, dynamics, gamma) @ mixture
        return sparse.csr_array(visits @ features.given if features else visits)

    return returns


def evidence_of(study: Study, gamma: float | None, family: Family) -> tuple[Comparisons, ...]:
    """Its comparisons, if it has any. A gamma of None is unknown."""
    if (compared := study.comparisons) is None:
        return ()
    depth = 1 if gamma is not None else compared.paths.depth
    width = len(study.features.names) if study.features else 1
    if max(len(compared.count), compared.paths.size) * depth * width > MOST_VALUES:
        steps = ", and with gamma=infer the longest path's steps," * (depth > 1)
        raise InputError(
            f"The comparisons, or the paths, times the features{steps} may be at most {MOST_VALUES:,}."
        )
    sides = ((side[:, None] * depth + np.arange(depth)).ravel() for side in (compared.better, compared.worse))
    gaps = gaps_between(returns_in(study, gamma, family)(compared.paths), *sides)
    blocks = (OWN_NOISE,) * bool(len(study.decisions.pair)) + (TIES,) * (compared.tie is not None)
    return (
        Comparisons(gaps, compared.count, compared.subject, blocks, depth, compared.tie, compared.weight),
    )
