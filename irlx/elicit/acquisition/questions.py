"""The questions that could be asked: what to do in a state, or which of two made-up paths is better."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.paths import Paths, Returns, gaps_between
from irlx.elicit.acquisition.outlook import Outlook
from irlx.elicit.acquisition.rules import Pool, Rule, held_out_value, ranked, unlike
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.model.comparisons import sharpness

Kind = Literal["action", "comparison"]
LONGEST = 6  # actions in a path, which a person must read
STARTS, FROM_EACH = 12, 4
ONE_STEP_PATHS = 45
FEWEST_PLANNED = 20  # questions
TIE = 2


class Question(NamedTuple):
    state: int = -1
    paths: Paths | None = None  # the two to compare, in place of a state
    score: float = 0.0

    @property
    def key(self) -> Hashable:
        """Equal for the same question, in either order."""
        return frozenset(self.paths.keys()) if self.paths else self.state


class Answer(NamedTuple):
    question: Question
    pick: int | None  # a pair; or 0 or 1 for the better path, or TIE; or None if the question was skipped


def answered(answers: list[Answer]) -> int:
    """How many were not skipped."""
    return sum(answer.pick is not None for answer in answers)


def _best_pairs(dynamics: Dynamics, q: Floats) -> Ints:
    """(..., S) from (..., n)."""
    places = np.where(q == dynamics.max_by_state(q)[..., dynamics.state], np.arange(q.shape[-1]), -1)
    return np.maximum.reduceat(places, dynamics.first_pair[:-1], axis=-1)


def _walk(dynamics: Dynamics, plans: Ints, state: Ints, length: int, rng: np.random.Generator) -> Paths:
    """One path for each row of `plans` (paths, S), ending in a row for where it led."""
    outcomes, path, rows = dynamics.outcomes(), np.arange(len(state)), []
    before = np.r_[0, np.cumsum(outcomes.data)]
    for left in reversed(range(length)):
        pair = plans[path, state]
        low, high = outcomes.indptr[pair], outcomes.indptr[pair + 1]
        entry = np.clip(np.searchsorted(before, before[low] + rng.random(len(pair))) - 1, low, high - 1)
        ended, onto = np.divmod(outcomes.indices[entry], dynamics.n_states)
        stops = (ended > 0) | dynamics.terminal[onto] | (left == 0)
        rows += [(path, state, pair), (path[stops], onto[stops], np.full(stops.sum(), -1))]
        path, state = path[~stops], onto[~stops]
    columns = np.concatenate(rows, axis=1).astype(np.int64)
    return Paths(*columns[:, np.argsort(columns[0], kind="stable")])


def made_up(outlook: Outlook, openers: Ints, rng: np.random.Generator) -> Paths:
    """From each of some starts: by the recommended policy, by those of two draws, and by a random one."""
    dynamics, gamma = outlook.planner.dynamics, outlook.planner.gamma
    picks = rng.choice(len(outlook.share), STARTS * FROM_EACH, p=outlook.share)
    q = outlook.planner.optimal_q(outlook.problem.basis.reward(outlook.draws["weights"][picks]))
    q[::FROM_EACH], q[1::FROM_EACH] = outlook.policy, rng.random((STARTS, dynamics.n_pairs))
    plans, state = _best_pairs(dynamics, q), np.resize(rng.permutation(openers), STARTS).repeat(FROM_EACH)
    if gamma > 0:
        return _walk(dynamics, plans, state, int(np.clip(np.ceil(1 / (1.001 - gamma)), 2, LONGEST)), rng)
    others = rng.permutation(np.flatnonzero(np.isin(dynamics.state, openers)))[:ONE_STEP_PATHS]
    pair = np.array(list(dict.fromkeys(np.r_[plans[np.arange(len(state)), state], others])))[:ONE_STEP_PATHS]
    return Paths(np.arange(len(pair)), dynamics.state[pair], pair)


@dataclass(frozen=True, eq=False)
class Asker:
    openers: Ints  # the states in which paths may begin
    returns: Returns
    work: float = 1e6  # that the values may take: plans times their cost
    held_out: bool = False  # whether the scores are for a reader, and so must not be flattered by chance
    returns_at: Callable[[float], Returns] | None = None  # any gamma, for draws that each have their own

    def best(
        self,
        outlook: Outlook,
        kind: Kind,
        rng: np.random.Generator,
        rule: Rule = "value",
        number: int = 1,
        avoid: Collection[Hashable] = (),
    ) -> list[Question]:
        """At most `number`, best first and no two alike, without those whose keys are to be avoided."""
        if kind == "action":
            first = outlook.planner.dynamics.first_pair
            states = np.array([s for s in np.flatnonzero(np.diff(first) > 1) if s not in avoid], int)
            pool = Pool(outlook.choices, first).take(states)
        else:
            paths = made_up(outlook, self.openers, rng)
            sides, pool = self._comparisons(outlook, paths, avoid, rng)
        if not pool.size:
            return []
        cost = outlook.planner.cost + 2000 * (kind != "action")
        affordable = self.work * pool.size / pool.first[-1] / cost
        if self.held_out:  # by halves, as neighbouring draws are alike
            halves = slice(len(outlook.share) // 2), slice(len(outlook.share) // 2, None)
            outlook, scorer = map(outlook.part, halves)
            pool, again = [Pool(pool.chances[half], pool.first) for half in halves]
        which, scores = ranked(outlook, pool, rule, int(max(affordable, FEWEST_PLANNED * number)), rng)
        picked = unlike(outlook, pool.take(which), scores, number) if number > 1 else np.zeros(1, np.int64)
        which, scores = which[picked], scores[picked]
        if self.held_out and len(which):
            scores = held_out_value(outlook, pool.take(which), scorer, again.take(which)).clip(0)
        ranking = sorted(zip(which, scores.tolist(), strict=True), key=lambda both: -both[1])
        if kind == "action":
            return [Question(int(states[i]), None, score) for i, score in ranking]
        return [Question(-1, paths.take(sides[i]), score) for i, score in ranking]

    def _comparisons(
        self, outlook: Outlook, paths: Paths, avoid: Collection[Hashable], rng: np.random.Generator
    ) -> tuple[Ints, Pool]:
        """(m, 2) every two `paths` whose returns can differ, in a random order lest the first be favoured."""
        keys, returns = paths.keys(), self.returns(paths)
        distinct = rng.permutation(list({key: i for i, key in enumerate(keys)}.values()))
        sides = distinct[np.c_[np.triu_indices(len(distinct), 1)]]
        kept = np.diff(gaps_between(returns, *sides.T).indptr) > 0
        if avoid:
            kept &= np.array([frozenset((keys[a], keys[b])) not in avoid for a, b in sides], bool)
        sides = sides[kept]
        halves = self._totals(paths, returns, outlook.draws) * sharpness(outlook.draws) / 2
        chances = np.empty((len(sides), 2, len(outlook.share)))
        for both, (first, second) in zip(chances, sides, strict=True):  # a row at a time stays in the cache
            np.tanh(halves[first] - halves[second], out=both[0])
        np.negative(chances[:, 0], out=chances[:, 1])
        chances += 1
        chances /= 2
        if (problem := outlook.problem).model.responses:
            meant, values = np.log(chances.T + 1e-300), problem.parameters.values(**outlook.draws)
            seen = problem.respond(meant.reshape(len(meant), -1), np.array(0.5), values)
            chances[...] = np.exp(seen).reshape(meant.shape).T
        return sides, Pool(chances.reshape(-1, len(outlook.share)).T, 2 * np.arange(len(sides) + 1))

    def _totals(self, paths: Paths, returns: sparse.csr_array, draws: Values) -> Floats:
        """(paths, draw) their returns. Each is a polynomial in gamma, so a few gammas give it exactly at all."""
        if not (self.returns_at and "gamma" in draws):
            return returns @ draws["weights"].T
        nodes = np.linspace(0, 1, paths.step.max() + 2)
        shares = np.linalg.solve(np.vander(nodes).T, np.vander(draws["gamma"], len(nodes)).T)
        each = [self.returns_at(gamma)(paths) @ draws["weights"].T for gamma in nodes]
        return np.einsum("gpd,gd->pd", each, shares)

    def gap(self, paths: Paths, better: int) -> sparse.csr_array:
        """(1, k) for the answer that this one of the two is better. For a TIE either serves."""
        return gaps_between(self.returns(paths), np.array([better % 2]), np.array([1 - better % 2]))
