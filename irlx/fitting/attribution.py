"""Who made the decisions, and by what policy: averages over a posterior in which agents vary."""

from typing import NamedTuple

import numpy as np

from irlx.analysis.draws import spread_out
from irlx.arrays import Floats
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.model.generative import GenerativeModel

WORK, FEWEST_DRAWS, MOST_DRAWS = 2e8, 40, 1000  # decisions, and 20 for each transition, over all the draws


def affordable(model: GenerativeModel, draws: Values) -> Values:
    rows = len(model.observations.pair) * (model.types.count > 1)
    return spread_out(draws, int(np.clip(WORK // (rows + 20 * model.cost), FEWEST_DRAWS, MOST_DRAWS)))


class Attribution(NamedTuple):
    counts: Floats  # (K, outcomes) that each type is expected to have made, in the model's own outcomes
    predicted: Floats  # (K, pairs) likewise, those that its agents' policies predict in the same states
    shares: Floats  # (draw, K) of the observations
    chances: Floats  # of the types, as a `Tally` has them

    @classmethod
    def of(cls, model: GenerativeModel, draws: Values, progress: Progress) -> "Attribution":
        counts = policies = chances = np.zeros(1)
        shares, dynamics, draws = list[Floats](), model.agent.dynamics, affordable(model, draws)
        for values, log_chances in model.each_draw(draws):
            progress(len(shares), len(draws["weights"]), "labelling")
            tally = model.attribute(values, log_chances)
            counts, policies = counts + tally.counts, policies + np.exp(log_chances[:, : model.n_pairs])
            chances = chances + (0 if tally.chances is None else tally.chances)
            shares.append(tally.counts.sum(axis=1) / tally.counts.sum())
        counts, policies, chances = (x / len(shares) for x in (counts, policies, chances))
        visits = dynamics.sum_by_state(counts[:, : model.n_pairs])[:, dynamics.state]
        return cls(counts, visits * policies, np.array(shares), chances)
