"""A conversation's questions and standing in the user's labels, and the meaning of what they type."""

from typing import Literal, NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.data.labels import Labels
from irlx.elicit.acquisition.outlook import Standing
from irlx.elicit.acquisition.questions import TIE, Question
from irlx.elicit.ask import LABEL, in_words
from irlx.elicit.conversation.topic import Topic
from irlx.report.rows import chance
from irlx.text import grid, listed, short, wrap

Command = Literal["skip", "undo", "quit"]
COMMANDS: tuple[Command, ...] = ("skip", "undo", "quit")
STATES_SHOWN = 5
SAME = "about the same"


class Card(NamedTuple):
    """One answer, as it is shown."""

    label: str
    details: list[tuple[str, str]]
    pick: int


def cards(topic: Topic, question: Question) -> tuple[str, list[Card]]:
    """The question, and its answers but for a tie."""
    mdp, paths = topic.mdp, question.paths
    if paths and not topic.study.items:
        return "Which is better?", [Card(steps, [], i) for i, steps in enumerate(in_words(paths, mdp))]
    pairs = paths.pair if paths else np.arange(*mdp.dynamics.first_pair[question.state : question.state + 2])
    details = [
        [] if topic.shown is None else list(zip(topic.shown, topic.shown.iloc[pair], strict=True))
        for pair in pairs
    ]
    each = zip(
        mdp.actions.take(mdp.dynamics.action[pairs]),
        details,
        range(2) if paths else pairs.tolist(),
        strict=True,
    )
    where = (
        "Which would you choose?"
        if topic.grid
        else f"What would you do in {short(mdp.states[question.state], LABEL)}?"
    )
    return "Which is better?" if paths else where, [Card(*one) for one in each]


class Posed(NamedTuple):
    lines: list[str]
    labels: Labels  # of the answers
    keys: list[str]  # shorter ways to type them, if no label could be mistaken for one
    picks: list[int]
    ties: bool = False  # whether the last label is SAME

    @property
    def prompt(self) -> str:
        """A command that is also a label needs a slash."""
        commands = [word if self.labels.number(word) < 0 else f"/{word}" for word in COMMANDS]
        ways = " or ".join(self.keys) if len(self.keys) == 2 else "its number" if self.keys else "its name"
        return f"Type {ways}{', or = for ' + SAME if self.ties else ''} (or {', '.join(commands)}): "

    def meaning(self, typed: str) -> int | Command | None:
        """The place of an answer, a command, or None for a slip."""
        if (place := self.labels.number(typed)) >= 0:
            return place
        if (word := typed.strip().casefold()) in ("=", "same", "tie") and self.ties:
            return TIE
        if word in self.keys:
            return self.keys.index(word)
        return next((command for command in COMMANDS if word.removeprefix("/") == command), None)


def _keys(count: int, labels: Labels) -> list[str]:
    for keys in ([str(i + 1) for i in range(count)], list("abcdefghijklmnopqrstuvwxyz"[:count])):
        if len(keys) == count and all(labels.number(key) < 0 for key in keys):
            return [] if keys[0] == "a" and count > 2 else keys
    return []


def pose(topic: Topic, question: Question) -> Posed:
    (title, each), ties = cards(topic, question), question.paths is not None
    labels, picks = Labels(card.label for card in each), [card.pick for card in each] + [TIE] * ties
    if ties and not topic.study.items:
        lines = [f"  {line}" for line in _keyed(["1", "2"], list(labels.names))]
        return Posed([title, *lines], Labels(["1", "2", f"({SAME})"]), ["1", "2"], picks, ties)
    keys = _keys(len(each), labels if topic.grid else topic.mdp.actions)
    names = _keyed(keys, _short(labels))
    rows = [
        [short(row[0][0]), *(short(text, LABEL) for _, text in row)]
        for row in zip(*(card.details for card in each), strict=True)
    ]
    lines = grid(title, [["", *names], *rows]) if rows else [title, *(f"  {name}" for name in names)]
    return Posed(lines, Labels([*labels.names, *[f"({SAME})"] * ties]), keys, picks, ties)


def _short(labels: Labels) -> list[str]:
    return [short(name, LABEL) for name in labels.names]


def _keyed(keys: list[str], texts: list[str]) -> list[str]:
    return [f"[{key}] {text}" for key, text in zip(keys, texts, strict=True)] if keys else texts


def standing_in_words(topic: Topic, policy: Floats, standing: Standing) -> str:
    """The states whose best action is surest come first."""
    mdp, dynamics = topic.mdp, topic.mdp.dynamics
    pairs = np.flatnonzero((policy > 0) & (np.diff(dynamics.first_pair) > 1)[dynamics.state])
    pairs = pairs[np.unique(dynamics.state[pairs], return_index=True)[1]]
    choices = [
        short(mdp.actions[dynamics.action[pair]], LABEL)
        + ("" if topic.study.items else f" in {short(mdp.states[dynamics.state[pair]], LABEL)}")
        + f" ({chance(standing.p_optimal[pair])} sure)"
        for pair in pairs[np.argsort(-standing.p_optimal[pairs], kind="stable")]
    ]
    return wrap(
        f"Best so far: {listed(choices, most=STATES_SHOWN)}. Regret bound: {standing.bound:.3g}. It is expected to "
        f"lose {standing.regret:.3g}, and a random choice {standing.stake:.3g}."
    )


def estimates_in_words(topic: Topic, shares: Floats) -> str:
    """Under those `shares` of the grid's draws."""
    written, said = topic.problem.model.written, []
    assert written and topic.grid
    for one in (one for one in written.parameters if written.fixed(one.name) is None):
        x = written.value(one.name, topic.grid.weights)
        low, middle, high = np.quantile(x, [0.05, 0.5, 0.95], weights=shares, method="inverted_cdf")
        said.append(f"{one.name} {middle:.3g} ({low:.3g} to {high:.3g})")
    rough = " These are rough: the fit will be exact." * bool(shares @ shares > 0.02)
    return wrap(f"So far, with 90% intervals: {', '.join(said)}.{rough}")
