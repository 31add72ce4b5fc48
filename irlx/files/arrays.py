"""The same inputs as NumPy or SciPy arrays. States and actions are then numbered from 0."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.features import Features
from irlx.data.labels import Labels, as_text, key
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.files.features import LARGEST, check_feature_count
from irlx.files.table import first_of
from irlx.files.transitions import declared_terminal, renormalised, wrong_sums
from irlx.mdp.dynamics import Dynamics, Size, check_size

Axes = Literal["state,action,next_state", "action,state,next_state"]


def _floats(array: ArrayLike, name: str) -> Floats:
    try:
        return np.asarray(array.toarray() if sparse.issparse(array) else array, dtype=float)  # type: ignore[union-attr]
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _text(axis: pd.Index) -> pd.Series:
    return as_text(pd.Series(axis.to_flat_index()))


def _matrix(matrix: Any) -> sparse.coo_array:
    if isinstance(matrix, pd.DataFrame):  # labels sorted as text put 10 before 2
        places = [Labels(range(len(axis))).find(_text(axis)) for axis in matrix.axes]
        matrix = matrix.iloc[tuple(np.argsort(x) if x.min(initial=0) >= 0 else slice(None) for x in places)]
    matrix = matrix if sparse.issparse(matrix) else _floats(matrix, "transitions")
    if matrix.ndim != 2:
        raise InputError(f"transitions needs three axes, but holds an item of shape {matrix.shape}.")
    return sparse.coo_array(matrix)


def _entries(p: Any) -> sparse.coo_array:
    """The nonzero entries of a 3-D array, or of a sequence of matrices along its first axis."""
    if isinstance(p, np.ndarray) and p.dtype == object:
        p = p.tolist()
    if isinstance(p, list | tuple) and p:
        matrices = list(map(_matrix, p))
        if len({matrix.shape for matrix in matrices}) > 1:
            raise InputError("The matrices in the list of transitions differ in shape.")
        return sparse.coo_array(sparse.vstack(matrices)).reshape((len(p), *matrices[0].shape))
    p = p if sparse.issparse(p) else _floats(p, "transitions")
    if p.ndim != 3:
        raise InputError(f"transitions has shape {p.shape}, but needs three axes.")
    return sparse.coo_array(p)


def from_arrays(transitions: Any, *, axes: Axes, terminal: Iterable[int] = ()) -> MDP:
    """An MDP from transition probabilities whose three axes are in the order that `axes` states.

    `transitions` is a NumPy array, a 3-D `scipy.sparse.coo_array`, or a list or object array of dense or
    sparse matrices along the first axis. An all-zero row is an unavailable action. Episodes end in the
    `terminal` states.
    """
    order = str(axes).replace(" ", "")
    if order not in get_args(Axes):
        raise InputError(f"axes={axes!r}: choose {' or '.join(map(repr, get_args(Axes)))}.")
    entries = _entries(transitions)
    first = 0 if order.startswith("state") else 1
    n_states, n_actions = entries.shape[first], entries.shape[1 - first]
    if entries.shape[2] != n_states:
        meaning = f"axes={axes!r} would mean {n_states} states but {entries.shape[2]} next states"
        raise InputError(f"transitions has shape {entries.shape}, so {meaning}. Is the axis order right?")
    check_size(Size(n_states, n_actions, entries.nnz))
    states = Labels(range(n_states))
    is_terminal = declared_terminal(states, terminal)
    used = (entries.data != 0) & ~is_terminal[entries.coords[first]]
    state, action, onto = (entries.coords[axis][used].astype(np.int64) for axis in (first, 1 - first, 2))
    p = entries.data[used].astype(float)
    if not len(p):
        raise InputError("transitions has no available action.")
    pair = np.unique(state * n_actions + action, return_inverse=True)[1]
    if (i := first_of(~((p > 0) & np.isfinite(p)))) is not None:
        which = f"state {state[i]} and action {action[i]}"
        raise InputError(f"transitions: {which} have a probability of {p[i]:g}.")
    total, wrong = wrong_sums(pair, p)
    if (i := first_of(wrong[pair])) is not None:
        cause = f"the probabilities of state {state[i]} and action {action[i]} sum to {total[pair[i]]:.6g}"
        raise InputError(f"transitions: {cause}, not 1. Is the axis order {axes!r} right?")
    dynamics = Dynamics.from_transitions(n_states, state, action, onto, p)
    check_size(dynamics.size)
    if (s := first_of(dynamics.terminal & ~is_terminal)) is not None:
        advice = "If episodes end there, list it in `terminal`."
        raise InputError(f"transitions: state {s} has no action. {advice}")
    return replace(MDP.numbered(dynamics), actions=Labels(range(n_actions)), notes=tuple(renormalised(total)))


def _shape(mdp: MDP, name: str) -> tuple[int, int]:
    """(S, A), if the MDP's labels say which row and column of an array is which."""
    if mdp.tasks:
        raise InputError(f"{name} cannot be an array where there are tasks. Give a table.")
    if not all(labels.names.equals(Labels(range(len(labels))).names) for labels in (mdp.states, mdp.actions)):
        rule = "only if states and actions are numbered from 0"
        raise InputError(f"{name} can be an array {rule}. Give a table.")
    return len(mdp.states), len(mdp.actions)


def _axis(labels: pd.Index, known: Labels, what: str) -> Ints:
    text = _text(labels)
    found = known.find(text)
    if (i := first_of(found < 0)) is not None:
        cause = f"the transitions have no {what} {text[i]!r}. The nearest is {known.nearest(text[i])!r}."
        rule = "A DataFrame of counts has states as its index and actions as its columns, and no totals."
        raise InputError(f"counts: {cause} {rule}")
    return found


def counts_from_array(counts: ArrayLike, mdp: MDP) -> Floats:
    """(n,) from counts[state, action]. A DataFrame, or a Series by state and action, is read by its labels."""
    if mdp.tasks:
        raise InputError("counts have no task. Give demos, with the columns `task` and `count`.")
    if isinstance(counts, pd.Series) and counts.index.nlevels == 2 and counts.index.is_unique:
        counts = counts.unstack(fill_value=0)
    # pandas numbers an array's axes itself, and those numbers are no labels.
    if isinstance(counts, pd.DataFrame) and not all(_unlabelled(axis) for axis in counts.axes):
        turned = key(counts.index.name) == "action" or key(counts.columns.name) == "state"
        frame = counts.T if turned else counts
        actions, states = _axis(frame.columns, mdp.actions, "action"), _axis(frame.index, mdp.states, "state")
        values = _floats(frame, "counts")
    else:
        values = _floats(counts, "counts")
        if values.shape != (shape := _shape(mdp, "counts")):
            raise InputError(f"counts has shape {values.shape}, but counts[state, action] needs {shape}.")
        states, actions = np.arange(shape[0]), np.arange(shape[1])
    if not (np.isfinite(values) & (values >= 0) & (values == np.rint(values))).all() or not values.any():
        raise InputError("counts must be whole numbers, none missing or negative and not all zero.")
    row, column = np.nonzero(values)
    pair = mdp.pairs(state := states[row], action := actions[column])
    if (i := first_of(pair < 0)) is not None:
        what, where = mdp.actions[action[i]], mdp.states[state[i]]
        raise InputError(f"counts: action {what} is not available in state {where}.")
    return np.bincount(pair, values[row, column], minlength=mdp.dynamics.n_pairs).astype(float)


def _unlabelled(axis: pd.Index) -> bool:
    return axis.name is None and isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis)))


def features_from_array(features: ArrayLike, mdp: MDP) -> Features:
    """From features[state, feature] or features[state, action, feature]."""
    values, dynamics = _floats(features, "features"), mdp.dynamics
    n_states, n_actions = _shape(mdp, "features")
    if values.shape[:-1] not in ((n_states,), (n_states, n_actions)):
        needs = f"({n_states}, k) as [state, feature] or ({n_states}, {n_actions}, k)"
        raise InputError(f"features has shape {values.shape}, but needs {needs} as [state, action, feature].")
    check_feature_count(values.shape[-1], mdp, "features")
    if by_pair := values.ndim == 3:
        values = np.where(dynamics.real[:, None], values[dynamics.state, dynamics.action], 0.0)
    if not (np.abs(values) <= LARGEST).all():
        raise InputError(f"features must be finite, and within {LARGEST:g}.")
    names = [f"feature_{j}" for j in range(values.shape[1])]
    if by_pair:
        return Features(names, ("state", "action"), values[dynamics.real], values)
    return Features(names, ("state",), values, values)
