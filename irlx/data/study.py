"""All the data of one fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.coding import Coding
from irlx.data.decisions import Decisions
from irlx.data.features import Features
from irlx.data.labels import Labels
from irlx.data.mdp import MDP
from irlx.data.paths import Paths
from irlx.data.timeline import Timeline


class Covariates(NamedTuple):
    terms: list[str]  # `age`, or `group=sated` for each level but the base one
    values: Floats  # (fitted subjects, c) as given, or 0 and 1 for a level; not centred
    held_out: Floats  # (held-out subjects, c)
    is_group: Bools  # (c,)
    notes: tuple[str, ...] = ()
    bases: tuple[str, ...] = ()  # (c,) each level's base, as `group=hungry`, or "" for a number


class Compared(NamedTuple):
    """m distinct comparisons, by subject."""

    paths: Paths  # in the MDP as it was given
    labels: Labels  # of the paths
    better: Ints  # (m,)
    worse: Ints  # (m,)
    subject: Ints  # (m,) among the subjects of the study's decisions, or 0
    count: Floats  # type: ignore[assignment]  # (m,)
    tie: Bools | None = None  # (m,) where neither was better, if that was an answer
    weight: Floats | None = None  # (m,) as in `Decisions`

    def tallied(self) -> "Compared":
        """From rows in any order, which may repeat."""
        rows = self._asdict() | {
            "tie": self.tied,
            "weight": np.ones(len(self.count)) if self.weight is None else self.weight,
        }
        swap = self.tied & (self.better > self.worse)
        rows["better"], rows["worse"] = np.where(swap, [self.worse, self.better], [self.better, self.worse])
        keys = ["subject", "better", "worse", "tie", "weight"]
        totals = pd.DataFrame({name: rows[name] for name in (*keys, "count")}).groupby(keys)["count"].sum()
        found = totals[totals > 0].reset_index().astype(dict.fromkeys(keys[:3], np.int64) | {"count": float})
        return self._replace(
            **{name: found[name].to_numpy(copy=True) for name in found if getattr(self, name) is not None}
        )

    @property
    def tied(self) -> Bools:
        return np.zeros(len(self.count), bool) if self.tie is None else self.tie

    def take(self, rows: Ints | Bools) -> "Compared":
        return Compared(*self[:2], *(None if x is None else x[rows] for x in self[2:]))  # type: ignore[arg-type]

    def unweighted(self) -> "Compared":
        return (
            self
            if self.weight is None
            else self._replace(count=np.rint(self.count / self.weight), weight=None)
        )

    def answered(self, wins: Floats, ties: Floats) -> "Compared":
        """With the first of each row's paths winning `wins` (m,) times, and so many `ties`."""
        sides = np.r_[self.better, self.worse, self.better], np.r_[self.worse, self.better, self.worse]
        tie = None if self.tie is None else np.arange(3 * len(wins)) >= 2 * len(wins)
        count = np.r_[wins, self.count - wins - ties, ties]
        return Compared(self.paths, self.labels, *sides, np.tile(self.subject, 3), count, tie).tallied()

    def table(self, subjects: tuple[str, ...]) -> pd.DataFrame:
        """It reads back as these, but for any weights."""
        who = {"subject": np.array(subjects, object)[self.subject]} if subjects else {}
        first, second = self.labels.take(self.better), self.labels.take(self.worse)
        sides = {"better": first, "worse": second}
        if self.tie is not None:
            sides = {"first": first, "second": second, "winner": np.where(self.tie, "tie", "first")}
        return pd.DataFrame(who | sides | {"count": self.unweighted().count.astype(np.int64)})


@dataclass(frozen=True, eq=False)
class Study:
    mdp: MDP
    features: Features | None
    decisions: Decisions  # none, if there are only comparisons
    holdout: Decisions | None = None
    terminal: tuple[str, ...] = ()  # the states that end an episode whatever rows a table gives them
    notes: tuple[str, ...] = ()  # what reading changed or left out
    covariates: Covariates | None = None  # for the subjects of `decisions` and of `holdout`, in their order
    observed: Floats | None = None  # of estimated transitions: (n,) steps seen of each pair of `mdp.given`
    comparisons: Compared | None = None
    original: "Study | None" = None  # if this is its `by_decision`
    coding: Coding | None = None  # of a table of choices
    items: bool = False  # whether the paths that were compared are plain items: the actions of one state

    @property
    def is_weighted(self) -> bool:
        return self.decisions.weight is not None or bool(
            self.comparisons and self.comparisons.weight is not None
        )

    def unweighted(self) -> "Study":
        return replace(
            self,
            decisions=self.decisions.unweighted(),
            comparisons=self.comparisons and self.comparisons.unweighted(),
        )

    @property
    def learns(self) -> bool:
        return self.decisions.experience is not None

    @cached_property
    def timeline(self) -> Timeline:
        """Of a learner."""
        return Timeline.of(self.mdp, self.decisions, self.holdout, self.observed is not None)

    @cached_property
    def by_decision(self) -> "Study":
        """With the pairs that a likelihood is of. A learner's chances differ at each decision, so each is a state."""
        if not self.learns:
            return self
        timeline = self.timeline
        rows = np.split(timeline.chosen[timeline.place], [len(self.decisions.pair)])
        seen, held = (
            one and replace(one, n_pairs=len(timeline.option), pair=pair, independent=True, experience=None)
            for one, pair in zip((self.decisions, self.holdout), rows, strict=True)
        )
        assert seen
        return Study(timeline.apart, None, seen, held, covariates=self.covariates, original=self)
