"""Draws by name, and the posterior that a sampler returns."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.diagnostics import Diagnostics

Values = dict[str, Floats]  # each parameter's, with common leading axes such as (chain, draw)
LOG_LIKELIHOOD = "log_likelihood"


def one_draw(values: Values) -> Values:
    """As (1, ...)."""
    return {name: x[None] for name, x in values.items()}


class Layout:
    """The columns of a chain's records: each parameter in turn, flattened, and last the log-likelihood."""

    def __init__(
        self, shapes: Mapping[str, tuple[int, ...]], fixed: Collection[str] = (), many: Collection[str] = ()
    ) -> None:
        self.many = many  # parameters with so many elements that only the slowest are diagnosed
        self.shapes, self.fixed, self.columns, self.size = dict(shapes), fixed, {}, 0
        for name, shape in shapes.items():
            self.columns[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def places(self, names: Iterable[str]) -> Ints:
        return np.r_[:0, *(self.columns[name] for name in names)]

    def named(self, records: Floats) -> Values:
        """Views of `records` (..., size + 1), or of the parameters alone (..., size)."""
        lead, shapes = records.shape[:-1], self.shapes
        values = {name: records[..., at].reshape(lead + shapes[name]) for name, at in self.columns.items()}
        return values | ({LOG_LIKELIHOOD: records[..., -1]} if records.shape[-1] > self.size else {})


class Held(NamedTuple):
    """A chain that seldom moves, written as its distinct records."""

    records: Floats
    holds: Ints  # the consecutive steps that each stands for


@dataclass(frozen=True, eq=False)
class Posterior:
    draws: Values  # (chain, draw, ...) after burn-in, thinned evenly to bound memory
    mean: Values  # over every step after burn-in, kept or not
    sd: Values  # likewise
    accept_rate: float
    diagnostics: Diagnostics
    steps: int  # a chain, burn-in included
    diagnostic_seconds: float  # CPU time
    p_optimal: Floats | None = None  # (n,) the chance that each pair is best, if the sampler counted it

    @cached_property
    def pooled(self) -> Values:
        """The draws as (chain * draw, ...)."""
        return {name: x.reshape(-1, *x.shape[2:]) for name, x in self.draws.items()}

    def objecting(self, *reasons: str) -> "Posterior":
        """With these further reasons not to trust it."""
        objections = tuple(dict.fromkeys([*self.diagnostics.objections, *reasons]))
        return replace(self, diagnostics=self.diagnostics._replace(objections=objections))
