"""The evidence that one path was called better than another:

    P(that answer) = logistic(eta_ratio * eta * (return of the better - return of the worse)).

Beside choices, comparisons have a noise of their own, and `eta_ratio` is their eta over the choices'. Alone, they have
eta. Either way the likelihood depends on eta and the weights only through their product.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, as_rows, copy, exp, fill, row_dot
from irlx.data.paths import through
from irlx.mcmc.posterior import Values
from irlx.model.evidence import Evidence
from irlx.model.parameters import ETA_RATIO, Block
from irlx.model.priors.half_t import HalfT

if TYPE_CHECKING:
    from irlx.model.problem import Problem

OWN_NOISE = Block(ETA_RATIO, HalfT())


def sharpness(values: Values) -> Floats:
    """(...) the comparisons' own eta."""
    return np.asarray(values.get("eta", 1.0) * values.get(ETA_RATIO, 1.0))


class Verdicts(NamedTuple):
    gaps: Rows
    counts: Floats
    first: Ints  # (subjects + 1,) of each one's rows
    eta: int  # its place among the flat parameters, which is after the weights
    ratio: int  # likewise, or -1


@inline
def _add(verdicts: Verdicts, subject: int, values: Floats, out: Floats, wanted: int) -> float:
    """The log-likelihood of one subject's rows, whose gradient is added to `out`."""
    eta, ratio = values[verdicts.eta], values[verdicts.ratio] if verdicts.ratio >= 0 else 1.0
    total = by_scale = 0.0
    for row in range(verdicts.first[subject], verdicts.first[subject + 1]):
        lead = row_dot(verdicts.gaps, row, values)
        odds = eta * ratio * lead
        small = exp(-abs(odds))
        if wanted & VALUE:
            total += verdicts.counts[row] * (min(odds, 0.0) - math.log1p(small))
        if wanted & GRADIENT:
            surprise = verdicts.counts[row] * (small if odds > 0.0 else 1.0) / (1.0 + small)
            add_row(out, surprise * eta * ratio, verdicts.gaps, row)
            by_scale += surprise * lead
    out[verdicts.eta] += by_scale * ratio
    if verdicts.ratio >= 0:
        out[verdicts.ratio] = by_scale * eta
    return total


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    fill(out, 0.0)
    return _add(opened(pointer), 0, values, out, wanted)


@kernel
def _beside_choices(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """x ends with the subject's number. The choices' closure takes it without any eta_ratio."""
    verdicts, choices, theirs = opened(pointer)
    copy(theirs, x[: theirs.size])
    theirs[theirs.size - 1] = x[x.size - 1]
    log_density = call(choices, theirs, out, wanted)
    return (
        log_density
        if log_density == -math.inf
        else log_density + _add(verdicts, int(x[x.size - 1]), x, out, wanted)
    )


@dataclass(frozen=True, eq=False)
class Comparisons(Evidence):
    name = "comparisons"
    scale_free = True
    gaps: sparse.csr_array  # (m, k) the better path's return less the worse one's is this times the weights
    counts: Floats  # (m,)
    subject: Ints  # (m,) ascending
    blocks: tuple[Block, ...] = ()  # OWN_NOISE, or none

    def odds(self, values: Values) -> Floats:
        """(..., m) the log-odds of each answer."""
        return sharpness(values)[..., None] * through(self.gaps, values["weights"])

    def pointwise(self, problem: "Problem", values: Values) -> Floats:
        return log_expit(self.odds(values))

    def simulate(self, problem: "Problem", values: Values, rng: np.random.Generator) -> Self:
        """Each row is followed by its reverse."""
        kept = rng.binomial(self.counts.astype(np.int64), np.exp(self.pointwise(problem, values)))
        gaps = sparse.csr_array(sparse.kron(self.gaps, [[1.0], [-1.0]]))
        counts = np.c_[kept, self.counts - kept].ravel()
        return replace(self, gaps=gaps, counts=counts, subject=self.subject.repeat(2))

    def times(self, factors: Floats) -> Self:
        return replace(self, gaps=sparse.csr_array(self.gaps @ sparse.diags_array(factors)))

    def of_subject(self, subject: int) -> Self:
        rows = slice(*np.searchsorted(self.subject, [subject, subject + 1]))
        return replace(self, gaps=self.gaps[rows], counts=self.counts[rows], subject=self.subject[rows])

    def _verdicts(self, problem: "Problem", first: Ints) -> Verdicts:
        ratio = problem.parameters.columns[ETA_RATIO].start if self.blocks else -1
        counts, k = self.counts.astype(float), problem.basis.n_weights
        return Verdicts(as_rows(self.gaps), counts, first.astype(np.int64), k, ratio)

    def closure(self, problem: "Problem") -> Closure:
        return Closure(_evaluate, self._verdicts(problem, np.array([0, len(self.counts)])))

    def beside(self, problem: "Problem", choices: Closure, n_subjects: int) -> Closure:
        """The closure of each subject's `choices`, with their comparisons added."""
        verdicts = self._verdicts(problem, np.searchsorted(self.subject, np.arange(n_subjects + 1)))
        theirs = np.empty(problem.parameters.size + 1 - len(self.blocks))
        return Closure(_beside_choices, (verdicts, choices.handle, theirs), keep=choices)
