"""A problem whose agent is that of a written model. Its only free parameters are the standardised weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.closure import Closure
from irlx.errors import InputError
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import LARGEST_GAMMA, Planner
from irlx.model.agents import Softmax
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.behaviour import LEAST_GAMMA
from irlx.model.panel import Panel
from irlx.model.parameters import TRANSITIONS, Block, Parameters
from irlx.model.priors import Normal
from irlx.model.problem import Problem
from irlx.model.rewards import RewardBasis, as_table
from irlx.model.terms import Terms
from irlx.model.written import layout
from irlx.model.written.basis import WrittenBasis
from irlx.model.written.cells import all_agents, one_agent

STEP = 1e-5  # of a central difference, in the weights' prior scales
NO_ROOM = (
    "gamma=1: this MDP has loops, and no values of the parameters were found for which all of them cost enough, so "
    "values would be infinite. Put a cost for each step in the utility, or use a gamma below 1."
)


@dataclass(frozen=True, eq=False)
class WrittenProblem(Problem):
    basis: WrittenBasis

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(
            [Block("weights", self.model.prior, (self.basis.n_weights,)), *self.model.behaviour]
        )

    def side_by_side(self, panel: Panel) -> Self:
        assert self.decisions
        own, paid = panel.locate(self.decisions), replace(self.basis, mixture=self.paid(self.basis.mixture))
        basis = replace(paid.of_pairs(panel.pair), agent=panel.subject, n_agents=panel.n_subjects)
        planner = Planner(panel.dynamics, self.planner.gamma)
        return replace(
            self, planner=planner, basis=basis, counts=own.counts(), decisions=own, population=None
        )

    def _by_agent(self, counts: Floats) -> tuple[Closure, Terms, Ints]:
        """A closure like `one_agent`, its terms, and our outcome for each of those or -1.

        A basis keeps its last division, which serves copies of the problem that differ in their counts alone.
        """
        basis, parts = self.basis, (self.dynamics, *(kind.gaps for kind in self.owned))
        key = *map(id, parts), self.planner.gamma, self.model.agent
        old, division, _ = vars(basis).get("divided", (None,) * 3)
        if old != key:
            quick = layout.is_one_step(self, basis)
            division = layout.one_step(self.dynamics, basis) if quick else layout.planned(self, basis)
            vars(basis)["divided"] = key, division, parts  # which keep their ids
        cells, keep = layout.cells_of(division, basis, counts, self.planner)
        return Closure(one_agent, cells, keep=keep), cells.terms, division.order

    @property
    def _all_counts(self) -> Floats:
        return np.concatenate([self.counts, *(kind.counts for kind in self.owned)])

    def _closure(self, counts: Floats, terms: Terms | None, goes_on: bool) -> Closure:
        (one, inner, order), own = self._by_agent(counts), np.zeros((2, len(self.basis.written.terms) + 3))
        if terms:
            terms.chances[:] = 1.0  # in terminal states
        outer, failed = (terms, order) if terms else (inner, layout.NONE), np.zeros(self.basis.n_agents, bool)
        return Closure(all_agents, (one.handle, *own, inner, *outer, failed, goes_on), keep=one)

    def closure(self, terms: Terms | None = None) -> Closure:
        return self._closure(self._all_counts, terms, False)

    def closure_by_agent(self) -> Closure:
        return self._by_agent(self._all_counts)[0]

    @cached_property
    def _evaluators(self) -> dict[int, Closure]:
        """For the mean transitions, and for the last of their draws."""
        return {}

    def _evaluator(self, draw: int) -> Closure:
        if draw not in self._evaluators:
            for old in self._evaluators.keys() - {0}:
                del self._evaluators[old]
            planner = self.planner.varied(None, self.dynamics.drawn(draw)) if draw else self.planner.fresh()
            terms = Terms.of(np.ones(len(self._all_counts)))
            self._evaluators[draw] = replace(self, planner=planner)._closure(terms.counts, terms, True)
        return self._evaluators[draw]

    def log_chances(self, values: Values) -> Floats:
        """An agent for whom a formula is not finite picks at random. With loops its chances are NaN."""
        weights, basis = np.asarray(values["weights"], float), self.basis
        flat, out = np.ascontiguousarray(weights).reshape(-1, basis.n_weights), np.empty(basis.n_weights)
        draws = np.broadcast_to(np.asarray(values.get(TRANSITIONS, 0), int), weights.shape[:-1]).ravel()
        found = np.empty((len(flat), len(basis.agent) + sum(kind.size for kind in self.owned)))
        for i in np.argsort(draws, kind="stable"):
            (evaluate := self._evaluator(int(draws[i])))(flat[i], out, 0)
            *_, (_, found[i]), _, failed, _ = evaluate.data
            if failed.any():
                owner = np.concatenate(
                    [basis.agent, *(kind.subject * (basis.n_agents > 1) for kind in self.owned)]
                )
                uniform = np.concatenate([self.uniform, *(kind.uniform(self) for kind in self.owned)])
                found[i] = np.where(failed[owner], np.nan if self.planner.loops.any() else uniform, found[i])
        return np.log(np.maximum(found, 1e-300, out=found), out=found).reshape(*weights.shape[:-1], -1)

    def log_policy(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        return self.log_chances(self.parameters.values(*ordered, **named))[..., : self.dynamics.n_pairs]

    def log_wins(self, values: Values) -> Floats:
        return self.log_chances(values)[..., self.dynamics.n_pairs :]

    def log_likelihood(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        counts, found = self._all_counts, self.log_chances(self.parameters.values(*ordered, **named))
        return np.fmax(found[..., counts > 0] @ counts[counts > 0], -np.inf)

    def finite(self, draws: Values) -> Bools:
        if not self.planner.loops.any():
            return np.ones(len(draws["weights"]), bool)
        return ~np.isnan(self.log_chances(draws)[:, 0])

    def discounts(self, values: Values) -> Floats | None:
        if self.basis.written.fixed("gamma") is not None:
            return None
        return self.basis.by_pair("gamma", values["weights"]).clip(LEAST_GAMMA, LARGEST_GAMMA)

    def at(self, values: Values, planner: Planner | None = None) -> Self:
        """Its planner has the gamma of `values`, or the mean of their types'. Its chances keep each one's own."""
        gammas = self.discounts(values) if "weights" in values else None
        if gammas is None and TRANSITIONS not in values:
            return self
        planner = (
            self.planner.varied(None, self.dynamics.drawn(int(values[TRANSITIONS])))
            if TRANSITIONS in values
            else self.planner
        )
        known = replace(
            self,
            planner=planner
            if gammas is None
            else planner.discounting(gammas.reshape(-1, gammas.shape[-1]).mean(axis=0)),
        )
        if TRANSITIONS not in values:
            self._evaluator(0)
            vars(known)["_evaluators"] = self._evaluators
        return known

    def by_planner(self, draws: Values) -> Iterator[tuple[Self, Values]]:
        if self.basis.written.fixed("gamma") is not None:
            yield from super().by_planner(draws)
            return
        last, drawn = 0, self
        for i in range(len(draws["weights"])):
            if TRANSITIONS in draws and draws[TRANSITIONS][i] != last:
                drawn = self.at({TRANSITIONS: (last := draws[TRANSITIONS][i])})
            own = {name: x[i : i + 1] for name, x in draws.items() if name != TRANSITIONS}
            yield drawn.at(own), own

    def by_rows(self, values: Values) -> tuple[Problem, Values]:
        """Its numbers are those of the first design, and it has no bias."""
        written, weights = self.basis.written, values["weights"]
        plain = Problem(
            self.planner,
            self.basis.mixture,
            self.counts,
            layout.row_model(self.model, written),
            self.other_evidence,
        )
        natural = written.natural(weights, self.basis.designs[0])
        own = {name: natural[..., written.places[name]] for name in list(plain.parameters.shapes)[1:]}
        return plain, own | {"weights": self.basis.utilities(weights)}

    def _theta(self, weights: Floats) -> Floats:
        """(..., m) the rows' utilities times eta."""
        eta = self.basis.natural(weights)[..., self.basis.row_design, self.basis.written.places["eta"]]
        return eta * self.basis.utilities(weights)

    def tangent(self, values: Values) -> tuple[Problem, Values]:
        """Its features are the derivatives of eta times the utility, and then that itself. It has no bias or lapse."""
        k = self.basis.n_weights
        weights = values["weights"].reshape(-1, k).mean(axis=0)
        up, down = (self._theta(weights + side * STEP * np.eye(k)) for side in (1, -1))
        columns = np.nan_to_num(
            np.vstack([(up - down) / (2 * STEP), self._theta(weights)]).T, posinf=0, neginf=0
        )
        basis = RewardBasis("features", as_table(self.basis.mixture.matrix @ columns))
        planner = self.at({"weights": weights}).planner
        known = (
            replace(
                kind.at(planner.gamma) if kind.depth > 1 else kind, blocks=(), counts=kind.decided, tie=None
            )
            for kind in self.owned
        )
        evidence = tuple(replace(kind, gaps=sparse.csr_array(kind.gaps @ columns)) for kind in known)
        bias = float(self.basis.written.value("present_bias", weights))
        agent = self.model.agent if type(self.model.agent) in LOGIT_AGENTS else Softmax()
        model = replace(self.model, prior=Normal(loc=0), agent=agent, present_bias=bias, written=None)
        plain = Problem(planner, basis, self.counts, model, evidence, self.decisions)
        return plain, plain.parameters.values(np.eye(k + 1)[-1])

    @cached_property
    def smooth(self) -> Self:
        """For derivatives that show what the choices respond to, a softmax and a lapse stand in for epsilon-greedy."""
        written = self.basis.written
        if "epsilon" not in written.of_agent:
            return self
        a, b, each = written.places["epsilon"], written.places["lapse"], list(written.parameters)
        each[a], each[b] = (
            each[b].model_copy(update={"name": "epsilon"}),
            each[a].model_copy(update={"name": "lapse"}),
        )
        terms = [
            term.model_copy(update={"parameter": b}) if term.parameter == a else term
            for term in written.terms
        ]
        written = written.changed(parameters=each, terms=terms)
        model = replace(self.model, agent=Softmax(), written=written)
        return replace(self, basis=replace(self.basis, written=written), model=model)

    def derivatives(self, weights: Floats, step: float = STEP) -> Iterator[Floats]:
        """(outcomes,) of the log-chances, by each weight in turn."""
        for change in step * np.eye(len(weights)):
            up, down = self.log_chances({"weights": np.array([weights + change, weights - change])})
            yield (up - down) / (2 * step)

    @property
    def scales(self) -> Floats:
        """(k,) of the weights' priors."""
        return np.array(self.basis.written.prior.scale)

    def is_possible(self, weights: Floats) -> bool:
        (evaluate := self._evaluator(0))(np.ascontiguousarray(weights), np.empty(len(weights)), 0)
        return not evaluate.data[-2].any()

    def inside(self) -> Floats:
        """(k,) weights for which the formulas are finite, and any loops cost enough."""
        scale, rng = self.scales, np.random.default_rng(0)
        tried = (scale * size * rng.normal(size=len(scale)) for size in np.r_[0, np.geomspace(0.05, 2, 60)])
        if self.planner.loops.any():
            paid = self.basis.mixture.matrix[self.planner.loops]
            menus = np.log(np.diff(self.planner.network.first_pair))[self.planner.network.state][
                self.planner.loops
            ]

            def excess(x: Floats) -> float:
                theta = paid @ self._theta(scale * x) + menus + 1
                return float(np.fmin(np.log1p(np.logaddexp(0, theta)).mean(), 1e3) + 1e-5 * x @ x)

            starts = (rng.normal(size=len(scale)) * size for size in (0.01, 0.3, 1, 1))
            tried = (scale * scipy.optimize.minimize(excess, x, method="L-BFGS-B").x for x in starts)
        if (found := next(filter(self.is_possible, tried), None)) is None:
            raise InputError(
                NO_ROOM
                if self.planner.loops.any()
                else "The model's formulas overflow wherever its priors put the parameters. Rescale them."
            )
        return found
