"""What a fit estimates, in the user's names and units, and what it assumes by default."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.model.rewards import Family, RewardBasis
from irlx.model.utility import basis_of, reward_rows, tabular_keys


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Methods see `basis`, whose weights are the user's times `scale`. It may lack the features' offsets."""

    basis: RewardBasis
    rows: pd.DataFrame  # the state and action of each reward shown; the action is empty for a state's
    names: list[str] | None = None  # of the features
    features: Floats | None = None  # (rows, k) divided by `scale`; None if each row has its own weight
    scale: Floats | None = None  # (k,) None if nothing was scaled

    @classmethod
    def of(cls, study: Study, gamma: float, family: Family) -> "Unknowns":
        root, features = study.mdp.root, study.features
        basis = basis_of(study.mdp, gamma, family, features)
        if features is None:
            return cls(basis, reward_rows(root, tabular_keys(root, family)))
        if "next_state" not in features.keys:
            return cls(basis, reward_rows(root, features.keys), features.names, features.given)
        real = np.flatnonzero(root.dynamics.real)
        return cls(basis, root.pair_table(real), features.names, features.values[real])

    def in_units(self, units: Floats) -> "Unknowns":
        """Every weight has the same prior or bounds, so to suit each we measure it in one of `units` (k,)."""
        assert self.features is not None and self.scale is None
        return replace(self, basis=self.basis.times(units), features=self.features * units, scale=1 / units)
