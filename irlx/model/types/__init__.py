"""Hidden types (latent classes): K agents, each with weights of its own, of whom one makes each decision.

A subject or an episode has one type, drawn by `shares`. For steps, `shares` draws an episode's first, and then the
type follows the Markov chain `switching`, which the agent does not foresee. Both have Dirichlet priors. With
covariates x, each chance of type j is multiplied by exp(x . share_effects[:, j]), and they are normalised again.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.model.parameters import Block
from irlx.model.types.priors import Dirichlet, Normals

Per = Literal["subject", "episode", "step"]
SHARES, SWITCHING = "shares", "switching"  # (..., K) and (..., K, K)
SHARE_EFFECTS = "share_effects"  # (..., c, K)
STAYS, LEAVES = 4.0, 2.0  # the prior's counts in a row of `switching`
EFFECT_SD = 1.5  # log-odds, for a typical change of a covariate


class Types(NamedTuple):
    count: int  # type: ignore[assignment]
    per: Per
    design: Floats = np.empty((1, 0))  # (subjects, c) the covariates less their means; one row if c is 0
    steps: Floats = np.empty(0)  # (c,) a typical change of each

    @property
    def chances_prior(self) -> Floats:
        """(rows, K) the Dirichlet counts of the shares and, for steps, of each row of the switching matrix."""
        switching = np.where(np.eye(self.count), STAYS, LEAVES / max(self.count - 1, 1))
        return np.vstack([np.ones(self.count), *(switching if self.per == "step" else ())])

    @property
    def blocks(self) -> list[Block]:
        (shares, *rows), k, c = self.chances_prior, self.count, len(self.steps)
        by = ("covariates",) * bool(c)
        blocks = [Block(SHARES, Dirichlet(counts=[shares.tolist()]), (k,), by=by)]
        if rows:
            blocks.append(Block(SWITCHING, Dirichlet(counts=np.array(rows).tolist()), (k, k), by=by))
        if c:
            prior = Normals(sd=(EFFECT_SD / self.steps).repeat(k).tolist())
            blocks.append(Block(SHARE_EFFECTS, prior, (c, k)))
        return blocks

    def chances(self, values: Values) -> Floats:
        """(..., cells, rows, K): the shares, and then any switching matrix, for each row of `design`."""
        rows = values[SHARES][..., None, :]
        rows = np.concatenate([rows, values[SWITCHING]], axis=-2) if self.per == "step" else rows
        if not len(self.steps):
            return rows[..., None, :, :]
        tilts = self.design @ values[SHARE_EFFECTS]
        return softmax(np.log(rows + 1e-300)[..., None, :, :] + tilts[..., None, :], axis=-1)

    def sequences(self, seen: Decisions) -> Decisions:
        """A type that switches between separate occasions does so along each subject's, which become an episode."""
        if self.per != "step" or not seen.independent or seen.step.any():
            return seen
        episode = np.unique(seen.subject, return_inverse=True)[1]
        order = np.argsort(seen.subject, kind="stable")
        step = np.empty(len(order), np.int64)
        step[order] = np.arange(len(order)) - np.searchsorted(episode[order], episode[order])
        return replace(seen, episode=episode, step=step, episodes=())


ONE_TYPE = Types(1, "subject")


def pick(chances: Floats, rng: np.random.Generator) -> Ints:
    """(m,) a type for each row of `chances` (m, K)."""
    return np.sum(rng.random((len(chances), 1)) > np.cumsum(chances[:, :-1], axis=1), axis=1)
