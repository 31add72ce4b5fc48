"""The rewards of a written model, which are linear in the utilities of rows, and not in its weights.

The rows are those of the features' table. So a formula over `next_state` is applied first and then averaged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.features import Features, by_pair, carried_rows, labelled_rows, needed_rows
from irlx.data.mdp import MDP, PREVIOUS
from irlx.errors import InputError
from irlx.model.rewards import RewardBasis
from irlx.model.utility import basis_of
from irlx.model.written.columns import Columns, StepColumns
from irlx.model.written.formula import Formula, Step
from irlx.model.written.model import Written
from irlx.model.written.rows import Rows, Trials
from irlx.model.written.tape import Recording, Slot, Tape
from irlx.model.written.total import rise


@dataclass(frozen=True, eq=False, kw_only=True)
class WrittenBasis(RewardBasis):
    """It has no `table`. Its n pairs may be shared out between several agents, who each have k weights."""

    written: Written
    mixture: RewardBasis  # over the m rows
    utility: Rows
    bias: Rows | None
    designs: Floats  # (D, k) each distinct value of the terms' columns
    row_design: Ints  # (m,)
    design: Ints  # (n,) of each pair, or -1 in a terminal state
    bias_row: Ints  # (n,)
    agent: Ints  # (n,)
    n_agents: int = 1

    @property
    def n_weights(self) -> int:
        return self.n_agents * len(self.written.terms)

    @property
    def cost(self) -> int:
        return self.mixture.cost + 2 * len(self.utility.tape.code) * min(
            len(self.design), len(self.row_design)
        )

    def natural(self, weights: Floats) -> Floats:
        """(..., D, P) of one agent."""
        return self.written.natural(weights[..., None, :], self.designs)

    def utilities(self, weights: Floats) -> Floats:
        """(..., m) of one agent."""
        return self.utility.values(self.natural(weights))

    def reward(self, weights: Floats) -> Floats:
        return self.mixture.reward(self.utilities(weights))

    def by_pair(self, name: str, weights: Floats) -> Floats:
        """(..., n) one agent's parameter."""
        return self.natural(weights)[..., self.design, self.written.places[name]]

    def magnitudes(self) -> Floats:
        return np.ones(self.n_weights)

    def of_pairs(self, pairs: Ints) -> Self:
        own = {name: getattr(self, name)[pairs] for name in ("design", "bias_row", "agent")}
        return replace(self, mixture=replace(self.mixture, table=self.mixture.matrix[pairs]), **own)

    @cached_property
    def kinds(self) -> Ints:
        return self.utility.kinds()


def row_features(mdp: MDP, keys: tuple[str, ...]) -> Features:
    """One for each row, so that their weights are the rows' utilities."""
    needed, mixture = needed_rows(mdp.root, keys)
    return Features(["utility"], keys, sparse.eye_array(len(needed), format="csr"), mixture)


def shown_rows(mdp: MDP, keys: tuple[str, ...]) -> tuple[pd.DataFrame, sparse.csr_array | None]:
    """The labels of each reward that is shown and, unless they are the rows, how it averages those."""
    root, dynamics = mdp.root, mdp.dynamics
    if totals := mdp.totals:
        real = np.flatnonzero(np.diff(totals.mixture.indptr))
        origin = mdp.copy.pair[real] if by_pair(keys) else mdp.copy.state[dynamics.state[real]]
        pairs = real[
            np.unique(origin * len(totals.values) + totals.code[dynamics.state[real]], return_index=True)[1]
        ]
        table = mdp.pair_table(pairs).drop(columns=["step", "destination"], errors="ignore")
        return table if by_pair(keys) else table.assign(action=""), totals.mixture[pairs]
    if "next_state" in keys:
        return root.pair_table(real := np.flatnonzero(root.dynamics.real)), needed_rows(root, keys)[1][real]
    table = labelled_rows(root, keys)
    return table if "action" in table else table.assign(action=""), None


def bias_keys(keys: tuple[str, ...], mdp: MDP) -> tuple[str, ...]:
    return (
        *(name for name in ("task", *PREVIOUS) if name in keys or name in mdp.root.context),
        "state",
        "action",
    )


def _leaf(
    columns: Columns,
    parameter: Callable[[str], Any],
    apply: Callable[..., Any],
    written: Written,
    known: dict[str, Any],
) -> Callable[..., Any]:
    """For `Formula.evaluate`. `parameter` gives the one of a name, and `known` has any other names."""

    def named(name: str) -> Any:
        if name not in known:
            own = written.parameters[written.places[name]].role if name in written.places else "weight"
            known[name] = columns.number(name) if own == "weight" else parameter(name)
        return known[name]

    def leaf(step: Step, *_: Any) -> Any:
        if step.operation == "linear":
            each = written.expanded(step.value)
            return reduce(partial(apply, "add"), (apply("multiply", parameter(x), named(x)) for x in each))
        if step.operation == "same":
            has_both = all(name in columns for name in step.value)
            return columns.leaf(step) if has_both else apply("equal", *map(named, step.value))
        if step.operation == "typical":
            return np.float64(written.typical[step.value])
        return columns.equals(*step.value) if step.operation == "is" else named(step.value)

    return leaf


def tape_of(
    formula: Formula,
    columns: Columns,
    written: Written,
    rewards: Ints | None = None,
    inputs: Sequence[str] = (),
) -> Tape:
    """Tabular `rewards` (m,) take the place of the formula. Any `inputs` are read as further parameters."""
    recording = Recording(len(columns))

    def parameter(name: str) -> Slot | Floats:
        fixed = written.fixed(name)
        return recording.parameter(written.places[name]) if fixed is None else np.array(fixed)

    if rewards is not None:
        return recording.tape(recording.pick(rewards))
    known = {name: recording.parameter(len(written.parameters) + j) for j, name in enumerate(inputs)}
    leaf = _leaf(columns, parameter, recording.apply, written, known)
    return recording.tape(formula.evaluate(leaf, recording.apply))


def designs_of(columns: Columns, written: Written) -> tuple[Floats, Ints]:
    """The distinct ones (D, k), and that of each row. A column that only a learner's decisions have is at its base."""
    names = list(dict.fromkeys(name for term in written.terms for name in term.columns))
    if not names:
        return written.base[None], np.zeros(len(columns), np.int64)
    present = [name for name in names if name in columns or name.partition("=")[0] in columns]
    table = pd.DataFrame({name: columns.number(name) for name in present}, range(len(columns)))
    table = table.reindex(columns=names, fill_value=0.0)
    design = table.groupby(names, dropna=False).ngroup().to_numpy()
    distinct = table.iloc[np.unique(design, return_index=True)[1]]
    return np.column_stack([distinct[list(term.columns)].prod(axis=1) for term in written.terms]), design


def _pair_designs(mdp: MDP, rows: Features, row_design: Ints, plans: bool, names: str) -> Ints:
    """Of the root's pairs. An agent has one value of a parameter for a choice, and for all that it plans."""
    root, dynamics, mixture = mdp.root, mdp.root.dynamics, sparse.csr_array(rows.values)
    mixture = mixture if rows.by_pair else mixture[dynamics.state]
    pair, row = mixture.nonzero()
    design = np.full(dynamics.n_states, -1)
    design[dynamics.state[pair]] = row_design[row]
    wrong = dynamics.state[pair[design[dynamics.state[pair]] != row_design[row]]]
    if len(wrong):
        raise InputError(
            f"by: {names} differs between the options of state {root.name(wrong[0])}, so the agent would have no one "
            "value of a parameter there. Put what describes an option in the utility."
        )
    design[dynamics.terminal] = -1
    pair, onto = dynamics.continuing.nonzero()
    if plans and len(wrong := onto[(design[onto] >= 0) & (design[onto] != design[dynamics.state[pair]])]):
        raise InputError(
            f"by: {names} changes on the way to state {root.name(wrong[0])}, but an agent plans with one value of each "
            "parameter. It must stay the same through an episode. Put what describes a state in the utility."
        )
    return design[dynamics.state]


class Paid(NamedTuple):
    """What the utility is a formula of, in one MDP."""

    keys: tuple[str, ...]
    plain: Columns  # of its rows
    columns: Columns  # likewise or, with a total, of its steps
    formula: Formula
    rewards: Ints | None  # the tabular one of each row

    @classmethod
    def of(cls, written: Written, mdp: MDP, features: Features | None, fitted: MDP | None = None) -> "Paid":
        """Tabular rewards are those of the `fitted` root."""
        root, keys, rewards = mdp.root, written.keys, None
        keys = ("task", *keys) if root.tasks and "task" not in keys else keys
        columns = Columns(root, features, keys, written.aliases)
        for name, levels in written.levels.items():
            if name in columns or not written.learns:
                columns.check_levels(name, levels)
        if written.parameters[0].role == "reward":
            own = [name for name in keys if name != "task"]
            lacking = "The fit has no reward for {}. Only features reach what is new."
            rewards = carried_rows(own, fitted or root, root, lacking)[columns.among(own)]
        if mdp.totals:
            return cls(keys, columns, StepColumns(columns, mdp.totals), rise(written.formula), rewards)
        return cls(keys, columns, columns, written.formula, rewards)


def written_basis(
    written: Written,
    mdp: MDP,
    gamma: float,
    features: Features | None,
    fitted: MDP | None = None,
    at: Floats | None = None,
) -> WrittenBasis:
    """The formulas must be finite `at` those weights, or over the priors. `model.learning` sees to a learner's bias."""
    keys, plain, columns, formula, rewards = Paid.of(written, mdp, features, fitted)
    root, rows, mixture, bias = mdp.root, row_features(mdp, keys), None, None
    designs, row_design = designs_of(plain, written)
    design = _pair_designs(mdp, rows, row_design, gamma > 0, " or ".join(written.varied_by))
    if totals := mdp.totals:
        row_design, mixture = row_design[totals.row], RewardBasis("features", totals.mixture)
    trials, tape = Trials(written, designs, at), tape_of(formula, columns, written, rewards)
    utility = trials.rows("utility", formula, tape, columns, row_design)
    bias_row = np.zeros(len(design), np.int64)
    if written.bias and not written.learns:
        formula, own = Formula.parse(written.bias, "bias"), list(bias_keys(keys, mdp))
        columns = Columns(root, features, own, written.aliases)
        pair, row = needed_rows(root, own)[1].nonzero()
        bias_row[pair] = row
        tape = tape_of(formula, columns, written)
        bias = trials.rows("bias", formula, tape, columns, design[pair[np.argsort(row)]])
    mixture, pairs = mixture or basis_of(mdp, gamma, "features", rows), mdp.copy.pair
    design = np.where(mdp.dynamics.real, design[pairs], -1)
    return WrittenBasis(
        "features",
        None,
        pays_ahead=mixture.pays_ahead,
        written=written,
        mixture=mixture,
        utility=utility,
        bias=bias,
        designs=designs,
        row_design=row_design,
        design=design,
        bias_row=bias_row[pairs],
        agent=0 * design,
    )
