"""All the data of one fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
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

    @classmethod
    def tallied(
        cls, paths: Paths, labels: Labels, better: Ints, worse: Ints, subject: Ints, count: Floats
    ) -> "Compared":
        distinct, place = np.unique([subject, better, worse], axis=1, return_inverse=True)
        totals = np.bincount(place.ravel(), count).astype(float)
        subject, better, worse = distinct[:, totals > 0].astype(np.int64)
        return cls(paths, labels, better, worse, subject, totals[totals > 0])

    def answered(self, kept: Floats) -> "Compared":
        """With the better path winning only `kept` (m,) times."""
        sides = np.r_[self.better, self.worse], np.r_[self.worse, self.better]
        return self.tallied(
            self.paths, self.labels, *sides, np.tile(self.subject, 2), np.r_[kept, self.count - kept]
        )

    def table(self, subjects: tuple[str, ...]) -> pd.DataFrame:
        """It reads back as these."""
        who = {"subject": np.array(subjects, object)[self.subject]} if subjects else {}
        sides = {"better": self.labels.take(self.better), "worse": self.labels.take(self.worse)}
        return pd.DataFrame(who | sides | {"count": self.count.astype(np.int64)})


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
