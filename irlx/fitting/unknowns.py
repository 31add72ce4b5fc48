"""What a fit estimates, in the user's names and units, and what it assumes by default."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.envs.scenario import TabularFamily
from irlx.files.features import Features
from irlx.files.mdp import MDP
from irlx.mdp.dynamics import EXIT
from irlx.model.priors import Fixed, Gamma, Normal
from irlx.model.problem import Model
from irlx.model.rewards import RewardBasis, pair_features, state_features, tabular

TABULAR_MODEL = Model(Normal(loc=0, scale=1), Gamma())
FEATURE_MODEL = Model(Normal(loc=0, scale=10), Fixed())  # for features of standard deviation 1


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Methods see `basis`, whose weights are the user's times `scale`."""

    basis: RewardBasis
    rows: pd.DataFrame  # the state and action of each reward shown; the action is empty for a state's
    names: list[str] | None = None  # of the features
    features: Floats | None = None  # (rows, k) divided by `scale`; None if each row has its own weight
    scale: Floats | None = None  # (k,) None if nothing was scaled

    @classmethod
    def tabular(cls, mdp: MDP, gamma: float, family: TabularFamily) -> "Unknowns":
        return cls(tabular(mdp.dynamics, gamma, family), _rows(mdp, family == "state_action"))

    @classmethod
    def linear(cls, mdp: MDP, gamma: float, features: Features, standardise: bool) -> "Unknowns":
        """Every weight has the same prior, so to suit each feature's units we scale the features."""
        dynamics = mdp.dynamics
        shown = dynamics.action != EXIT if features.by_pair else slice(None)
        scale = _spread(features.values[shown]) if standardise else None
        values = features.values if scale is None else features.values / scale
        basis = (
            pair_features(dynamics, values) if features.by_pair else state_features(dynamics, gamma, values)
        )
        return cls(basis, _rows(mdp, features.by_pair), features.names, values[shown], scale)


def _rows(mdp: MDP, by_pair: bool) -> pd.DataFrame:
    if by_pair:
        return mdp.pair_table(np.flatnonzero(mdp.dynamics.action != EXIT))
    return pd.DataFrame({"state": mdp.states.names.to_numpy(), "action": ""})


def _spread(values: Floats) -> Floats:
    """Each column's standard deviation. A constant column has its size in place of that, and zeros have 1."""
    size = np.abs(values).max(axis=0)
    size[size == 0] = 1.0
    relative = (values / size).std(axis=0)
    return size * np.where(relative > 1e-12, relative, 1.0)
