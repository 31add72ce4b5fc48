"""A written model over a learner's steps: what each paid, and the bias of each option."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.data.features import by_pair, needed_rows
from irlx.data.mdp import MDP
from irlx.data.study import Study
from irlx.data.timeline import Timeline
from irlx.data.totals import rows_of
from irlx.errors import InputError
from irlx.mdp.planner import LARGEST_GAMMA, Planner
from irlx.model.rewards import RewardBasis
from irlx.model.utility import basis_of
from irlx.model.written.basis import (
    Paid,
    WrittenBasis,
    bias_keys,
    designs_of,
    row_features,
    tape_of,
    written_basis,
)
from irlx.model.written.columns import Columns, RowColumns
from irlx.model.written.formula import Formula
from irlx.model.written.model import Written
from irlx.model.written.rows import Rows, Trials
from irlx.text import short

HABITS = ("repeated", "tries", "first_step")  # as `Timeline.habits` gives them
MOST_UNLEARNT = 0.05  # of the steps
SHOW_ARRIVALS = (
    "Give a `next_state` column, or end each episode with a row that has its last state and no action."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanOutcomes(WrittenBasis):
    """The reward of a row is the mean utility of the logged steps that had it, or 0."""

    means: sparse.csr_array  # (rows, those of `utility`)

    def utilities(self, weights: Floats) -> Floats:
        found = super().utilities(weights)
        return (self.means @ found.reshape(-1, found.shape[-1]).T).T.reshape(*found.shape[:-1], -1)


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerBasis(WrittenBasis):
    """Its pairs are options of the timeline's T steps. Its rows are those steps, and then the endings that pay."""

    timeline: Timeline
    option: Ints  # (n,)
    last: Ints  # (T,) the row of the step's ending, or -1
    learnt: Bools  # (T,) whether enough is known of a step to learn from it
    logged: tuple[str, ...]  # the columns of the decisions that the utility or the bias names
    planner: Planner  # of the task, for what is best there
    rewards: WrittenBasis  # likewise

    @property
    def has_logged_outcomes(self) -> bool:
        return isinstance(self.rewards, MeanOutcomes)

    def of_pairs(self, pairs: Ints) -> Self:
        return replace(super().of_pairs(pairs), option=self.option[pairs])


def paid_rows(mdp: MDP, keys: tuple[str, ...], pair: Ints, onto: Ints, ended: Bools) -> tuple[Ints, Ints]:
    """Of `Paid.columns`: that of each step, and that of the state where it ends if states pay. -1 is none."""
    here, there = mdp.dynamics.state[pair], mdp.copy.state[onto]
    row, last = rows_of(mdp.root, keys, mdp.copy.state[here], mdp.copy.pair[pair], there), 0 * pair - 1
    if not by_pair(keys):
        last = np.where(ended & (onto >= 0), rows_of(mdp.root, keys, there, 0 * pair, there), -1)
    if totals := mdp.totals:
        row, last = (totals.steps(x, totals.values[totals.code[at]]) for x, at in ((row, here), (last, onto)))
    return np.where((onto < 0) & ("next_state" in keys), -1, row), last


def habit_columns(columns: Columns, row: Ints, names: list[str], values: Floats) -> RowColumns:
    """`values` has those `names` and then HABITS, which give way to features of their names."""
    kept = [j for j, name in enumerate([*names, *HABITS]) if j < len(names) or name not in columns]
    return RowColumns(columns, row, [[*names, *HABITS][j] for j in kept], values[:, kept])


def bias_columns(written: Written, mdp: MDP, paid: Paid) -> tuple[Columns, Ints]:
    """And the row of each of the MDP's pairs."""
    keys = bias_keys(paid.keys, mdp)
    pair, row = needed_rows(mdp.root, keys)[1].nonzero()
    of_pair = np.zeros(mdp.root.dynamics.n_pairs, np.int64)
    of_pair[pair] = row
    return Columns(mdp.root, paid.plain.features, keys, written.aliases), of_pair[mdp.copy.pair]


def _which(timeline: Timeline, steps: Bools) -> str:
    mdp, step = timeline.mdp, steps.argmax()
    action = short(mdp.actions[mdp.dynamics.action[timeline.pair[step]]])
    where = f"trial {timeline.trial[step] + 1:,}, {action!r} in state {mdp.name(timeline.state[step])}"
    return f"{steps.sum():,} steps do not say where they led, such as {where}"


def learner_basis(written: Written, study: Study, gamma: float) -> LearnerBasis:
    mdp, timeline, paid = study.mdp, study.timeline, Paid.of(written, study.mdp, study.features)
    steps, names = np.arange(len(timeline.pair)), list(timeline.names)
    row, last = paid_rows(mdp, paid.keys, timeline.pair, timeline.onto, timeline.ended)
    own = RowColumns(paid.columns, row.clip(0), names, timeline.columns)
    logged = [name for name in paid.formula.names if own.owns(name)]
    ends_pay = not (logged or by_pair(paid.keys)) and study.observed is None
    if (unknown := (row < 0) | (ends_pay & timeline.ended & (timeline.onto < 0)))[~timeline.closes].any():
        raise InputError(f"A learner's outcomes are missing: {_which(timeline, unknown)}. {SHOW_ARRIVALS}")
    learnt = ~unknown & (timeline.ended | (timeline.onto >= 0) | (written.fixed("gamma") == 0))
    if np.mean(lost := ~learnt & ~timeline.closes) > MOST_UNLEARNT:
        raise InputError(f"What a learner learnt is unknown: {_which(timeline, lost)}. {SHOW_ARRIVALS}")
    ending = np.flatnonzero((last >= 0) & (not logged))
    step, row = np.r_[steps, ending], np.r_[row.clip(0), last[ending]]
    columns, last = RowColumns(paid.columns, row, names, timeline.columns[step]), 0 * steps - 1
    last[ending] = len(steps) + np.arange(len(ending))
    for name, levels in written.levels.items():
        own.check_levels(name, levels)
    designs, design = designs_of(own, written)
    if len(changes := np.flatnonzero(timeline.follows & (design != np.roll(design, -1)))):
        raise InputError(
            f"by: {' or '.join(written.varied_by)} changes after trial {timeline.trial[changes[0]] + 1:,}, inside an "
            "episode. A learner has one value of each parameter through an episode."
        )
    trials, owner, bias = Trials(written, designs), timeline.apart.dynamics.state, None
    tape = tape_of(paid.formula, columns, written, None if paid.rewards is None else paid.rewards[row])
    utility = trials.rows("utility", paid.formula, tape, columns, design[step])
    if logged:
        rewards: WrittenBasis = _mean_outcomes(written, study, gamma, paid, utility, designs, design, row)
    else:
        rewards = written_basis(written, mdp, gamma, study.features)
    if written.bias:
        formula, (plain, of_pair) = Formula.parse(written.bias, "bias"), bias_columns(written, mdp, paid)
        values = np.c_[timeline.columns[owner], timeline.habits()]
        options = habit_columns(plain, of_pair[timeline.option], names, values)
        bias = trials.rows("bias", formula, tape_of(formula, options, written), options, design[owner])
        logged += [name for name in formula.names if own.owns(name)]
    each, shape = np.arange(len(owner)), (len(owner), len(step))
    return LearnerBasis(
        "features",
        None,
        written=written,
        mixture=RewardBasis("features", sparse.csr_array((1.0 + 0 * steps, (timeline.chosen, steps)), shape)),
        utility=utility,
        bias=bias,
        designs=designs,
        row_design=design[step],
        design=design[owner],
        bias_row=each,
        agent=0 * each,
        timeline=timeline,
        option=each,
        last=last,
        learnt=learnt,
        logged=tuple(written.aliases.get(name, name) for name in dict.fromkeys(logged)),
        planner=task_planner(mdp, gamma),
        rewards=rewards,
    )


def task_planner(mdp: MDP, gamma: float) -> Planner:
    """Nothing keeps a learner's rewards to those with finite values, so gamma stays short of 1."""
    return Planner(mdp.dynamics, min(gamma, LARGEST_GAMMA))


def _mean_outcomes(
    written: Written,
    study: Study,
    gamma: float,
    paid: Paid,
    utility: Rows,
    designs: Floats,
    design: Ints,
    row: Ints,
) -> MeanOutcomes:
    """Of the steps that are fitted."""
    mdp, fitted = study.mdp, study.timeline.place[: len(study.decisions.pair)]
    _, first, kind = np.unique(
        utility.kinds() * len(designs) + design, return_index=True, return_inverse=True
    )
    share = 1 / np.bincount(row[fitted])[row[fitted]]
    means = sparse.csr_array((share, (row[fitted], kind[fitted])), (len(paid.columns), len(first)))
    mixture = basis_of(mdp, gamma, "features", row_features(mdp, paid.keys))
    none = np.zeros(mdp.dynamics.n_pairs, np.int64)
    return MeanOutcomes(
        "features",
        None,
        written=written,
        mixture=RewardBasis("features", mdp.totals.mixture) if mdp.totals else mixture,
        utility=Rows.of(utility.tape.take(utility.place[first]), design[first], len(designs)),
        bias=None,
        designs=designs,
        row_design=design[first],
        design=none,
        bias_row=none,
        agent=none,
        means=means,
    )
