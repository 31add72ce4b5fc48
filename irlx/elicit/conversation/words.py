"""A conversation's questions and standing in the user's labels, and the meaning of what they type."""

from typing import Literal, NamedTuple

import numpy as np

from irlx.arrays import Floats
from irlx.data.labels import Labels
from irlx.elicit.acquisition.outlook import Standing
from irlx.elicit.acquisition.questions import Question
from irlx.elicit.ask import LABEL, in_words
from irlx.elicit.conversation.topic import Topic
from irlx.text import grid, listed, number, short, wrap

Command = Literal["skip", "undo", "quit"]
COMMANDS: tuple[Command, ...] = ("skip", "undo", "quit")
STATES_SHOWN = 5


class Posed(NamedTuple):
    lines: list[str]
    labels: Labels  # of the answers
    keys: list[str]  # shorter ways to type them, if no label could be mistaken for one
    picks: list[int]

    @property
    def prompt(self) -> str:
        """A command that is also a label needs a slash."""
        commands = [word if self.labels.number(word) < 0 else f"/{word}" for word in COMMANDS]
        ways = " or ".join(self.keys) if len(self.keys) == 2 else "its number" if self.keys else "its name"
        return f"Type {ways} (or {', '.join(commands)}): "

    def meaning(self, typed: str) -> int | Command | None:
        """The place of an answer, a command, or None for a slip."""
        if (place := self.labels.number(typed)) >= 0:
            return place
        if (word := typed.strip().casefold()) in self.keys:
            return self.keys.index(word)
        return next((command for command in COMMANDS if word.removeprefix("/") == command), None)


def _keys(count: int, labels: Labels) -> list[str]:
    for keys in ([str(i + 1) for i in range(count)], list("abcdefghijklmnopqrstuvwxyz"[:count])):
        if len(keys) == count and all(labels.number(key) < 0 for key in keys):
            return [] if keys[0] == "a" and count > 2 else keys
    return []


def pose(topic: Topic, question: Question) -> Posed:
    mdp, paths = topic.mdp, question.paths
    if paths is None:
        pairs = list(range(*mdp.dynamics.first_pair[question.state : question.state + 2]))
        labels, keys = Labels(mdp.actions.take(mdp.dynamics.action[pairs])), _keys(len(pairs), mdp.actions)
        title, shown = f"What would you do in {short(mdp.states[question.state], LABEL)}?", _short(labels)
        return Posed([title, *(f"  {line}" for line in _keyed(keys, shown))], labels, keys, pairs)
    if not topic.of_options:
        lines = [f"  {line}" for line in _keyed(["1", "2"], in_words(paths, mdp))]
        return Posed(["Which is better?", *lines], Labels(["1", "2"]), ["1", "2"], [0, 1])
    assert topic.study.features
    labels, keys, features = Labels(mdp.actions.take(paths.pair)), _keys(2, mdp.actions), topic.study.features
    columns = zip(features.names, features.values[paths.pair].T, strict=True)
    rows = [[short(name), *(number(x, ".10g") for x in both)] for name, both in columns]
    return Posed(grid("Which is better?", [["", *_keyed(keys, _short(labels))], *rows]), labels, keys, [0, 1])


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
        + ("" if topic.of_options else f" in {short(mdp.states[dynamics.state[pair]], LABEL)}")
        + f" ({standing.p_optimal[pair]:.0%} sure)".replace("100%", ">99%")
        for pair in pairs[np.argsort(-standing.p_optimal[pairs], kind="stable")]
    ]
    return wrap(
        f"Best so far: {listed(choices, most=STATES_SHOWN)}. Regret bound: {standing.bound:.3g}. It is expected to "
        f"lose {standing.regret:.3g}, and a random choice {standing.stake:.3g}."
    )
