"""Hidden types: K agents, each with weights and an eta of its own, of whom one makes each decision.

A subject or an episode has one type, drawn by `shares`. For steps, `shares` draws an episode's first, and then the
type follows the Markov chain `switching`, which the agent does not foresee. Both have Dirichlet priors.
"""

from typing import Literal, NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.posterior import Layout, Values
from irlx.model.parameters import Parameters

Per = Literal["subject", "episode", "step"]
SHARES, SWITCHING = "shares", "switching"  # (..., K) and (..., K, K)
OWN = {"weights": -2, "eta": -1}  # the axis of the types, in what each has its own of
STAYS, LEAVES = 4.0, 2.0  # the prior's counts in a row of `switching`


class Types(NamedTuple):
    count: int  # type: ignore[assignment]
    per: Per

    @property
    def switching_prior(self) -> Floats:
        return np.where(np.eye(self.count), STAYS, LEAVES / (self.count - 1))

    @property
    def chances_prior(self) -> Floats:
        """(rows, K) the Dirichlet counts of the shares and, for steps, of each row of the switching matrix."""
        return np.vstack([np.ones(self.count), *(self.switching_prior if self.per == "step" else ())])

    def layout(self, one: Parameters) -> Layout:
        """From that of one agent."""
        k = self.count
        shapes = {name: (k, *shape) if name in OWN else shape for name, shape in one.shapes.items()}
        return Layout(
            shapes | {SHARES: (k,)} | ({SWITCHING: (k, k)} if self.per == "step" else {}), one.fixed
        )


def of_type(values: Values, which: int) -> Values:
    """The parameters of one type, as one agent's."""
    own = {name: x for name, x in values.items() if name not in (SHARES, SWITCHING)}
    return own | {name: np.asarray(own[name].take(which, axis)) for name, axis in OWN.items() if name in own}
