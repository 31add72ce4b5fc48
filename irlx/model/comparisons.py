"""The evidence that one path was called better than another (Bradley-Terry):

    P(that answer) = logistic(eta_ratio * eta * (return of the better - return of the worse)).

Beside choices, comparisons have a noise of their own, and `eta_ratio` is their eta over the choices'. Alone, they have
eta. Either way the likelihood depends on eta and the weights only through their product.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, opened
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, add_row, as_rows, exp, fill, row_dot
from irlx.data.paths import through
from irlx.mcmc.posterior import Values
from irlx.mdp.routes.layout import ranges
from irlx.model.behaviour import LEAST_GAMMA, Behaviour
from irlx.model.evidence import Picks
from irlx.model.parameters import ETA_RATIO, Block
from irlx.model.priors.half_t import HalfT
from irlx.model.terms import Terms

OWN_NOISE = Block(ETA_RATIO, HalfT())


def sharpness(values: Values) -> Floats:
    """(...) the comparisons' own eta."""
    return np.asarray(values.get("eta", 1.0) * values.get(ETA_RATIO, 1.0))


class Verdicts(NamedTuple):
    gaps: Rows
    depth: int
    terms: Terms
    size: int  # of the flat parameters
    eta: int  # its place among them, or -1
    ratio: int  # likewise
    gamma: int  # likewise


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    gaps, depth, (counts, chances), size, eta, ratio, gamma = opened(pointer)
    sharpness, own = values[eta] if eta >= 0 else 1.0, values[ratio] if ratio >= 0 else 1.0
    discount = max(values[gamma], LEAST_GAMMA) if gamma >= 0 else 1.0
    scale, total, by_scale, by_log_discount = sharpness * own, 0.0, 0.0, 0.0
    fill(out[:size], 0.0)
    for row in range(counts.size):
        lead, delayed, power = 0.0, 0.0, 1.0
        for t in range(depth):
            term = power * row_dot(gaps, row * depth + t, values)
            lead, delayed, power = lead + term, delayed + t * term, power * discount
        small = exp(-abs(scale * lead))
        chances[row] = (1.0 if lead > 0.0 else small) / (1.0 + small)
        if wanted & VALUE:
            total += counts[row] * (min(scale * lead, 0.0) - math.log1p(small))
        if wanted & GRADIENT:
            surprise, power = counts[row] * (small if lead > 0.0 else 1.0) / (1.0 + small), scale
            for t in range(depth):
                add_row(out, surprise * power, gaps, row * depth + t)
                power *= discount
            by_scale, by_log_discount = by_scale + surprise * lead, by_log_discount + surprise * delayed
    if eta >= 0:
        out[eta] = by_scale * own
    if ratio >= 0:
        out[ratio] = by_scale * sharpness
    if gamma >= 0:
        out[gamma] = by_log_discount * scale / discount
    return total


@dataclass(frozen=True, eq=False)
class Comparisons(Picks):
    """The better path's return less the worse one's is `gaps` times the weights.

    If gamma is unknown, each comparison has `depth` rows of them, and its row t is to be multiplied by gamma^t.
    """

    name = "comparisons"
    scale_free = True
    gaps: sparse.csr_array  # (m * depth, k)
    counts: Floats  # (m,)
    subject: Ints  # (m,) ascending
    blocks: tuple[Block, ...] = ()  # OWN_NOISE, or none
    depth: int = 1

    @property
    def size(self) -> int:
        """m. The counts may have a row for each type."""
        return self.counts.shape[-1]

    def leads(self, problem: Behaviour, values: Values) -> Floats:
        """(..., m) of the better path's return."""
        terms = through(self.gaps, values["weights"] * problem.units(values))
        powers = np.asarray(values.get("gamma", 1.0))[..., None, None] ** np.arange(self.depth)
        return np.sum(terms.reshape(*terms.shape[:-1], self.size, self.depth) * powers, axis=-1)

    def pointwise(self, problem: Behaviour, values: Values) -> Floats:
        meant = log_expit(sharpness(values)[..., None] * self.leads(problem, values))
        return problem.respond(meant, self.uniform(problem), values)

    def uniform(self, problem: Behaviour) -> Floats:
        return np.full(self.size, 0.5)

    def times(self, factors: Floats) -> Self:
        return replace(self, gaps=sparse.csr_array(self.gaps @ sparse.diags_array(factors)))

    def at(self, gamma: float, by_log_gamma: bool = False) -> Self:
        """Or the derivative of that."""
        t = np.arange(self.depth)
        powers = sparse.kron(sparse.eye_array(self.size), [gamma**t * t**by_log_gamma])
        return replace(self, gaps=sparse.csr_array(powers @ self.gaps), depth=1)

    def take(self, rows: Ints) -> Self:
        gaps = self.gaps[ranges(rows * self.depth, (rows + 1) * self.depth)[0]]
        return replace(self, gaps=gaps, counts=self.counts[rows], subject=self.subject[rows])

    def of_subjects(self, subjects: Ints) -> Self:
        """Theirs alone, numbered in that order."""
        rows, number = ranges(*np.searchsorted(self.subject, [subjects, subjects + 1]))
        return replace(self.take(rows), subject=number)

    def by_subject(self, count: int) -> Self:
        """Over the weights of so many subjects, one after another."""
        gaps, k = self.gaps.tocoo(), self.gaps.shape[1]
        places = gaps.row, self.subject[gaps.row // self.depth] * k + gaps.col
        return replace(self, gaps=sparse.csr_array((gaps.data, places), (gaps.shape[0], count * k)))

    def meant(self, problem: Behaviour, terms: Terms) -> Closure:
        places = map(problem.parameters.place, ("eta", ETA_RATIO, "gamma"))
        verdicts = Verdicts(as_rows(self.gaps), self.depth, terms, problem.parameters.size, *places)
        return Closure(_evaluate, verdicts)
