"""Where a population's modes may lie, as values of the shared parameters x.

In a narrow population everyone sits near a peak of the pooled posterior, or each group near a peak of its own. In a
wide one, subjects sit near their own peaks.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.mcmc.objective import Objective
from irlx.methods.hierarchy.shared import Shared
from irlx.model.density import PosteriorDensity

CLIMBS, GROUP_CLIMBS, MOST_PEAKS = 24, 8, 8
WITHIN, WITHIN_EACH = 15.0, 5.0  # nats below the highest peak, and more for each subject
DIP = 0.05  # nats between two peaks
WIDE_STARTS, MOST_CELLS, MOST_BLOCKS = 2, 8, 24


class Starts:
    """Peaks are in the coordinates of `PosteriorDensity`, with which x begins."""

    def __init__(self, shared: Shared, rng: np.random.Generator) -> None:
        assert shared.problem.decisions
        self.shared, self.rng, self.counts = shared, rng, shared.problem.decisions.counts("subject")
        self.n, self.k = len(shared.design), shared.problem.basis.n_weights
        self.pooled = self._peaks(np.ones(self.n, bool), CLIMBS)
        self._of_blocks: list[tuple[Bools, Floats]] | None = None
        self._tried: set[bytes] = set()

    def _peaks(self, who: Bools, climbs: int, near: Floats | None = None) -> Floats:
        """(p, d) of those subjects as one agent, highest first. With `near` (m, d), only the weights climb."""
        problem, rng = self.shared.problem, self.rng
        compared = problem.comparisons
        evidence = (replace(compared, counts=compared.counts * who[compared.subject]),) if compared else ()
        density = PosteriorDensity(replace(problem, counts=who @ self.counts, other_evidence=evidence))
        objective, d = Objective(density), density.dimension
        free = np.arange(d) < (d if near is None else self.k)
        options = {"maxfun": 60 + 10 * free.sum(), "ftol": 1e-7}
        guesses = density.guesses(climbs, rng)
        if near is not None:
            guesses = np.vstack([near, guesses])
            guesses[:, ~free] = near[0, ~free]
        found, kept = [objective.climb(x, 1.0 * free, options=options) for x in guesses], list[Floats]()
        found.sort(key=lambda peak: -peak[0])
        for log_density, x in found:
            if log_density > found[0][0] - WITHIN - WITHIN_EACH * who.sum() and all(
                min(objective(x + t * (other - x)) for t in (0.1, 0.3, 0.5, 0.7)) < log_density - DIP
                for other in kept
            ):
                kept.append(x)
        return np.reshape(kept[:MOST_PEAKS], (-1, d))

    def _padded(self, peak: Floats) -> Floats:
        """Spreads of NaN are left for the chain to choose."""
        x = np.r_[peak, np.zeros(self.shared.free.size - len(peak))]
        x[self.shared.free.columns["spread"]] = np.nan
        return x

    def first(self) -> list[Floats]:
        """At each pooled peak; and at a few subjects' own, with spreads that reach all of those peaks."""
        subjects = self.rng.permutation(self.n)[:WIDE_STARTS]
        own = [self._peaks(np.arange(self.n) == i, 2, self.pooled[:1]) for i in subjects]
        wide = [self._padded(peaks[-1]) for peaks in own if len(peaks)]
        at = self.shared.free.columns["spread"]
        reach = np.ptp(np.vstack([self.pooled, *own])[:, : self.k], axis=0) / 2
        for x in wide:
            x[at] = np.log(np.clip(reach if at.stop - at.start > 1 else reach.mean(), 1e-3, 1))
        return [*map(self._padded, self.pooled), *wide]

    def _blocks(self) -> Iterator[Bools]:
        """Each set of subjects with the same covariates, if those are few, and each side of each covariate."""
        design = self.shared.design
        cells, cell = np.unique(design, axis=0, return_inverse=True)
        each = cell.ravel() == np.arange(len(cells) if 1 < len(cells) <= MOST_CELLS else 0)[:, None]
        yield from np.unique(np.r_[each, design.T > 0, design.T <= 0], axis=0)[:MOST_BLOCKS]

    def beside(self, x: Floats) -> list[Floats]:
        """With one block of subjects moved to another of its peaks, by the covariates' effects. None comes twice."""
        shared, found = self.shared, []
        if self._of_blocks is None:
            blocks = self._blocks() if shared.mean_prior else ()
            each = ((who, self._peaks(who, GROUP_CLIMBS, self.pooled)) for who in blocks)
            self._of_blocks = [(who, peaks[:, : self.k]) for who, peaks in each if len(peaks) > 1]

        def nearest(centres: Floats) -> bytes:
            gaps = (peaks - centres[who].mean(axis=0) for who, peaks in self._of_blocks or ())
            return bytes(int(np.argmin(np.sum(gap**2, axis=1))) for gap in gaps)

        centres = shared.regressors @ x[shared.scaled].reshape(-1, self.k)
        self._tried.add(nearest(centres))
        for who, peaks in self._of_blocks:
            for peak in peaks:
                slopes = np.linalg.lstsq(shared.regressors, np.where(who[:, None], peak, centres))[0]
                if (key := nearest(shared.regressors @ slopes)) not in self._tried:
                    self._tried.add(key)
                    found.append(self._padded(x[: self.pooled.shape[1]]))
                    found[-1][shared.scaled] = slopes.ravel()
        return found
