"""The unknowns of a model: named blocks, each with a shape and a prior, which brings its transform."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irlx.arrays import Floats
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Layout, Values
from irlx.model.priors import Distribution, Fixed

TRANSITIONS = "transitions"  # beside a draw's parameters: which draw of estimated transitions it goes with
ETA_RATIO = "eta_ratio"  # of comparisons. It comes with a fit's draws, and no choice depends on it
NU = "nu"  # likewise, of ties


class Block(NamedTuple):
    name: str
    prior: Distribution  # of each element, independently
    shape: tuple[int, ...] = ()
    neutral: float | None = None  # fixed at this value, the model is as if it lacked the block
    by: tuple[str, ...] = ()  # what it varies by: "type", "covariates" or "subject"

    @property
    def free(self) -> bool:
        return not isinstance(self.prior, Fixed)

    @property
    def absent(self) -> bool:
        return not self.free and self.prior.moments()[0] == self.neutral


class Parameters(Layout):
    def __init__(self, blocks: Sequence[Block]) -> None:
        super().__init__({b.name: b.shape for b in blocks}, {b.name for b in blocks if not b.free})
        self.blocks = blocks

    def place(self, name: str) -> int:
        """Of its first element in the flat parameters, or -1 if there is none of that name."""
        return self.columns[name].start if name in self.columns else -1

    def values(self, *ordered: ArrayLike, **named: ArrayLike) -> Values:
        """Values given in the blocks' order or by name. The other blocks take their priors' means."""
        if unknown := named.keys() - {*self.shapes, LOG_LIKELIHOOD, TRANSITIONS, ETA_RATIO, NU}:
            raise TypeError(f"There is no parameter {min(unknown)!r}. They are: {', '.join(self.shapes)}.")
        given = dict(zip(self.shapes, ordered, strict=False)) | named
        values = {
            name: np.asarray(given[name], float) if name in given else np.full(shape, prior.moments()[0])
            for name, prior, shape, *_ in self.blocks
        }
        return values | ({TRANSITIONS: np.asarray(given[TRANSITIONS])} if TRANSITIONS in given else {})

    def flat(self, values: Values, lead: tuple[int, ...] = ()) -> Floats:
        """(*lead, size). Names that are not ours are passed over."""
        known = self.values(**{name: x for name, x in values.items() if name in self.shapes})
        parts = (np.broadcast_to(known[name], lead + shape) for name, shape in self.shapes.items())
        return np.concatenate([x.reshape(*lead, -1) for x in parts], axis=-1)

    def records(self, log_likelihood: Floats, **named: ArrayLike) -> Floats:
        """(draw, size + 1). The blocks that are not named take their priors' means."""
        return np.c_[self.flat(self.values(**named), log_likelihood.shape), log_likelihood]
