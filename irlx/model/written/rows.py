"""A formula over rows, and the check that it is defined wherever its priors reach.

A sampler never goes where a formula is not finite, so one such row would cut the posterior off, unseen.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.errors import InputError
from irlx.model.written.columns import Columns
from irlx.model.written.formula import Formula
from irlx.model.written.model import Written
from irlx.model.written.tape import PARAMETER, Tape, forward, forward_each
from irlx.text import listed, short

NEAR, CORNERS = 12, 4  # trials round the priors' centre, and pairs of them far out
REACH = 3.0  # how far, in the priors' scales
HUGE, HALVINGS = 1e200, 80
CAUSES = "Look for a division by 0, or a logarithm, root or power of a number below 0."
REMEDY = "Treat that case with where(), or give a prior that rules it out, such as logitnormal with a range."


class Rows(NamedTuple):
    """A formula over m rows, each under one of D designs."""

    tape: Tape  # with its rows in the order of their designs
    edges: Ints  # (D + 1,) of those
    place: Ints  # (m,) of each row in it

    @classmethod
    def of(cls, tape: Tape, design: Ints, count: int) -> "Rows":
        order = np.argsort(design, kind="stable")
        return cls(tape.take(order), np.searchsorted(design[order], np.arange(count + 1)), np.argsort(order))

    def values(self, natural: Floats) -> Floats:
        """(..., m) from the parameters (..., D, P)."""
        flat = np.ascontiguousarray(natural).reshape(-1, *natural.shape[-2:])
        forward_each(self.tape.fresh(), flat, self.edges, out := np.empty((len(flat), len(self.place))))
        return (out if len(self.edges) == 2 else out[:, self.place]).reshape(*natural.shape[:-2], -1)

    def kinds(self) -> Ints:
        """(m,) equal for the rows that have the same value under one design."""
        columns = pd.DataFrame(np.r_[self.tape.data, [0.0 * self.place]].T)
        return pd.factorize(pd.util.hash_pandas_object(columns, index=False))[0][self.place]


def _overflows(row: Tape, good: Floats, bad: Floats) -> bool:
    """Whether the formula only outgrows floating point between those parameters (P,), where it is and is not finite."""
    row, out = row.fresh(), np.empty(1)
    for _ in range(HALVINGS):
        forward(row, middle := (good + bad) / 2, 0, out)
        good, bad = (middle, bad) if np.isfinite(out[0]) else (good, middle)
    forward(row, good, 0, out)
    sizes = np.abs(row.work[row.code[:, 0] < PARAMETER, 0, 0])
    return bool(np.any((sizes > HUGE) & (sizes < np.inf) | (sizes > 0) & (sizes < 1 / HUGE)))


class Trials:
    """Values of the parameters: over their priors, or `at` those weights, of which one must serve."""

    def __init__(self, written: Written, designs: Floats, at: Floats | None = None) -> None:
        rng, k = np.random.default_rng(0), len(written.terms)
        near = rng.normal(size=(NEAR, k)) * np.geomspace(0.05, 2, NEAR)[:, None]
        far = REACH * rng.choice([-1.0, 1.0], (CORNERS, k)) * written.base
        weights = np.r_[near.clip(-REACH, REACH), far, -far] if at is None else at.reshape(-1, k)
        self.written, self.all_must_serve = written, at is None
        self.natural = written.natural(weights[:, None], designs)  # (trials, D, P)

    def rows(self, name: str, formula: Formula, tape: Tape, columns: Columns, design: Ints) -> Rows:
        rows = Rows.of(tape, design, self.natural.shape[1])
        bad = np.array([~np.isfinite(rows.values(one)) for one in self.natural])
        failed = bad.any(axis=1)
        if failed.all():
            where = columns.describe(int(bad.sum(axis=0).argmax()), formula.names)
            raise InputError(f"{name} is not finite for {where}. {CAUSES}")
        for trial in np.flatnonzero(failed & self.all_must_serve):
            row = int(bad[trial].argmax())
            good, wrong = self.natural[[failed.argmin(), trial], design[row]]
            if not _overflows(alone := tape.take(np.array([row])), good, wrong):
                where, when = columns.describe(row, formula.names), self._culprits(alone, good, wrong)
                raise InputError(
                    f"{name} is not finite for {where}, with {when}. The prior allows that, and the fit would leave "
                    f"it out. {REMEDY}"
                )
        return rows

    def _culprits(self, row: Tape, good: Floats, bad: Floats) -> str:
        """The values in `bad` that the failure needs."""
        row, out, needed = row.fresh(), np.empty(1), []
        for place in np.flatnonzero(good != bad):
            forward(row, fewer := np.where(np.arange(len(bad)) == place, good, bad), 0, out)
            if np.isfinite(out[0]):
                needed.append(f"{short(self.written.parameters[place].name)} = {bad[place]:.3g}")
            else:
                bad = fewer
        return listed(needed)
