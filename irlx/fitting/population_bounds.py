"""Which of a population's terms the data determine, and which only the prior bounds.

The pooled likelihood cannot tell. There are three more ways to lose a term:

- The mean and the effects are one agent's weights, for features times covariates. That agent's likelihood may be
  blind to some changes, as when a group never met a feature, or may never fall along them, as when a group never errs.
- A spread needs more subjects who met the feature than there are terms to explain them.
- If each subject keeps to their own favourite, the mean, the effects and the spread of some features can grow
  together without end. Stretching them by t leaves each subject's z as it is, so subject i's marginal likelihood
  changes by the posterior mean of L_i(t w_i) / L_i(w_i). For one who sometimes errs that falls only as 1 / t, so a
  few of those leave much to the prior too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import logsumexp

from irlx.analysis.draws import spread_out
from irlx.arrays import Bools, Floats, Ints
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import Planner
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.sensitivity import generic_effects, responses
from irlx.model.geometry.surface import Surface
from irlx.model.geometry.survey import DROP, Survey
from irlx.model.population import SUBJECT_WEIGHTS, slopes_of
from irlx.model.problem import Problem

STRETCH, DRAWS = 1000.0, 400
RARE = 0.025  # the share of draws below which a sign does not count
MOVED = 1e-6  # of a unit vector
FEW, ERRS = 3, 4.0  # subjects; and the nats that a stretch costs one who sometimes errs
FIRST_CELLS = 8  # for each term


class Marks(NamedTuple):
    """Of weights (..., k)."""

    blind: Bools  # no choice responds to some change of it
    sides: Bools  # (..., k, 2) whether only the prior bounds it from below, and from above

    @property
    def identified(self) -> Bools:
        return ~(self.blind | self.sides.any(axis=-1))

    def take(self, rows: int | slice) -> "Marks":
        return Marks(self.blind[rows], self.sides[rows])


class TermBounds(NamedTuple):
    terms: Marks  # (1 + c, k) the mean, and then the effects
    spread: Marks  # (k,)
    groups: Marks  # (g, k)
    subjects: Marks  # (n, k)
    pinned_by: Ints  # (k,) the subjects, up to FEW + 1, who keep a feature's terms from growing together


def population_bounds(
    problem: Problem, values: Values, draws: Values, pooled: Marks, groups: Floats
) -> TermBounds:
    """`pooled` is what holds for all subjects as one agent, at `values`. `groups` (g, c) are centred covariates."""
    known, (n, c) = problem.at(values), problem.variation.design.shape
    if not problem.variation.draws_subjects:
        return _separate(known, values)
    regressors = np.c_[np.ones(n), problem.variation.design]
    rows = np.vstack([np.eye(1 + c), np.c_[np.ones(len(groups)), groups], regressors])
    blind, sides = np.tile(pooled.blind, (len(rows), 1)), pooled.sides & (rows[:, :1, None] != 0)
    if c:
        more = _moved(_survey_of_terms(known, values, regressors), rows)
        blind, sides = blind | more.blind, sides | more.sides
    met = _met(known, values) & ~blind[-n:]
    ranks = [np.linalg.matrix_rank(regressors[own]) if own.any() else 0 for own in met.T]
    no_spread = met.sum(axis=0) <= ranks
    pinned_by = _pinned_by(problem, draws, met & ~no_spread)
    if (stretched := pinned_by == 0).any():
        few = spread_out(draws, DRAWS)
        positive = np.r_[np.mean(rows[:-n] @ slopes_of(few) > 0, 0), np.mean(few[SUBJECT_WEIGHTS] > 0, 0)]
        sides = sides | (np.stack([1 - positive, positive], axis=-1) > RARE) & stretched[:, None]
    blind[-n:] = ~met
    marks = Marks(blind, sides & ~blind[..., None])
    spread = Marks(no_spread, np.outer(stretched, [False, True]))
    terms, of_groups, subjects = map(marks.take, (slice(1 + c), slice(1 + c, -n), slice(-n, None)))
    return TermBounds(terms, spread, of_groups, subjects, pinned_by)


def _survey(problem: Problem, values: Values) -> Survey:
    return Survey.of(Surface.around(as_choices(problem, values), values), restarts=1)


def _separate(problem: Problem, values: Values) -> TermBounds:
    """Each subject has only their own data, and the mean and the spread rest on every subject."""
    subjects, k = Subjects(problem), problem.basis.n_weights
    surveys = (_survey(subjects.own_problem(i), values) for i in range(subjects.panel.n_subjects))
    found = [(one.surface.unidentified, one.unbounded) for one in surveys]
    blind, sides = map(np.array, zip(*found, strict=True))
    own, lost = Marks(blind, sides & ~blind[..., None]), np.asarray(blind.any(axis=0))
    mean = Marks(lost[None], (own.sides.any(axis=0) & ~lost[:, None])[None])
    spread = Marks(lost, np.outer(mean.sides.any(axis=(0, 2)), [False, True]))
    return TermBounds(mean, spread, own.take(slice(0)), own, np.full(k, FEW + 1))


def _by_terms(matrix: sparse.csr_array, regressors: Floats) -> sparse.csr_array:
    """(m, k) and (m, q) to (m, q * k): each column times each regressor."""
    return sparse.csr_array(sparse.hstack([sparse.diags_array(column) @ matrix for column in regressors.T]))


def _agent_of_terms(problem: Problem, regressors: Floats, cell: Ints) -> Problem:
    """The agent whose weights are the mean and the effects. Subject i has `regressors[cell[i]]`; -1 is left out."""
    assert problem.decisions
    seen = problem.decisions.take(np.flatnonzero(cell[problem.decisions.subject] >= 0))
    seen = replace(seen, subject=cell[seen.subject], subjects=tuple(map(str, range(len(regressors)))))
    cells, basis = Subjects(replace(problem, decisions=seen)), problem.basis
    basis = replace(
        basis,
        table=_by_terms(basis.matrix[cells.panel.pair], regressors[cells.panel.subject]),
        rounding=np.outer(np.abs(regressors).max(axis=0), basis.rounding * np.ones(basis.n_weights)).ravel(),
    )
    theirs = regressors[cell] * (cell >= 0)[:, None]
    evidence = [replace(kind, gaps=_by_terms(kind.gaps, theirs[kind.subject])) for kind in problem.owned]
    planner = Planner(cells.panel.dynamics, problem.planner.gamma)
    return Problem(planner, basis, cells.counts, problem.model, tuple(evidence))


def _survey_of_terms(problem: Problem, values: Values, regressors: Floats) -> Survey:
    """Subjects with the same covariates are one cell. What some cells determine, all do, so a few are tried first."""
    if (
        planner := problem.planner
    ).network is not problem.dynamics:  # it takes one reward, so hold the plan still
        moves = responses(planner, planner.any_plan, problem.basis.columns, float(values["present_bias"]))
        basis = replace(problem.basis, table=sparse.csr_array(moves.T))
        problem = replace(problem, planner=Planner(problem.dynamics, 0), basis=basis)
    distinct, cell = np.unique(regressors, axis=0, return_inverse=True)
    order, count = np.random.default_rng(0).permutation(len(distinct)), FIRST_CELLS * regressors.shape[1]
    place = np.argsort(order)[cell.ravel()]
    while True:
        agent = _agent_of_terms(problem, distinct[order[:count]], np.where(place < count, place, -1))
        survey = _survey(agent, values)
        if count >= len(distinct) or not (survey.surface.unidentified.any() or survey.unbounded.any()):
            return survey
        count *= 8


def _moved(survey: Survey, rows: Floats) -> Marks:
    """Of the weights `rows` (m, 1 + c) @ the mean and the effects."""
    surface = survey.surface
    unit, seen = surface.unit.reshape(rows.shape[1], -1), surface.basis / surface.unit[:, None]

    def moves(directions: Floats) -> Floats:
        """(d, m, k) from (d, (1 + c) * k) in units, as shares of the most that they could be."""
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        return rows @ (directions.reshape(-1, *unit.shape) * unit) / (np.abs(rows) @ unit)

    ways = np.reshape([seen @ way.step for own in survey.ways_out for way in own], (-1, unit.size))
    hidden, out = moves(linalg.null_space(seen.T).T if surface.size else np.eye(unit.size)), moves(ways)
    sides = np.any(np.stack([-out, out], axis=-1) > MOVED, axis=0)
    return Marks(np.any(np.abs(hidden) > MOVED, axis=0), sides)


def _met(problem: Problem, values: Values) -> Bools:
    """(n, k) whether the feature moves any of the subject's choices or comparisons."""
    assert problem.decisions
    seen, dynamics, basis = problem.decisions, problem.dynamics, problem.basis
    met = np.zeros((len(seen.subjects), basis.n_weights), bool)
    if len(seen.pair):
        bias = float(values["present_bias"])
        effects = generic_effects(problem.planner, basis.columns, bias, basis.rounding)
        matters = dynamics.sum_by_state(1.0 * (np.abs(effects.contrasts) > effects.rounding[:, None]))
        rows = seen.subject, dynamics.state[seen.pair]
        met |= sparse.csr_array((seen.count, rows), (len(met), dynamics.n_states)) @ matters.T > 0
    for kind in problem.owned:
        row, feature = kind.gaps.nonzero()
        met[kind.subject[row], feature] = True
    return met


def _pinned_by(problem: Problem, draws: Values, met: Bools) -> Ints:
    """(k,) It tries each feature alone, and then more and more of them, from the one with the largest weights."""
    draws, likelihood = spread_out(draws, DRAWS), SubjectLikelihood(Subjects(problem))
    weights = draws[SUBJECT_WEIGHTS] * draws["eta"][:, None, None]
    others = np.column_stack([draws[block.name] for block in problem.parameters.blocks[2:]])
    order = np.random.default_rng(0).permutation(len(met))

    def erring(features: Bools) -> int:
        """The subjects without whom the stretch would cost nothing, if they are few among many."""
        total, squares, count, who = 0.0, 0.0, 0, order[met[order][:, features].any(axis=1)]
        for i in who:
            whose = np.full(len(others), i)
            near, far = (likelihood(weights[:, i] * t, others, whose)[0] for t in (1, STRETCH**features))
            change = logsumexp(far - near) - np.log(len(near))
            if change < -ERRS:
                count += 1
            else:
                total, squares = total + change, squares + change**2
            if count > min(FEW, len(who) / 4) or total < -DROP - 4 * np.sqrt(squares):
                return FEW + 1
        return count if total > -DROP else FEW + 1

    k, found = met.shape[1], np.full(met.shape[1], FEW + 1)
    size = np.abs(weights).mean(axis=(0, 1)) * np.sqrt(problem.basis.matrix.power(2).sum(axis=0))
    rank = np.argsort(np.argsort(-size))
    for features in np.r_[rank <= np.arange(k)[::-1, None], np.eye(k, dtype=bool)] & met.any(axis=0):
        if found[features].any():
            found[features] = np.minimum(found[features], erring(features))
    return found
