"""A study as plain arrays for NumPy's .npz format, and back. Nothing is pickled.

Compiled code trusts its indices, so reading checks every one. A fault is a ValueError, a KeyError or a TypeError.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from irlx.data.coding import Coding
from irlx.data.decisions import Decisions, Experience
from irlx.data.features import Features, needed_rows
from irlx.data.grid import Grid
from irlx.data.labels import Labels
from irlx.data.mdp import MDP, Column
from irlx.data.memory import Memory, remember
from irlx.data.paths import Paths
from irlx.data.study import Compared, Covariates, Study
from irlx.data.unroll import as_given, unrolled_study
from irlx.mdp.dynamics import EXIT, Dynamics, TransitionUncertainty
from irlx.model.written.total import Total

Arrays = Mapping[str, NDArray[Any]]
MATRICES, CSR = ("continuing", "ending"), ("data", "indices", "indptr")
COLUMNS = ("pair", "episode", "step", "subject", "count")
COMPARED = ("better", "worse", "subject", "count")
EXPERIENCE = ("block", "trial", "arrival", "columns")
COVARIATES = ("values", "held_out", "is_group")


def pack_json(value: Any) -> NDArray[np.uint8]:
    """An array of text would give every label the room of the longest."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack_json(array: NDArray[Any]) -> Any:
    return json.loads(array.tobytes())


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} do not fit the rest")


def _within(x: NDArray[Any], low: int, high: int) -> bool:
    return x.ndim == 1 and x.dtype.kind == "i" and low <= x.min(initial=low) and x.max(initial=low) < high


def pack(study: Study) -> dict[str, NDArray[Any]]:
    """It holds the MDP as it was given, with no copy for a memory, a destination, a step or a total."""
    mdp, dynamics, features = study.mdp.given, study.mdp.given.dynamics, study.features
    text: dict[str, Any] = {"states": list(mdp.states.names), "actions": list(mdp.actions.names)}
    arrays: dict[str, NDArray[Any]] = {"state": dynamics.state, "action": dynamics.action}
    arrays |= {f"{name}.{part}": getattr(getattr(dynamics, name), part) for name in MATRICES for part in CSR}
    if mdp.grid:
        arrays |= {"grid.places": mdp.grid[0], "grid.moves": mdp.grid[1]}
    if mdp.tasks:
        text["tasks"] = list(mdp.tasks.names)
        arrays |= {"task": mdp.task, "label": mdp.place}
    if study.mdp.remembered:
        text["memory"], arrays["openings"] = study.mdp.memory, study.mdp.openings
    if study.mdp.unrolled:
        text |= {"horizon": study.mdp.horizon, "shared": bool(study.mdp.routes)}
    if study.mdp.totals:
        text["total"] = study.mdp.totals.rule.stored
    if dynamics.uncertainty and study.observed is not None:
        arrays |= {"doubt": dynamics.uncertainty.draws, "observed": study.observed}
    if features:
        text["features"] = {"names": features.names, "keys": features.keys}
        arrays["features"] = features.given
    for role, decisions in (("demos", study.decisions), ("holdout", study.holdout)):
        if decisions:
            decisions = as_given(study.mdp, decisions)
            text[role] = {"subjects": decisions.subjects, "independent": decisions.independent}
            for name in (*COLUMNS, "destination", "ended", "weight"):
                if (column := getattr(decisions, name)) is not None:
                    constant = name in COLUMNS[1:] and len(column) and not np.ptp(column)
                    arrays[f"{role}.{name}"] = column[:1] if constant else column
            if experience := decisions.experience:
                text[role] |= {"names": experience.names, "blocks": experience.blocks}
                arrays |= {f"{role}.{name}": getattr(experience, name) for name in EXPERIENCE}
    if compared := study.comparisons:
        text["paths"] = list(compared.labels.names)
        arrays |= {f"paths.{name}": column for name, column in compared.paths._asdict().items()}
        arrays |= {
            f"comparisons.{name}": getattr(compared, name)
            for name in (*COMPARED, "tie", "weight")
            if getattr(compared, name) is not None
        }
    if study.covariates:
        text |= {"covariates": study.covariates.terms, "bases": study.covariates.bases}
        arrays |= {f"covariates.{name}": getattr(study.covariates, name) for name in COVARIATES}
    if coding := study.coding:
        text["coding"] = coding._asdict() | {"bases": dict(coding.bases)}
    text |= {"items": True} if study.items else {}
    return arrays | {"text": pack_json(text | {"terminal": study.terminal})}


def unpack(arrays: Arrays) -> Study:
    text = unpack_json(arrays["text"])
    mdp, features = _mdp(arrays, Labels(text["states"]), Labels(text["actions"]), text.get("tasks")), None
    openings, memory = arrays.get("openings", np.empty(0, int)), text.get("memory", "none")
    require(memory in get_args(Memory) and _within(openings, 0, mdp.dynamics.n_states), "memories")
    root = remember(mdp, memory, openings)
    if "features" in text:
        names, keys, given = text["features"]["names"], tuple(text["features"]["keys"]), arrays["features"]
        needed, mixture = needed_rows(root, keys)
        require(given.shape == (len(needed), len(names)) and np.isfinite(given).all(), "features")
        features = Features(names, keys, given, mixture @ given)
    held = _decisions(arrays, "holdout", text["holdout"], mdp) if "holdout" in text else None
    seen = _decisions(arrays, "demos", text["demos"], mdp)
    covariates = _covariates(arrays, text, seen, held) if "covariates" in text else None
    study = Study(root, features, seen, held, tuple(text["terminal"]), (), covariates, arrays.get("observed"))
    require(study.observed is None or study.observed.shape == (mdp.dynamics.n_pairs,), "counts of steps")
    coding = Coding(**text["coding"]) if "coding" in text else None
    study = replace(study, coding=coding, items=bool(text.get("items")))
    if "paths" in text:
        study = replace(study, comparisons=_compared(arrays, Labels(text["paths"]), seen, mdp))
    horizon = text.get("horizon")
    require(horizon is None or (isinstance(horizon, int) and horizon > 0), "steps")
    rule = Total.parse(text["total"]).rule(root, features) if "total" in text else None
    return unrolled_study(study, horizon, bool(text.get("shared")), rule)


def _compared(arrays: Arrays, labels: Labels, seen: Decisions, mdp: MDP) -> Compared:
    paths = Paths(*np.broadcast_arrays(*(arrays[f"paths.{name}"] for name in Paths._fields)))
    better, worse, subject, count = np.broadcast_arrays(*(arrays[f"comparisons.{name}"] for name in COMPARED))
    require(np.array_equal(np.unique(paths.path), np.arange(len(labels))), "paths")
    require(_within(paths.state, 0, mdp.dynamics.n_states) and (np.diff(paths.path) >= 0).all(), "paths")
    require(_within(paths.pair, -1, mdp.dynamics.n_pairs), "paths")
    require(_within(np.r_[better, worse], 0, len(labels)) and (count > 0).all(), "comparisons")
    require(_within(subject, 0, len(seen.subjects) or 1), "comparisons")
    tie, weight = arrays.get("comparisons.tie"), _weight(arrays, "comparisons", len(count))
    require(tie is None or (tie.dtype == bool and tie.shape == count.shape), "ties")
    return Compared(paths, labels, better, worse, subject, count, tie, weight).tallied()


def _weight(arrays: Arrays, role: str, size: int) -> NDArray[Any] | None:
    weight = arrays.get(f"{role}.weight")
    require(weight is None or (weight.shape == (size,) and (weight > 0).all()), "weights")
    return weight


def _covariates(
    arrays: Arrays, text: Mapping[str, Any], seen: Decisions, held: Decisions | None
) -> Covariates:
    values, held_out, is_group = (arrays[f"covariates.{name}"] for name in COVARIATES)
    terms = text["covariates"]
    named = isinstance(terms, list) and terms and all(isinstance(term, str) for term in terms)
    require(named and seen.subjects, "covariates")
    require(is_group.dtype == bool and is_group.shape == (len(terms),), "covariates")
    for x, subjects in ((values, seen.subjects), (held_out, held.subjects if held else ())):
        require(x.dtype == float and x.shape == (len(subjects), len(terms)), "covariates")
        require(np.isfinite(x).all() and np.isin(x[:, is_group], (0, 1)).all(), "covariates")
    unnamed = (
        f"{term.partition('=')[0]}=(base)" * bool(holds) for term, holds in zip(terms, is_group, strict=True)
    )
    bases = tuple(map(str, text.get("bases") or unnamed))  # format 2 lacks them
    require(len(bases) == len(terms), "covariates")
    return Covariates(terms, values, held_out, is_group, (), bases)


def _mdp(arrays: Arrays, states: Labels, actions: Labels, tasks: list[str] | None) -> MDP:
    state, action, n_states = arrays["state"], arrays["action"], len(arrays["label"] if tasks else states)
    require(_within(state, 0, n_states) and _within(action, EXIT, len(actions)), "pairs")
    in_order = np.array_equal(np.unique(state), np.arange(n_states)) and (np.diff(state) >= 0).all()
    require(in_order and len(action) == len(state), "pairs")
    shape = len(state), n_states
    going, ending = (sparse.csr_array(tuple(arrays[f"{m}.{part}"] for part in CSR), shape) for m in MATRICES)
    for matrix in (going, ending):
        matrix.check_format()
        require(matrix.dtype == float and (matrix.data >= 0).all(), "transitions")
    require(np.allclose(going.sum(axis=1) + ending.sum(axis=1), action != EXIT, 0, 1e-9), "transitions")
    grid = Grid(arrays["grid.places"], arrays["grid.moves"]) if "grid.places" in arrays else None
    uncertainty = TransitionUncertainty(arrays["doubt"], np.arange(going.nnz)) if "doubt" in arrays else None
    if uncertainty:
        require(uncertainty.draws.shape[1:] == (going.nnz,) and (uncertainty.draws > 0).all(), "transitions")
    mdp = MDP(Dynamics(state, action, going, ending, uncertainty), states, actions, grid)
    if not tasks:
        return mdp
    task, label = arrays["task"], arrays["label"]
    require(_within(task, 0, len(tasks)) and len(task) == n_states, "tasks")
    require(_within(label, 0, len(states)), "tasks")
    return replace(mdp, context={"task": Column(Labels(tasks), task)}, labelled=label)


def _decisions(arrays: Arrays, role: str, text: Mapping[str, Any], mdp: MDP) -> Decisions:
    pair, episode, step, subject, count = np.broadcast_arrays(*(arrays[f"{role}.{name}"] for name in COLUMNS))
    n_pairs, subjects = mdp.dynamics.n_pairs, tuple(text["subjects"])
    ranges = (pair, n_pairs), (episode, len(pair) or 1), (step, 2**31), (subject, len(subjects) or 1)
    require(all(_within(column, 0, end) for column, end in ranges) and (count > 0).all(), "decisions")
    bound, ended = arrays.get(f"{role}.destination"), arrays.get(f"{role}.ended")
    for column, low, high in ((bound, 0, mdp.dynamics.n_states), (ended, -1, 2)):
        require(column is None or (_within(column, low, high) and len(column) == len(pair)), "decisions")
    columns, more = (pair, episode, step, subject, count), None
    if "blocks" in text:
        labels = (tuple(map(str, text[name])) for name in ("names", "blocks"))
        more = Experience._make([*(arrays[f"{role}.{name}"] for name in EXPERIENCE), *labels])
        limits = (0, len(more.blocks) or 1), (0, 2**31), (-1, mdp.dynamics.n_states)
        require(
            all(_within(x, *ends) and len(x) == len(pair) for x, ends in zip(more[:3], limits, strict=True)),
            "trials",
        )
        require(
            more.columns.shape == (len(pair), len(more.names)) and np.isfinite(more.columns).all(), "outcomes"
        )
    independent = bool(text["independent"])
    return Decisions(
        n_pairs,
        *columns,
        subjects,
        independent,
        (),
        bound,
        ended=ended,
        experience=more,
        weight=_weight(arrays, role, len(pair)),
    )
