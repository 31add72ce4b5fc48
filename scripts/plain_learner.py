"""A learner as a plain loop over labels. It shares nothing with irlx."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

USUAL = {
    "trace": 0.0,
    "planning": 0.0,
    "forgetting": 0.0,
    "initial": 0.0,
    "gamma": 0.0,
    "eta": 1.0,
    "lapse": 0.0,
}
Moves = Mapping[
    Any, Mapping[Any, Mapping[Any, float]]
]  # by state, action and next state. An ending has no entry


class Step(NamedTuple):
    state: Hashable
    action: Hashable
    outcome: Any
    onto: Hashable


class PlainLearner:
    """Its parameters `p` may be arrays of one shape, for many learners at once, and may change between episodes."""

    def __init__(
        self, moves: Moves, sarsa: bool = False, bias: Callable[..., Any] | None = None, **p: Any
    ) -> None:
        self.moves, self.sarsa, self.bias, self.p = moves, sarsa, bias, USUAL | p
        initial = self.p["initial"] + 0 * sum(self.p.values())
        self.q: dict[Any, Any] = defaultdict(lambda: initial)
        self.own: dict[Any, Any] = defaultdict(float)
        self.tries: dict[Any, int] = defaultdict(int)
        self.last: dict[Any, Any] = {}
        self.eligible: dict[Any, Any] = {}
        self.waiting: Step | None = None
        self.errors: list[Any] = []

    def best(self, state: Hashable) -> Any:
        return (
            np.max([self.q[state, action] for action in self.moves[state]], axis=0)
            if state in self.moves
            else 0
        )

    def values(self, state: Hashable) -> Any:
        found, p = [], self.p
        for action, onto in self.moves[state].items():
            ahead = self.own[state, action] + p["gamma"] * sum(x * self.best(s) for s, x in onto.items())
            share = p["planning"] * any(s in self.moves for s in onto)
            found.append((1 - share) * self.q[state, action] + share * ahead)
        return np.array(found)

    def chances(self, state: Hashable) -> Any:
        """Of each of its actions, on the first axis."""
        odds = self.p["eta"] * self.values(state)
        for i, action in enumerate(self.moves[state] if self.bias else ()):
            assert self.bias
            opens = not (self.eligible or self.waiting)
            odds[i] += self.bias(
                state, action, self.last.get(state) == action, self.tries[state, action], opens
            )
        odds = np.exp(odds - odds.max(axis=0))
        return (1 - self.p["lapse"]) * odds / odds.sum(axis=0) + self.p["lapse"] / len(odds)

    def _learn(self, step: Step, later: Any) -> None:
        p, pair = self.p, step[:2]

        def moved(error: Any) -> Any:
            return error * np.where(error < 0, p.get("rate_down", p["rate"]), p["rate"])

        self.errors.append(error := step.outcome + p["gamma"] * later - self.q[pair])
        self.eligible = {other: x * p["gamma"] * p["trace"] for other, x in self.eligible.items()} | {pair: 1}
        for other, x in self.eligible.items():
            self.q[other] = self.q[other] + x * moved(error)
        for other in ((step.state, action) for action in self.moves[step.state] if action != step.action):
            self.q[other] = self.q[other] + p["forgetting"] * (p["initial"] - self.q[other])
        self.own[pair] = self.own[pair] + moved(step.outcome - self.own[pair])

    def take(self, step: Step, is_last: bool) -> None:
        """After the choice."""
        if self.waiting:
            self._learn(self.waiting, self.q[step[:2]])
        self.waiting = step if self.sarsa and not is_last else None
        if not self.waiting:
            self._learn(step, self.best(step.onto))
        self.last[step.state], self.tries[step[:2]] = step.action, self.tries[step[:2]] + 1
        self.eligible = {} if is_last else self.eligible

    def follow(self, episodes: Iterable[Sequence[Step]]) -> Any:
        """The chance of each step's action, on the first axis."""
        found = []
        for steps in episodes:
            for t, step in enumerate(steps, 1):
                found.append(self.chances(step.state)[list(self.moves[step.state]).index(step.action)])
                self.take(step, t == len(steps))
        return np.array(found)

    def play(
        self, state: Hashable, most: int, outcome: Callable[..., Any], rng: np.random.Generator
    ) -> list[Step]:
        """One episode. `outcome` takes a state, an action and the next state."""
        steps: list[Step] = []
        while state in self.moves and len(steps) < most:
            action = list(self.moves[state])[np.argmax(np.cumsum(self.chances(state)) > rng.random())]
            chances = self.moves[state][action]
            onto = list(chances)[np.argmax(np.cumsum(list(chances.values())) > rng.random())]
            steps.append(Step(state, action, outcome(state, action, onto), onto))
            self.take(steps[-1], len(steps) == most or onto not in self.moves)
            state = onto
        return steps
