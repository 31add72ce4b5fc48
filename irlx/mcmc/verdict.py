"""Reasons to distrust draws whose R-hat and ESS look well. Draws are records (draw, column)."""

import numpy as np

from irlx.arrays import Floats

STRAYS = 0.03  # the share of earlier draws that may lie beyond the reach of the final ones
WORSE_BY = 10  # nats of likelihood: draws so far below the final ones were still on their way
GAP = 0.3  # between the means of chains and of particles, in sd, beyond the particles' own noise
DIVERGENT = 0.005  # the share of trajectories
LANDS = 0.15  # the share of jumps


def lost_mode(final: Floats, earlier: Floats) -> list[str]:
    """Whether `earlier` draws explain the data about as well, in a place where the `final` ones never go."""
    ours, theirs = final[:, :-1], earlier[:, :-1]
    margin = ours.std(axis=0) * (0.5 + 50 / len(ours))
    beyond = (theirs < ours.min(axis=0) - margin) | (theirs > ours.max(axis=0) + margin)
    rival = earlier[:, -1] > np.quantile(final[:, -1], 0.05) - WORSE_BY
    if beyond[rival].sum(axis=0).max() <= max(STRAYS * len(theirs), 1):
        return []
    return ["Earlier draws found another mode, which the final chains never visit."]


def disagreement(final: Floats, particles: Floats) -> list[str]:
    """Whether the chains' means differ from those of a tempered search, whose ESS we take as a tenth."""
    ours, theirs = final[:, :-1], particles[:, :-1]
    sd = np.maximum(ours.std(axis=0), theirs.std(axis=0))
    allowed = sd * (GAP + 3 * (10 / len(theirs)) ** 0.5) + 1e-12 * np.abs(ours[0])
    if np.all(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= allowed):
        return []
    return ["The chains disagree with a separate search for modes on where the posterior lies."]


def divergence(share: float) -> list[str]:
    """`share` of the trajectories diverged in regions too narrow for the steps, and not merely at a cliff."""
    if share <= DIVERGENT:
        return []
    where = "in a region too narrow for them, which may hold more mass"
    return [f"{share:.1%} of the trajectories diverged {where}."]
