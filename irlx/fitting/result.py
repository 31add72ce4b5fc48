"""What a fit returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from irlx.arrays import Floats
from irlx.files.mdp import MDP
from irlx.fitting.answer import answer

FORMAT_VERSION = 1  # of the files that a fit is saved as


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The tables of a fit, in the user's labels and units. Printing it gives the answer in words."""

    rewards: pd.DataFrame  # state, action, mean, sd, q05, q95
    weights: pd.DataFrame | None  # with features: feature, mean, sd, q05, q95, identified
    policy: pd.DataFrame  # state, action, probability, p_optimal, visits, predicted
    summary: dict[str, Any]  # plain values, fit for strict JSON
    draws: dict[str, Floats]  # each (chain, draw, ...); empty unless the method samples
    mdp: MDP

    @property
    def converged(self) -> bool | None:
        """None for a method with nothing to converge."""
        return self.summary["converged"]

    def __repr__(self) -> str:
        return answer(self.summary, self.rewards, self.weights, self.policy)
