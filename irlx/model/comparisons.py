"""The evidence that one path was called better than another (Bradley-Terry):

    P(that answer) = logistic(eta_ratio * eta * (return of the better - return of the worse)).

Beside choices, comparisons have a noise of their own, and `eta_ratio` is their eta over the choices'. Alone, they have
eta. Either way the likelihood depends on eta and the weights only through their product.

Where a tie is an answer too, it has the log-odds log(nu) beside plus and minus half of those (Davidson 1970).
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, opened
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, add_row, as_rows, exp, fill, row_dot
from irlx.data.paths import through
from irlx.mcmc.posterior import Values
from irlx.mdp.routes.layout import ranges
from irlx.model.behaviour import LEAST_GAMMA, Behaviour
from irlx.model.evidence import Picks
from irlx.model.parameters import ETA_RATIO, NU, Block
from irlx.model.priors.half_t import HalfT
from irlx.model.terms import Terms

OWN_NOISE = Block(ETA_RATIO, HalfT())
TIES = Block(NU, HalfT())
NO_TIES = np.empty(0, bool)


def sharpness(values: Values) -> Floats:
    """(...) the comparisons' own eta."""
    return np.asarray(values.get("eta", 1.0) * values.get(ETA_RATIO, 1.0))


def log_chances(odds: Floats, nu: Floats, tie: Any) -> Floats:
    """(..., m) of a win at the log-odds `odds` (..., m) or, where there was one, of a tie. `nu` is (...)."""
    log_nu, half = np.log(nu + 1e-300)[..., None], np.abs(odds) / 2
    small = np.exp(-half)
    return np.where(tie, log_nu, odds / 2) - half - np.log1p(small * (small + np.asarray(nu)[..., None]))


class Verdicts(NamedTuple):
    gaps: Rows
    tie: Bools
    depth: int
    terms: Terms
    size: int  # of the flat parameters
    eta: int  # its place among them, or -1
    ratio: int  # likewise
    gamma: int  # likewise
    nu: int  # likewise


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    gaps, tie, depth, (counts, chances), size, eta, ratio, gamma, place = opened(pointer)
    nu, by_nu = values[place] if place >= 0 else 0.0, 0.0
    sharpness, own = values[eta] if eta >= 0 else 1.0, values[ratio] if ratio >= 0 else 1.0
    discount = max(values[gamma], LEAST_GAMMA) if gamma >= 0 else 1.0
    scale, total, by_scale, by_log_discount = sharpness * own, 0.0, 0.0, 0.0
    fill(out[:size], 0.0)
    for row in range(counts.size):
        lead, delayed, power = 0.0, 0.0, 1.0
        for t in range(depth):
            term = power * row_dot(gaps, row * depth + t, values)
            lead, delayed, power = lead + term, delayed + t * term, power * discount
        half, tied = 0.5 * scale * lead, place >= 0 and tie[row]
        small = exp(-abs(half))
        share = 1.0 / (1.0 + small * (small + nu))  # the favourite's
        chances[row] = share * (nu * small if tied else 1.0 if half > 0.0 else small * small)
        if wanted & VALUE:
            total += counts[row] * (
                math.log(share * (nu if tied else 1.0)) + (0.0 if tied else half) - abs(half)
            )
        if wanted & GRADIENT:
            # The sum of the other outcomes' chances keeps its precision where one is nearly sure.
            lost, level = share * (small * small if half > 0.0 else 1.0), share * small * nu
            surprise, power = counts[row] * (lost + 0.5 * level - (0.5 if tied else 0.0)), scale
            by_nu += counts[row] * ((1.0 / nu if tied else 0.0) - share * small)
            for t in range(depth):
                add_row(out, surprise * power, gaps, row * depth + t)
                power *= discount
            by_scale, by_log_discount = by_scale + surprise * lead, by_log_discount + surprise * delayed
    if place >= 0:
        out[place] = by_nu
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
    blocks: tuple[Block, ...] = ()  # any of OWN_NOISE and TIES
    depth: int = 1
    tie: Bools | None = None  # (m,) where neither won
    weight: Floats | None = None  # (m,) sampling weights, which the counts include

    @property
    def size(self) -> int:
        """m. The counts may have a row for each type."""
        return self.counts.shape[-1]

    @property
    def has_ties(self) -> bool:
        return TIES in self.blocks

    @property
    def decided(self) -> Floats:
        """The counts of the answers that were no tie. Given that, a win is logistic in the lead."""
        return self.counts if self.tie is None else self.counts * ~self.tie

    def leads(self, problem: Behaviour, values: Values) -> Floats:
        """(..., m) of the better path's return."""
        terms = through(self.gaps, values["weights"] * problem.units(values))
        powers = np.asarray(values.get("gamma", 1.0))[..., None, None] ** np.arange(self.depth)
        return np.sum(terms.reshape(*terms.shape[:-1], self.size, self.depth) * powers, axis=-1)

    def pointwise(self, problem: Behaviour, values: Values) -> Floats:
        odds = sharpness(values)[..., None] * self.leads(problem, values)
        meant = log_chances(odds, values[NU], self.tie) if self.has_ties else log_expit(odds)
        return problem.respond(meant, self.uniform(problem), values)

    def uniform(self, problem: Behaviour) -> Floats:
        return np.full(self.size, 1 / (2 + self.has_ties))

    def times(self, factors: Floats) -> Self:
        return replace(self, gaps=sparse.csr_array(self.gaps @ sparse.diags_array(factors)))

    def at(self, gamma: float, by_log_gamma: bool = False) -> Self:
        """Or the derivative of that."""
        t = np.arange(self.depth)
        powers = sparse.kron(sparse.eye_array(self.size), [gamma**t * t**by_log_gamma])
        return replace(self, gaps=sparse.csr_array(powers @ self.gaps), depth=1)

    def take(self, rows: Ints) -> Self:
        gaps = self.gaps[ranges(rows * self.depth, (rows + 1) * self.depth)[0]]
        tie = None if self.tie is None else self.tie[rows]
        weight = None if self.weight is None else self.weight[rows]
        return replace(
            self, gaps=gaps, counts=self.counts[rows], subject=self.subject[rows], tie=tie, weight=weight
        )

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
        places = map(problem.parameters.place, ("eta", ETA_RATIO, "gamma", NU))
        tie = NO_TIES if self.tie is None else self.tie
        verdicts = Verdicts(as_rows(self.gaps), tie, self.depth, terms, problem.parameters.size, *places)
        return Closure(_evaluate, verdicts)
