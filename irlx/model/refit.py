"""The parameters that would have given the same fit, had the transitions been another draw.

A fit takes the mean transitions for the truth, and sees the counts N through the statistic T = Z' N. Z is the
Jacobian of the log-policy at the fit's parameters x, scaled so that T has unit variance. Under draw m we solve

    T(the counts that y leads to under draw m) = T(the counts that x leads to under the mean)

for y, by Gauss-Newton. This is a fit under draw m with Z for its instruments. A plain fit would use that draw's own
Jacobian, whose noise shrinks the weights as noise in a regressor does. Nothing is linearised in the transitions, so
a weight that is divided by a small and uncertain difference between them gets its long tails, and both signs.

`curved_share` says how far the counts are measured in log-odds. The prior holds y where T says little, as do any
comparisons. A draw near x moves to y + gain (draw - x).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.compiled.spline import spline_at
from irlx.mcmc.posterior import Values
from irlx.model.geometry.surface import visited_pairs
from irlx.model.priors import StudentT
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import Link, curved_share, links

STEP = 1e-4  # of the finite differences, in standard deviations of the fit
FAINT = 0.03  # a direction that moves T by less than this for each sd of the prior is not measured
SETTLED = 0.1  # the squared length of a last step, in standard errors
MOST_STEPS, MOST_HALVINGS = 8, 5


class Anchor(NamedTuple):
    """What a fit saw at x. Parameters are in the prior's standard deviations, and pairs are the visited ones."""

    x: Floats  # (d,)
    log_policy: Floats  # (v,)
    instruments: Floats  # (r, v) Z'
    derivative: Floats  # (r, d) of T
    pull: Floats  # (r,) the residual of T that balances the prior
    hold: Floats  # (d, d) the precision of the prior and of any other evidence


def units_at(log_units: Floats | None, values: Values) -> Floats:
    """(p, ...) of the weights in a point, at the gamma of `values`."""
    if log_units is None:
        return np.ones(values["weights"].shape)
    units = np.exp(spline_at(log_units, values["gamma"]))
    return np.expand_dims(units, tuple(range(1, values["weights"].ndim - 1)))


@dataclass(frozen=True, eq=False)
class Refit:
    """Over the flat vector (d,) of the parameters in `free`, each on the unbounded scale of `links`."""

    problem: Problem  # with types, its counts are (K, n) those that each is expected to have made
    values: Values  # of every parameter: the fit's estimate
    free: dict[str, Bools]  # the elements of each that may move
    sd: Floats  # (d,) of the fit
    prior_sd: Floats  # (d,)
    off_centre: Floats  # (d,) the estimate less the prior's mean
    linked: bool = True  # False if the parameters are unbounded whatever their prior
    log_units: Floats | None = None  # as in `Model`. They straighten the ridge of gamma and the weights

    @classmethod
    def of_draws(cls, problem: Problem, draws: Values, log_units: Floats | None) -> tuple[Self, Floats]:
        """For the free parameters of one agent or of each type, and their `draws` as (draw, d)."""
        blocks = [problem.parameters.blocks[0], *(block for block in problem.model.behaviour if block.free)]
        if log_units is not None:
            draws = draws | {"weights": draws["weights"] / units_at(log_units, draws)}
        free, points, means, sds = {}, [], [], []
        for name, prior, *_ in blocks:
            out, (mean, sd) = links(problem, name)[0], prior.moments()
            points.append(x := out(draws[name]).reshape(len(draws[name]), -1))
            centre, beside = out(np.array([mean, mean + 1e-3 * sd]))
            # Heavy tails hold a weight the less, the further out it lies.
            far = np.abs(x - centre).max(axis=0) / 2 * isinstance(prior, StudentT)
            sds.append(np.hypot(1e3 * (beside - centre), far))
            free[name] = np.ones(x.shape[1], bool)
            means.append(x.mean(axis=0) - centre)
        values = {name: draws[name].mean(axis=0) for name in problem.parameters.shapes if name in draws}
        flat, prior_sd = np.hstack(points), np.concatenate(sds)
        spread = np.maximum(flat.std(axis=0), 1e-4 * prior_sd)
        return cls(problem, values, free, spread, prior_sd, np.concatenate(means), log_units=log_units), flat

    @cached_property
    def _visited(self) -> Bools:
        return visited_pairs(self.problem)

    @cached_property
    def _visits(self) -> Floats:
        dynamics = self.problem.dynamics
        return dynamics.sum_by_state(self.problem.counts)[..., dynamics.state][self._visited]

    @cached_property
    def _links(self) -> dict[str, Link]:
        return {name: links(self.problem, name)[1] if self.linked else np.asarray for name in self.free}

    def named(self, points: Floats) -> Values:
        """From `points` (p, d) to values (p, ...)."""
        values, at = {name: np.repeat(x[None], len(points), axis=0) for name, x in self.values.items()}, 0
        for name, free in self.free.items():
            size = int(free.sum())
            values[name].reshape(len(points), -1)[:, free] = self._links[name](points[:, at : at + size])
            at += size
        return values | {"weights": values["weights"] * units_at(self.log_units, values)}

    def _around(self, x: Floats) -> Values:
        return self.problem.variation.each_type(self.named(np.vstack([x, x + np.diag(STEP * self.sd)])))

    def _differences(self, found: Floats) -> tuple[Floats, Floats]:
        """From a function's values at `_around`, its value (m,) and its Jacobian (d, m)."""
        return found[0], (found[1:] - found[0]) * (self.prior_sd / (STEP * self.sd))[:, None]

    def _local(self, problem: Problem, x: Floats) -> tuple[Floats, Floats]:
        return self._differences(problem.log_policy(**self._around(x))[:, self._visited])

    def anchor(self, x: Floats) -> Anchor | None:
        """None on the very edge of finite values."""
        log_policy, jacobian = self._local(self.problem, x)
        if not np.isfinite(jacobian).all():
            return None
        information = jacobian * (self._visits * np.exp(log_policy)) @ jacobian.T
        squares, axes = np.linalg.eigh(information)
        kept = squares > max(FAINT**2, 1e-12 * squares[-1])
        size, axes, hold = np.sqrt(squares[kept]), axes[:, kept].T, np.eye(len(x))
        for kind in self.problem.other_evidence:
            terms = kind.pointwise(self.problem, self._around(x))
            _, scores = self._differences(terms.reshape(len(x) + 1, -1))
            hold += scores * kind.counts.ravel() @ scores.T
        pull = axes @ (self.off_centre / self.prior_sd) * size / (size**2 + 0.01)
        return Anchor(x, log_policy, axes @ jacobian / size[:, None], size[:, None] * axes, pull, hold)

    def solve(self, anchor: Anchor, draw: int) -> tuple[Floats, Floats]:
        """y (d,) and the gain (d, d) under one draw of the transitions."""
        planner = self.problem.planner.varied(None, self.problem.dynamics.drawn(draw))
        problem = replace(self.problem, planner=planner)
        policy, force = np.exp(anchor.log_policy), anchor.derivative.T @ anchor.pull
        weighted = anchor.instruments * self._visits

        def at(move: Floats, curved: Floats | float) -> tuple[float, Floats, Floats]:
            """The cost, the Gauss-Newton step and the Jacobian of T."""
            log_policy, jacobian = self._local(problem, anchor.x + move * self.prior_sd)
            if not np.isfinite(jacobian).all():
                return np.inf, 0 * move, anchor.derivative
            more = curved * (np.exp(log_policy) - policy)
            change = (1 - curved) * policy * (log_policy - anchor.log_policy) + more
            residual, derivative = weighted @ change - anchor.pull, weighted * (policy + more) @ jacobian.T
            gradient = derivative.T @ residual + anchor.hold @ move + force
            cost = residual @ residual + move @ (anchor.hold @ move + 2 * force)
            return cost, -np.linalg.solve(derivative.T @ derivative + anchor.hold, gradient), derivative

        move = at(np.zeros(len(anchor.x)), 0)[1]  # in log-odds alone, as the chances may have saturated
        cost, step, derivative = at(move, curved := curved_share(draw))
        for _ in range(MOST_STEPS):
            if np.sum((derivative @ step) ** 2) + step @ anchor.hold @ step < SETTLED:
                move = move + step
                break
            for share in 3.0 ** -np.arange(MOST_HALVINGS):
                if (found := at(move + share * step, curved))[0] < cost:
                    break
            else:
                break
            gained = cost - found[0]
            move, (cost, step, derivative) = move + share * step, found
            if gained < SETTLED / 2:
                break
        precision = derivative.T @ derivative + anchor.hold
        gain = np.linalg.solve(precision, derivative.T @ anchor.derivative + anchor.hold)
        return anchor.x + move * self.prior_sd, gain * self.prior_sd[:, None] / self.prior_sd
