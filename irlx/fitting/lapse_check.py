"""Whether some choices are made at random, which a softmax can only mimic by flattening all of them.

At a draw from the posterior, the statistic is what a lapse gains when the log-odds may be stretched as well.
"""

from typing import Any

import numpy as np

from irlx.analysis.checks import ratio_check
from irlx.analysis.draws import spread_out
from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import one_draw
from irlx.methods import Estimate
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.generative import GenerativeModel

DRAWS, MOST_STATES = 3, 20_000
STRETCHES, LAPSES = 1.15 ** np.arange(-3, 22), np.r_[0, np.geomspace(0.002, 0.6, 14)]
SENTENCE = (
    "About {:.2g}% of the choices seem to be made at random, however clear they are, and that flattens the weights. "
    "Fit again with lapse=infer{}."
)
OR_GREEDY = " or, if the others are always the best, with agent=epsilon_greedy"


def lapse_check(model: GenerativeModel, estimate: Estimate, rng: np.random.Generator) -> list[dict[str, Any]]:
    """The check if it fails, as then it names the remedy of any other that does."""
    assumed, agent = estimate.model, model.agent
    if not (assumed and estimate.values) or type(assumed.agent) not in LOGIT_AGENTS or assumed.responses:
        return []
    if (assumed.written and assumed.written.fixed("lapse") != 0) or not agent.counts.any():
        return []
    draws = spread_out(estimate.posterior.pooled, DRAWS) if estimate.posterior else one_draw(estimate.values)
    dynamics, gains = agent.dynamics, []
    visited = np.flatnonzero(dynamics.sum_by_state(agent.counts))
    pairs = np.flatnonzero(np.isin(dynamics.state, rng.permutation(visited)[:MOST_STATES]))
    for values, log_chances in model.each_draw(draws):
        counts = model.attribute(values, log_chances, rng).counts[:, pairs]
        state = dynamics.state[pairs] + dynamics.n_states * np.arange(len(counts))[:, None]
        gains.append(_gains(np.maximum(log_chances[:, pairs], -1e4).ravel(), counts.ravel(), state.ravel()))
    gain = np.mean(gains, axis=0)
    found = ratio_check(
        "lapse",
        "nats that a lapse gains",
        gain.max(),
        SENTENCE.format(100 * LAPSES[gain.argmax()], OR_GREEDY * (not assumed.learns)),
    )
    return [] if found["passed"] else [found]


def _gains(log_p: Floats, counts: Floats, state: Ints) -> Floats:
    """Of each of LAPSES over none, each at its best stretch."""
    first, chosen = np.flatnonzero(np.diff(state, prepend=-1)), np.flatnonzero(counts)
    menu = np.searchsorted(first, chosen, "right") - 1
    sizes = np.diff(first, append=len(state))
    odds = np.exp(STRETCHES[:, None] * (log_p - np.maximum.reduceat(log_p, first).repeat(sizes)))
    meant = odds[:, chosen] / np.add.reduceat(odds, first, axis=1)[:, menu]
    fits = np.array([np.log((1 - x) * meant + x / sizes[menu] + 1e-300) @ counts[chosen] for x in LAPSES])
    # A parabola through the best stretches, as ample data peak between them.
    at, rows = fits.argmax(axis=1).clip(1, len(STRETCHES) - 2), np.arange(len(fits))
    low, middle, high = (fits[rows, at + step] for step in (-1, 0, 1))
    peak = middle + (high - low) ** 2 / 8 / np.maximum(2 * middle - low - high, np.abs(high - low) + 1e-300)
    best = np.maximum(peak, fits.max(axis=1))
    return best - best[0]
