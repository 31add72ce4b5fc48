"""A tiny study with any of `scripts.features`: true values from the priors, data from the oracle, and its tables."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from irlx import Fit
from irlx.arrays import Floats
from scripts.features import Case
from scripts.oracle import (
    ACTIONS,
    COLUMNS,
    DESTINATIONS,
    STATES,
    A,
    Comparison,
    Episode,
    Oracle,
    S,
    Values,
)

# Where each action leads. `near` and the `far` of b and c can loop for ever, whatever the destination.
LEADS_TO = {
    "a": {"near": "a b", "far": "c d end"},
    "b": {"near": "a b", "far": "c"},
    "c": {"near": "c d", "far": "a b"},
    "d": {"near": "c d", "far": "a b end", "quit": "end"},
}
LENGTH, PATH_LENGTH, PATHS = (
    5,
    3,
    8,
)  # the most decisions in an episode and in a shown path; paths for each task
TRIES = 1000  # at a subject with finite values. A fit objects to a population that needs far fewer
NORMAL = {"name": "normal", "loc": 0.0, "scale": 1.0}


def oracle_for(case: Case, covariates: Floats, rng: np.random.Generator) -> Oracle:
    p = np.zeros((case.tasks, S, A, S))
    for state, actions in LEADS_TO.items():
        for action, onto in actions.items():
            places = [STATES.index(name) for name in onto.split()]
            p[:, STATES.index(state), ACTIONS.index(action), places] = rng.dirichlet(
                [4] * len(places), case.tasks
            )
    size = (case.tasks, 1 + A, S, A)
    features = np.stack([rng.uniform(0.5, 1.5, size), rng.normal(size=size)], axis=-1)
    return Oracle(case, p, features, covariates - covariates.mean(axis=0))


def _from_prior(oracle: Oracle, rng: np.random.Generator) -> Values:
    """All but the subjects' own. Fixed values are left out."""
    case, keys, k = oracle.case, oracle.case.keys, len(oracle.labels)
    prior, n = keys.get("prior", NORMAL), len(oracle.design)
    eta_prior = keys.get("eta_prior", {"shape": 1.0, "scale": 1.0} if "reward" in keys else None)
    each = (n,) if case.population == "separate" else (case.types,) if case.types > 1 else ()
    standard = rng.standard_t(prior["df"], (*each, k)) if "df" in prior else rng.normal(size=(*each, k))
    values: dict[str, Any] = {"weights": prior["loc"] + prior["scale"] * standard}
    values |= {"k": rng.lognormal(-1, 1)} if "discount" in keys else {}
    if case.is_greedy:
        values["epsilon"] = rng.uniform()
    elif eta_prior:
        shared = case.population in ("normal", "correlated")
        values["eta"] = rng.gamma(eta_prior["shape"], eta_prior["scale"], () if shared else each)
    for name, counts in {"gamma": (1, 1), "present_bias": (1, 1), "lapse": (1, 9)}.items():
        if keys.get(name) == "infer":
            values[name] = rng.beta(*counts)
    if case.comparisons and case.decisions:
        values["eta_ratio"] = abs(rng.standard_t(4))
    if case.ties:
        values["nu"] = 3 + rng.random()  # so that there are some
    steps = np.array([[oracle.design[:, 0].std()], [1.0]])  # a number's typical change, and a group's
    if case.types > 1:
        values["shares"] = rng.dirichlet(np.ones(case.types))
        if case.types_per == "step":
            rows = np.where(np.eye(case.types), 4, 2 / (case.types - 1))
            values["switching"] = np.array([rng.dirichlet(row) for row in rows])
        if case.covariates:
            values["share_effects"] = rng.normal(0, 1.5, (2, case.types)) / steps
    if case.population in ("normal", "correlated"):
        spreads = 1 if "reward" in keys and case.population == "normal" else k
        values["spread"] = prior["scale"] * np.abs(rng.standard_t(4, spreads))
        if case.covariates:
            values["effects"] = prior["scale"] * rng.standard_t(4, (2, k)) / steps
    if case.population == "correlated":  # those of a Wishart with k + 3 degrees of freedom are LKJ(2)
        rows = rng.normal(size=(k, k + 3))
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        values["correlation"] = (rows @ rows.T)[np.tril_indices(k, -1)]
    return {name: np.asarray(x) for name, x in values.items()}


def _finite(oracle: Oracle, theta: Floats, values: Values) -> Any:
    """(...) whether the rewards `theta` (..., k) have finite values."""
    futures = oracle.futures(theta.reshape(-1, theta.shape[-1]), oracle.gamma(values))
    return np.isfinite(futures).reshape(*theta.shape[:-1], -1).all(axis=-1)


def true_values(oracle: Oracle, rng: np.random.Generator) -> Values:
    """A draw from the prior, which is truncated to finite values. With no `prior` key it is standard normal."""
    case, n, k = oracle.case, len(oracle.design), len(oracle.labels)
    if case.population == "separate":
        values = _from_prior(oracle, rng)
        while not (kept := _finite(oracle, oracle.thetas(values)[0], values)).all():
            again = _from_prior(oracle, rng)
            for name in values.keys() & {"weights", "eta"}:
                values[name][~kept] = again[name][~kept]
        own = {f"subject_{name}": values.pop(name) for name in ("weights", "eta") if name in values}
        return values | own | {"weights": np.zeros((case.types, k))}  # separate subjects have no mean
    while not _finite(oracle, oracle.thetas(values := _from_prior(oracle, rng)), values).all():
        pass
    if not case.population:
        return values
    weights = np.atleast_2d(values["weights"])
    centres = np.tile(weights.mean(axis=0), (n, 1))
    if case.types_per == "subject":
        kinds = [rng.choice(case.types, p=oracle.type_chances(values, i)[0]) for i in range(n)]
        values["subject_type"], centres = np.array(kinds, float), weights[kinds]
    centres += oracle.design @ values["effects"] if case.covariates else 0
    correlation = np.eye(k)
    correlation[np.tril_indices(k, -1)] = values.get("correlation", 0)
    factor, kept = np.linalg.cholesky(correlation), np.zeros(n, bool)
    values["subject_weights"] = centres.copy()
    for _ in range(TRIES):
        drawn = centres + values["spread"] * (rng.normal(size=(n, k)) @ factor.T)
        values["subject_weights"][~kept] = drawn[~kept]
        if (kept := _finite(oracle, oracle.thetas(values), values).all(axis=1)).all():
            return values
    return true_values(oracle, rng)


def _walk(oracle: Oracle, episode: Episode, action: int, rng: np.random.Generator) -> None:
    episode.actions.append(action)
    episode.states.append(rng.choice(S, p=oracle.p[episode.task, episode.states[-1], action]))


def _empty_episodes(oracle: Oracle, number: int, each: int) -> list[Episode]:
    """Every task meets every destination, and every state is a start."""
    case, episodes = oracle.case, []
    for i in range(number):
        destination = i // 2 % 2 * case.destinations
        starts = [s for s in range(S - 1) if not case.destinations or s != DESTINATIONS[destination]]
        start = starts[(i + i // 4) % len(starts)]
        episodes.append(Episode(i // each * case.has_subjects, i % case.tasks, destination, [start], []))
    return episodes


def _shown_paths(oracle: Oracle, rng: np.random.Generator) -> list[Episode]:
    paths = [path._replace(subject=0, destination=0) for path in _empty_episodes(oracle, PATHS, PATHS)]
    for path in paths:
        for _ in range(rng.integers(PATH_LENGTH) + 1):
            if len(offered := np.flatnonzero(oracle.p[path.task, path.states[-1]].any(axis=1))):
                _walk(oracle, path, rng.choice(offered), rng)
    return paths


def simulate(
    oracle: Oracle, values: Values, each: int, paths: list[Episode], rng: np.random.Generator
) -> list[Episode | Comparison]:
    """`each` episodes for every subject, or LENGTH times as many occasions; and twice `each` answers about `paths`."""
    case, n, policies = oracle.case, len(oracle.design), oracle.policies(values)
    one_step, kinds = case.decisions == "choices", dict[tuple[str, int], int]()
    episodes = each * (LENGTH if one_step else 1)
    items: list[Episode | Comparison] = (
        [*_empty_episodes(oracle, n * episodes, episodes)] if case.decisions else []
    )
    for i in range(2 * each * n if paths else 0):
        first, second = rng.choice(len(paths), 2, replace=False)
        items.append(Comparison(i % n * case.has_subjects, paths[first], paths[second]))
    for number, item in enumerate(items):
        first, switching = oracle.type_chances(values, item.subject)
        kind = kinds.setdefault(chain := oracle.chain_of(number, item), rng.choice(len(first), p=first))
        if isinstance(item, Comparison):
            if (u := rng.random() - oracle.wins(values, item)[kind]) > 0:
                tie = case.ties and u < oracle.wins(values, item._replace(tie=True))[kind]
                items[number] = Comparison(item.subject, item.worse, item.better, tie)
            continue
        for step in range(1 if one_step else case.keys.get("horizon", LENGTH)):
            own = policies[item.subject, kind, item.task, item.destination]
            if not (chances := own[step % len(own), oracle.nodes(item)[-1]]).any():
                break
            _walk(oracle, item, rng.choice(A, p=chances), rng)
            kinds[chain] = kind = rng.choice(len(first), p=switching[kind])
    return items


@dataclass(frozen=True)
class TinyStudy:
    oracle: Oracle
    truth: Values
    covariates: Floats  # (subjects, 2) an age, and 1 for the second group
    paths: list[Episode]
    items: list[Episode | Comparison]
    held: list[Episode]

    @classmethod
    def of(cls, case: Case, seed: int, subjects: int = 4, each: int = 3) -> "TinyStudy":
        """With `each` episodes a subject. If the case has no subjects, one agent makes them all."""
        rng = np.random.default_rng(seed)
        covariates = np.c_[rng.uniform(20, 60, subjects).round(1), np.arange(subjects) % 2]
        oracle = oracle_for(case, covariates, rng)
        truth, paths = true_values(oracle, rng), _shown_paths(oracle, rng) if case.comparisons else []
        walker = replace(oracle, case=replace(case, decisions=case.decisions or "demos"))
        held = simulate(walker, truth, 1, [], rng) if case.holdout else []
        items = simulate(oracle, truth, each, paths, rng)
        return cls(oracle, truth, covariates, paths, items, [x for x in held if isinstance(x, Episode)])

    def _table(self, rows: list[dict[str, Any]]) -> pd.DataFrame:
        """Without the columns that the case has no use for."""
        case = self.oracle.case
        used = {
            "subject": case.has_subjects,
            "task": case.tasks > 1,
            "destination": case.destinations,
            "previous_action": "memory" in case.keys,
        }
        return pd.DataFrame(rows, columns=[name for name in rows[0] if used.get(name, True)])

    def _decisions(self, episodes: list[Episode]) -> pd.DataFrame:
        rows = []
        for i, (subject, task, destination, states, actions) in enumerate(episodes):
            who = {
                "subject": f"s{subject}",
                "task": f"t{task}",
                "destination": STATES[DESTINATIONS[destination]],
            }
            if self.oracle.case.decisions == "choices":
                for action in np.flatnonzero(self.oracle.p[task, states[0]].any(axis=1)):
                    columns = dict(
                        zip(COLUMNS, self.oracle.features[task, 0, states[0], action], strict=True)
                    )
                    option = {"state": f"o{i:03}", "action": ACTIONS[action], "chosen": action == actions[0]}
                    rows.append(who | option | columns)
            else:
                for state, name in zip(states, [*(ACTIONS[a] for a in actions), None], strict=True):
                    rows.append(who | {"episode": f"e{i:03}", "state": STATES[state], "action": name})
        return self._table(rows)

    def _world(self) -> dict[str, pd.DataFrame]:
        oracle, case = self.oracle, self.oracle.case
        transitions = [
            {"task": f"t{t}", "state": STATES[s], "action": ACTIONS[a], "next_state": STATES[onto]}
            | {"probability": oracle.p[t, s, a, onto]}
            for t, s, a, onto in np.argwhere(oracle.p)
        ]
        before = ("", *ACTIONS) if "memory" in case.keys else ("",)
        features = [
            {"task": f"t{t}", "state": STATES[s], "previous_action": previous, "action": ACTIONS[a]}
            | dict(zip(COLUMNS, oracle.features[t, m, s, a], strict=True))
            for (t, s, a), (m, previous) in product(np.argwhere(oracle.p.any(axis=3)), enumerate(before))
        ]
        tables = {} if case.decisions == "logs" else {"transitions": self._table(transitions)}
        return tables | ({} if "reward" in case.keys else {"features": self._table(features)})

    def _comparisons(self) -> dict[str, pd.DataFrame]:
        names = {id(path): f"p{i}" for i, path in enumerate(self.paths)}
        steps = [
            {"episode": names[id(path)], "task": f"t{path.task}", "state": STATES[state], "action": action}
            for path in self.paths
            for state, action in zip(path.states, [*(ACTIONS[a] for a in path.actions), None], strict=True)
        ]
        # With no demonstrations, only this table could hold a destination.
        bound = {} if self.oracle.case.decisions else {"destination": STATES[DESTINATIONS[0]]}
        ties = self.oracle.case.ties
        first, second = ("first", "second") if ties else ("better", "worse")
        answers = [
            {"subject": f"s{x.subject}", first: names[id(x.better)], second: names[id(x.worse)]}
            | bound
            | ({"winner": "tie" if x.tie else "first"} if ties else {})
            for x in self.items
            if isinstance(x, Comparison)
        ]
        return {"paths": self._table(steps), "comparisons": self._table(answers)}

    def arguments(self, **method: Any) -> dict[str, Any]:
        """For `irlx.fit`, with those fields of `hmc` unless the case has another method."""
        case = self.oracle.case
        found: dict[str, Any] = {"method": {"name": "hmc", **method}, "threads": 1} | case.keys
        if case.decisions != "choices":
            found |= self._world() | {"terminal": [STATES[-1]]}
        if case.decisions:
            table = self._decisions([x for x in self.items if isinstance(x, Episode)])
            found["choices" if case.decisions == "choices" else "demos"] = table
        if case.holdout:
            found["holdout"] = self._decisions(self.held)
        if case.covariates:
            rows = [(f"s{i}", age, "xy"[int(group)]) for i, (age, group) in enumerate(self.covariates)]
            found["subjects"] = pd.DataFrame(rows, columns=["subject", "age", "group"])
        return found | (self._comparisons() if case.comparisons else {})

    def oracle_of(self, fit: Fit) -> Oracle:
        """With the transitions that the fit estimated, if it did."""
        if fit.transitions is None:
            return self.oracle
        p = np.zeros_like(self.oracle.p)
        for row in fit.transitions.to_dict("records"):
            where = STATES.index(row["state"]), ACTIONS.index(row["action"]), STATES.index(row["next_state"])
            p[int(row.get("task", "t0")[1:]), *where] = row["probability"]
        return replace(self.oracle, p=p)


def draws_of(fit: Fit, oracle: Oracle) -> Values:
    """(draw, ...) in the oracle's order of the weights. A fit without draws gives its estimate as one."""
    table = fit.rewards if fit.weights is None else fit.weights
    if "model" in oracle.case.keys:
        return _of_written(fit, [0, 1])
    columns = ["previous_action", "state", "action"] if fit.weights is None else ["feature"]
    labels = list(
        dict.fromkeys(map(tuple, table.reindex(columns=columns).astype(object).fillna("").to_numpy()))
    )
    assert sorted(labels) == sorted(oracle.labels), "the fit has other weights than the oracle"
    order = [labels.index(label) for label in oracle.labels]
    if oracle.case.is_written:
        return _of_written(fit, order)
    draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in fit.draws.items()} or {
        "weights": table["mean"].to_numpy()[None],
        "log_likelihood": np.array([fit.summary["log_likelihood"]]),
    }
    draws = _unshifted(fit, {"weights" if name == "rewards" else name: x for name, x in draws.items()})
    for name in draws.keys() & {"weights", "subject_weights", "effects", "spread"}:
        draws[name] = draws[name][..., order] if draws[name].shape[-1] > 1 else draws[name]
    if "correlation" in draws:
        square, lower = (
            np.zeros((len(draws["weights"]), len(order), len(order))),
            np.tril_indices(len(order), -1),
        )
        square[:, *lower] = draws["correlation"]
        draws["correlation"] = (square + square.swapaxes(1, 2))[:, order][:, :, order][:, *lower]
    return draws


def _of_written(fit: Fit, order: list[int]) -> Values:
    """Its first parameters are the weights, and the agent's numbers follow them."""
    written, estimate = fit.belief.written, np.array(fit.summary["estimate"])[None]
    assert written
    draws = {
        name: x.reshape(-1, *x.shape[2:])
        for name, x in fit.draws.items()
        if name not in ("parameters", "population")
    }
    draws = _unshifted(
        fit, draws or {"weights": estimate, "log_likelihood": np.array([fit.summary["log_likelihood"]])}
    )
    for name in (name for name in written.of_agent if written.fixed(name) is None):
        (term,), each = written.terms_of(name), written.value(name, draws["weights"])
        draws[name] = each if term.by_type or each.ndim == 1 else each[:, 0]
        if term.by_subject:
            draws[f"subject_{name}"] = written.value(name, draws["subject_weights"])
    return draws | {
        name: written.natural(draws[name])[..., order]
        for name in draws.keys() & {"weights", "subject_weights"}
    }


def _unshifted(fit: Fit, draws: Values) -> Values:
    """The draws under the estimated transitions, before their uncertainty moved each by a row of shifts."""
    if "transitions" not in draws:
        return draws
    row = draws.pop("transitions").astype(int)
    for name in (name for name in draws if f"shift.{name}" in fit.arrays):
        shift = fit.arrays[f"shift.{name}"][row]
        if name in ("gamma", "present_bias", "lapse", "epsilon"):
            draws[name] = expit(logit(draws[name]) + shift)
        elif name in ("eta", "subject_eta", "eta_ratio", "nu", "spread"):
            draws[name] = draws[name] * np.exp(shift)
        else:
            draws[name] = draws[name] + shift
    return draws
