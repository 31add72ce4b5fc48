"""How often the checks of each kind of fit raise a false alarm, and how often they catch a real fault.

Each problem is a small random MDP, or a table of menus, with one feature of three levels. The data come from the
assumed agent, simulated densely here. With a fault, the agent repeats its last choice in a state, grows less noisy
over its record, or values the middle level off the line.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import binom
from threadpoolctl import threadpool_limits

import irlx
from irlx.arrays import Floats, Ints
from scripts.uses import AXES, GAMMA, Case, optimal_q, random_transitions

FAULTS = ("dependence", "drift", "levels")  # named by the check that should fail
HABIT, GROWTH, BEND = 1.0, 6.0, 1.5  # log-odds; the last eta over the first; reward
RATE, POWER = 0.01, 0.5  # wanted of each kind; and for each fault, of all kinds together
SUBJECTS = 8
SHORT = {
    "name": "hmc",
    "chains": 2,
    "samples": 300,
    "burn_in": 150,
    "max_samples": 0,
}  # a check needs few draws
Rng = np.random.Generator
Faults = tuple[str, ...]
Keys = dict[str, Any]  # of irlx.fit


class Agents(NamedTuple):
    weights: Floats  # (agents, 2)
    who: Callable[[int, int], int]  # the agent that acts for a subject in an episode
    faults: Faults

    def rewards(self, features: Floats) -> Floats:
        """(agents, ...) from `features` (..., 2)."""
        bend = BEND * ("levels" in self.faults) * (features[..., 0] == 1)
        return np.moveaxis(features @ self.weights.T, -1, 0) + bend

    def choose(self, q: Floats, last: int, time: float, rng: Rng) -> int:
        """`time` runs from 0 to 1 over the subject's record."""
        q = q * GROWTH ** ((time - 0.5) * ("drift" in self.faults))
        habit = HABIT * ("dependence" in self.faults) * (np.arange(len(q)) == last)
        return int(np.argmax(q + habit + rng.gumbel(size=len(q))))


def _features(shape: tuple[int, int], rng: Rng) -> Floats:
    levels = rng.permutation(np.arange(np.prod(shape)) % 3).reshape(shape)
    return np.stack([levels, rng.normal(size=shape)], axis=-1)


def _draw(chances: Floats, rng: Rng) -> int:
    return int(np.searchsorted(np.cumsum(chances)[:-1], rng.random()))


def _slippery_grid(side: int = 3) -> Floats:
    p = np.zeros((side**2, 4, side**2))
    for row, column, move in np.ndindex(side, side, 4):
        onto = np.clip(np.add([row, column], [(-1, 0), (0, 1), (1, 0), (0, -1)][move]), 0, side - 1) @ [
            side,
            1,
        ]
        p[row * side + column, :, onto] += 0.05 + 0.8 * np.eye(4)[move]
    return p


def _case(rng: Rng, grid: bool = False) -> Case:
    """Episodes never end, or may end after some steps, or after any."""
    states, endings = int(rng.integers(5, 9)), rng.integers(3)
    p = _slippery_grid() if grid else random_transitions(states, int(rng.integers(2, 4)), rng)
    if endings == 2 and not grid:
        p = 0.95 * p + 0.05 * np.eye(states)[-1]
    return Case(p, [len(p) - 1] if endings else [], _features(p.shape[:2], rng), np.empty(0), 1.0, {})


def walks(case: Case, agents: Agents, cuts: Ints, soft: bool, rng: Rng) -> pd.DataFrame:
    """An episode for each of `cuts` (subjects, episodes). Its last row has no action."""
    qs = [optimal_q(case._replace(reward=reward), case.p, soft) for reward in agents.rewards(case.features)]
    rows: list[tuple[int, int, int, int | None]] = []
    for subject, own in enumerate(cuts):
        last = np.full(len(case.p), -1)
        for episode, cut in enumerate(own):
            q, state = qs[agents.who(subject, episode)], 0
            for step in range(cut):
                last[state] = agents.choose(q[state], last[state], (episode + step / cut) / len(own), rng)
                rows.append((subject, episode, state, int(last[state])))
                if (state := _draw(case.p[state, last[state]], rng)) in case.terminal:
                    break
            rows.append((subject, episode, state, None))
    return pd.DataFrame(rows, columns=["subject", "episode", "state", "action"]).astype("Int64")


def _menus(agents: Agents, subjects: int, features: Floats, rng: Rng) -> pd.DataFrame:
    """Each subject meets an equal part of the menus `features` (occasions, options, 2), in turn."""
    (occasions, options), rewards, chosen, last = features.shape[:2], agents.rewards(features), [], -1
    for i in range(occasions):
        subject, turn = divmod(i, each := occasions // subjects)
        last = agents.choose(rewards[agents.who(subject, turn), i], last if turn else -1, turn / each, rng)
        chosen.append(np.arange(options) == last)
    state, action = np.divmod(np.arange(occasions * options), options)
    columns = {"subject": state // each, "state": state, "action": action, "chosen": np.ravel(chosen)}
    return pd.DataFrame(columns | {"level": features[..., 0].ravel(), "x": features[..., 1].ravel()})


def _world(case: Case, tabular: bool = False) -> Keys:
    mdp = irlx.from_arrays(case.p, axes=AXES, terminal=case.terminal)
    return {"transitions": mdp, "gamma": GAMMA} | ({} if tabular else {"features": case.features})


def one_agent(faults: Faults, rng: Rng) -> Agents:
    return Agents(rng.normal(size=(1, 2)), lambda *_: 0, faults)


def _cuts(subjects: int, episodes: int, rng: Rng) -> Ints:
    """At one time, or at random ones."""
    return rng.integers(rng.choice([1, 20]), 21, (subjects, episodes))


def paths(faults: Faults, rng: Rng, method: str = "hmc") -> Keys:
    """Half of the tables lack the last rows, which show whether an episode ended."""
    case, subjects = _case(rng), rng.choice([1, SUBJECTS])
    cuts = _cuts(subjects, 80 // subjects, rng) if case.terminal or rng.integers(2) else np.array([[600]])
    demos = walks(case, one_agent(faults, rng), cuts, method == "maxent", rng)
    keys = _world(case, tabular="levels" not in faults and bool(rng.integers(2)))
    return keys | {
        "demos": demos.dropna() if rng.integers(2) else demos,
        "method": method,
        "population": "pooled",
    }


def counts(faults: Faults, rng: Rng) -> Keys:
    """Of each pair of an MDP, or of each option of a few menus."""
    agents, method = one_agent(faults, rng), str(rng.choice(["hmc", "maxent"]))
    if rng.integers(2):
        case = _case(rng)
        q = optimal_q(case._replace(reward=agents.rewards(case.features)[0]), case.p, method == "maxent")
        seen = rng.multinomial(rng.integers(5, 200, len(q)), softmax(q, axis=1))
        seen[case.terminal] = 0
        return _world(case) | {"counts": seen, "method": method}
    features = _features((12, 3), rng)
    seen = rng.multinomial(rng.integers(5, 200, 12), softmax(agents.rewards(features)[0], axis=1))
    rows = [
        (f"{menu} {taken}", option, option == taken, seen[menu, taken], *features[menu, option])
        for menu, taken in np.argwhere(seen)
        for option in range(3)
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "chosen", "count", "level", "x"])
    return {"choices": table, "method": method}


def choices(faults: Faults, rng: Rng) -> Keys:
    """New menus each time, or a few that recur."""
    features = _features((320, int(rng.integers(2, 5))), rng)
    features = features[rng.integers(12, size=320)] if rng.integers(2) else features
    table = _menus(one_agent(faults, rng), rng.choice([1, SUBJECTS]), features, rng)
    return {"choices": table, "method": str(rng.choice(["hmc", "maxent"])), "population": "pooled"}


def logs(faults: Faults, rng: Rng) -> Keys:
    """Of a random MDP or a slippery grid, whose transitions are not given."""
    case = _case(rng, grid=bool(rng.integers(2)))
    demos = walks(case, one_agent(faults, rng), _cuts(1, 80, rng), False, rng).drop(columns="subject")
    state, action = np.divmod(np.arange(case.features[..., 0].size), case.p.shape[1])
    features = pd.DataFrame({"state": state, "action": action})
    features[["level", "x"]] = case.features.reshape(-1, 2)
    terminal = [end for end in case.terminal if (demos["state"] == end).any()]
    return {"demos": demos, "features": features, "terminal": terminal, "gamma": GAMMA, "method": SHORT}


def _several(agents: Agents, rng: Rng, may_be_menus: bool = True) -> Keys:
    if may_be_menus and rng.integers(2):
        return {"choices": _menus(agents, SUBJECTS, _features((320, 3), rng), rng)}
    case = _case(rng)
    return _world(case) | {"demos": walks(case, agents, _cuts(SUBJECTS, 8, rng), False, rng)}


def population(faults: Faults, rng: Rng) -> Keys:
    weights = rng.normal(size=2) + 0.5 * rng.normal(size=(SUBJECTS, 2))
    return _several(Agents(weights, lambda subject, _: subject, faults), rng) | {"method": SHORT}


def types(faults: Faults, rng: Rng) -> Keys:
    """Two, with opposite tastes for the second feature, for each subject or each episode."""
    weights, per_episode = np.c_[rng.normal(size=2), [1.5, -1.5]], bool(rng.integers(2))
    labels = rng.integers(2, size=(SUBJECTS, 8))
    agents = Agents(weights, lambda subject, episode: labels[subject, episode * per_episode], faults)
    keys = {"types": 2, "types_per": "episode" if per_episode else "subject", "method": SHORT}
    return _several(agents, rng, may_be_menus=not per_episode) | keys


KINDS: dict[str, Callable[[Faults, Rng], Keys]] = {
    "paths": paths,
    "maxent": partial(paths, method="maxent"),
    "counts": counts,
    "choices": choices,
    "population": population,
    "logs": logs,
    "types": types,
}


def failed(kind: str, faults: Faults, seed: int, **keys: Any) -> list[str] | None:
    """The checks that fail, or None if the data are refused."""
    keys = KINDS[kind](faults, np.random.default_rng(seed)) | keys
    try:
        with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
            fit = irlx.fit(**keys, seed=seed, threads=1)
    except irlx.InputError as error:
        print(f"  {kind} {seed} was refused: {error}", flush=True)
        return None
    return [check["name"] for check in fit.summary["checks"] if not check["passed"]]


def _run(kind: str, fault: str | None, seeds: range, pool: ProcessPoolExecutor) -> tuple[int, int]:
    """How many fits raised an alarm, or with a `fault` the right one, and how many there were."""
    found = []
    for seed, names in zip(
        seeds, pool.map(partial(failed, kind, (fault,) if fault else ()), seeds), strict=True
    ):
        print(f"  {kind} {fault or 'right'} {seed}: {' '.join(names or ['-'])}", file=sys.stderr, flush=True)
        found += [] if names is None else [names]
    hits = sum(fault in names if fault else bool(names) for names in found)
    which = dict(Counter(name for names in found for name in names))
    print(
        f"{kind}, {f'{fault} caught' if fault else 'false alarms'}: {hits} of {len(found)} {which}",
        flush=True,
    )
    return hits, len(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--problems", type=int, default=200, help="of each kind, from the model")
    parser.add_argument("--faulty", type=int, default=10, help="of each kind, with each fault")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    sizes = {None: options.problems} | dict.fromkeys(FAULTS, options.faulty)
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        found = {
            (kind, fault): _run(kind, fault, range(options.first_seed, options.first_seed + size), pool)
            for kind in options.kinds
            for fault, size in sizes.items()
            if size and (kind != "counts" or fault in (None, "levels"))  # counts have no order
        }
    # A kind has too many false alarms if RATE would give as many less than once in a hundred runs.
    noisy = [binom.sf(hits - 1, n, RATE) < 0.01 for (_, fault), (hits, n) in found.items() if not fault]
    caught = [
        np.sum([x for (_, own), x in found.items() if own == fault] or [(0, 0)], axis=0) for fault in FAULTS
    ]
    sys.exit(any(noisy) or any(hits < POWER * n for hits, n in caught))


if __name__ == "__main__":
    main()
