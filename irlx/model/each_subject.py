"""The log-likelihood of each subject at their own weights, with its gradient, in one compiled call."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened, stacked
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import add_scaled, dot, exp, fill, log
from irlx.model.panel import Panel
from irlx.model.problem import Problem
from irlx.model.terms import FARTHEST
from irlx.model.types.mixture import mixture_closure
from irlx.model.written.problem import WrittenProblem

SAFE = 600.0  # log-odds whose exponential neither overflows nor underflows


class OneStep(NamedTuple):
    """A panel at gamma 0, where nobody plans."""

    first_state: Ints  # (subjects + 1,)
    first_pair: Ints  # (states + 1,)
    columns: Floats  # each subject's basis in turn, as (k, their pairs)
    counts: Floats  # (pairs,)
    visits: Floats  # (states,)
    odds: Floats  # scratch for one subject's pairs


@inline
def _is_tame(x: Floats) -> bool:
    return dot(x, x) < FARTHEST**2


@kernel
def _logits(pointer: Any, x: Floats, out: Floats, _: int) -> float:
    """x is the weights, eta, beta and the subject's number."""
    menus, k, subject = opened(pointer), x.size - 3, int(x[x.size - 1])
    if not _is_tame(x):
        return -np.inf
    low, high = menus.first_state[subject], menus.first_state[subject + 1]
    first, visits = menus.first_pair[low : high + 1], menus.visits[low:high]
    base, m = first[0], first[high - low] - first[0]
    odds, counts, columns = menus.odds[:m], menus.counts[base : base + m], menus.columns[base * k :]
    fill(odds, 0.0)
    for j in range(k):
        add_scaled(odds, x[j], columns[j * m : j * m + m])
    if dot(odds, odds) > SAFE**2:
        for s in range(visits.size):
            menu, top = odds[first[s] - base : first[s + 1] - base], -np.inf
            for a in range(menu.size):
                top = menu[a] if menu[a] > top else top
            for a in range(menu.size):
                menu[a] -= top
    total, pair = dot(odds, counts), np.uint64(0)
    for j in range(m):
        odds[j] = exp(odds[j])
    for s in range(visits.size):  # while loops, as vectorising such short ones would slow them
        begin, end, mass = pair, np.uint64(first[s + 1] - base), 0.0
        while pair < end:
            mass, pair = mass + odds[pair], pair + np.uint64(1)
        total, share = total - visits[s] * log(mass), visits[s] / mass
        while begin < end:
            odds[begin], begin = counts[begin] - share * odds[begin], begin + np.uint64(1)
    for j in range(k):
        out[j] = dot(odds, columns[j * m : j * m + m])
    out[k] = out[k + 1] = 0.0
    return total


@kernel
def _plans(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """Likewise, by the subject's own closure."""
    return call(opened(pointer)[0][int(x[x.size - 1])], x, out, wanted) if _is_tame(x) else -np.inf


class Subjects:
    """What the threads share: the counts of each subject, in the part of the MDP that they can reach."""

    def __init__(self, problem: Problem) -> None:
        assert problem.decisions
        self.problem, self.plans = problem, problem.planner.gamma > 0 and problem.needs_plans
        self.panel = panel = Panel(problem.dynamics, problem.decisions, closed=self.plans)
        self.switches = problem.variation.classes.per != "subject"
        self.decisions = panel.locate(problem.decisions)
        self.counts = self.decisions.counts()
        self._parts: dict[bytes, Problem] = {}

    @cached_property
    def menus(self) -> OneStep:
        panel, visits = self.panel, self.panel.dynamics.sum_by_state(self.counts)
        edges = panel.first_pair[panel.first_state]
        rows = self.problem.paid_basis.columns.T[panel.pair]
        columns = np.concatenate([own.T.ravel() for own in np.split(rows, edges[1:-1])])
        return OneStep(
            panel.first_state, panel.first_pair, columns, self.counts, visits, np.empty(np.diff(edges).max())
        )

    @cached_property
    def side_by_side(self) -> Problem:
        return self.problem.side_by_side(self.panel)

    @cached_property
    def _rows(self) -> list[Ints]:
        order = np.argsort(self.decisions.subject, kind="stable")
        rows = np.bincount(self.decisions.subject, minlength=self.panel.n_subjects)
        return np.split(order, np.cumsum(rows)[:-1])

    def own_problem(self, subject: int) -> Problem:
        """Subjects who can reach the same states share a planner and a basis."""
        key, pairs = self.panel.state[self.panel.states_of(subject)].tobytes(), self.panel.pairs_of(subject)
        counts, who = self.counts[pairs], np.array([subject])
        if key not in self._parts:
            task = self.panel.part(subject, self.problem.planner, self.problem.basis)
            self._parts[key] = type(self.problem)(*task, counts, self.problem.model)
        evidence = tuple(kind.of_subjects(who) for kind in self.problem.owned)
        own = replace(self._parts[key], counts=counts, other_evidence=evidence)
        if not self.switches:
            return own
        seen = self.decisions.take(self._rows[subject])
        seen = replace(
            seen, n_pairs=len(counts), pair=seen.pair - pairs.start, subject=0 * seen.subject, subjects=()
        )
        return replace(own, decisions=seen, types=self.problem.variation.of_subjects(who).types)

    def closure(self, subject: int) -> Closure:
        own = self.own_problem(subject).fresh()
        if own.types:
            size, k, count = own.parameters.size, own.basis.n_weights, own.types.count
            contrasts = sparse.kron(sparse.eye_array(count), sparse.eye_array(size, k))
            return mixture_closure(
                own, sparse.hstack([sparse.vstack([sparse.eye_array(size)] * count), contrasts], "csr")
            )
        # A step changes many actions, so sparse factors win.
        if own.planner.network is own.dynamics and not own.planner.process.dense.size:
            own.planner.work = own.planner.work._replace(inverse=np.empty((0, 0)))
        return own.closure()


class SubjectLikelihood:
    """For one thread. Each subject keeps their last plan, which is near their next.

    If a subject's type can change, it is summed out. The weights are then their average over the types, and the other
    parameters go on with each type's difference from that (K, k), and those of `Types.blocks`.
    """

    def __init__(self, subjects: Subjects) -> None:
        problem = subjects.problem
        together = (
            problem.model.written and not subjects.switches and problem.planner.network is problem.dynamics
        )
        if together and isinstance(whole := subjects.side_by_side, WrittenProblem):
            self.closure = whole.closure_by_agent()
        elif (
            problem.planner.gamma or problem.other_evidence or subjects.switches or not problem.model.is_logit
        ):
            closures = [subjects.closure(i) for i in range(subjects.panel.n_subjects)]
            self.closure = Closure(_plans, (stacked(closures),), keep=closures)
        else:
            self.closure = Closure(_logits, subjects.menus._replace(odds=subjects.menus.odds.copy()))

    def __call__(
        self, weights: Floats, others: Floats, whose: Ints | None = None, wanted: int = VALUE | GRADIENT
    ) -> tuple[Floats, Floats]:
        """`weights` (n, k) are times eta, and `others` is the parameters after eta. Gives (n,) and the gradients.

        The rows are each subject's in turn, unless `whose` says otherwise.
        """
        (n, k), size = weights.shape, weights.shape[1] + 1 + others.shape[-1]
        values, gradients = np.ones((n, size + 1)), np.zeros((n, size))
        values[:, :k], values[:, k + 1 : -1] = weights, others
        values[:, -1] = np.arange(n) if whose is None else whose
        return self.closure.each(values, gradients, wanted), gradients
