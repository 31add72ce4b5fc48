"""What was chosen, by whom and in what order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints


class Experience(NamedTuple):
    """What a learner's m decisions also say."""

    block: Ints  # (m,) positions in `blocks`, or 0. It starts afresh with each of a subject's
    trial: Ints  # (m,) the place in its block, from 0. A missed decision leaves a gap
    arrival: Ints  # (m,) the state that it led to, in the MDP as it was given; or -1
    columns: Floats  # (m, c) those that the model names, held as features are
    names: tuple[str, ...] = ()  # (c,)
    blocks: tuple[str, ...] = ()

    def take(self, rows: Ints) -> "Experience":
        return Experience(
            self.block[rows], self.trial[rows], self.arrival[rows], self.columns[rows], *self[4:]
        )


@dataclass(frozen=True, eq=False)
class Decisions:
    """m rows in the order given, so episodes may be interleaved. A constant column may be a read-only view."""

    n_pairs: int
    pair: Ints  # (m,)
    episode: Ints  # (m,) numbered from 0, with none left out. Each belongs to one subject
    step: Ints  # (m,) the place in the episode, from 0. A missed decision leaves a gap
    subject: Ints  # (m,) positions in `subjects`, or 0 if that is empty. Those with no decision come last
    count: Floats  # (m,) how many decisions the row stands for
    subjects: tuple[str, ...] = ()
    independent: bool = False  # whether steps need not follow from one another
    notes: tuple[str, ...] = ()  # what reading changed or left out
    destination: Ints | None = None  # (m,) states, until the MDP has a copy for each
    episodes: tuple[str, ...] = ()  # their labels, where a table will show them
    ended: Ints | None = None  # (m,) 1 if the step ended its episode, 0 if not, and -1 if unsaid
    experience: Experience | None = None  # of a learner
    weight: Floats | None = None  # (m,) sampling weights, by which `count` has been multiplied

    @classmethod
    def tallied(
        cls,
        n_pairs: int,
        pair: Ints,
        count: Floats,
        subject: Ints | None = None,
        subjects: tuple[str, ...] = (),
    ) -> Self:
        """Independent decisions, with each row an episode."""
        zero = np.broadcast_to(np.int32(0), len(pair))
        subject = zero if subject is None else subject
        return cls(n_pairs, pair, np.arange(len(pair)), zero, subject, count, subjects, True)

    @classmethod
    def from_counts(cls, counts: Floats) -> Self:
        return cls.tallied(len(counts), np.flatnonzero(counts), counts[counts > 0])

    def weighted(self, weight: Floats) -> Self:
        return replace(self, count=self.count * weight, weight=weight)

    def unweighted(self) -> Self:
        return (
            self
            if self.weight is None
            else replace(self, count=np.rint(self.count / self.weight), weight=None)
        )

    def tally(self) -> Self:
        """With one row for each subject and pair, and no order."""
        if not self.subjects:
            return self.from_counts(self.counts())
        table = self.counts("subject").tocoo()
        return self.tallied(self.n_pairs, table.col, table.data, table.row, self.subjects)

    def take(self, rows: Ints) -> Self:
        """Those rows, with their episodes numbered afresh. Subjects keep their numbers."""
        episode = np.unique(self.episode[rows], return_inverse=True)[1]
        kept = {name: getattr(self, name)[rows] for name in ("pair", "step", "subject", "count")}
        kept |= {
            name: x[rows]
            for name in ("ended", "weight", "destination")
            if (x := getattr(self, name)) is not None
        }
        experience = self.experience and self.experience.take(rows)
        labels = tuple(self.episodes[i] for i in np.unique(self.episode[rows])) if self.episodes else ()
        return replace(self, episode=episode, episodes=labels, experience=experience, **kept)

    def of_subjects(self, subjects: Ints) -> Self:
        """Theirs alone, numbered in that order."""
        number = np.full(len(self.subjects), -1)
        number[subjects] = np.arange(len(subjects))
        kept = self.take(np.flatnonzero(number[self.subject] >= 0))
        return replace(kept, subject=number[kept.subject], subjects=tuple(self.subjects[i] for i in subjects))

    def then(self, subject: Ints, count: Floats, apart: bool) -> Self:
        """With further outcomes after the pairs, seen `count` (m,) times. Each row of those is an episode."""
        row = np.repeat(np.arange(len(count)), count.astype(np.int64)) if apart else np.arange(len(count))
        more: dict[str, Any] = {
            "pair": self.n_pairs + row,
            "episode": len(self.firsts) + np.arange(len(row)),
            "step": 0 * row,
        }
        more |= {"subject": subject[row], "count": np.ones(len(row)) if apart else count}
        columns = {name: np.r_[getattr(self, name), x] for name, x in more.items()}
        return replace(self, n_pairs=self.n_pairs + len(count), ended=None, weight=None, **columns)

    @cached_property
    def firsts(self) -> Ints:
        """The row of each episode's first decision."""
        return self._rows(np.minimum, len(self.pair))

    @cached_property
    def lasts(self) -> Ints:
        """The row of each episode's last decision."""
        return self._rows(np.maximum, 0)

    def _rows(self, extreme: np.ufunc, initial: int) -> Ints:
        rows = np.full(int(self.episode.max(initial=-1)) + 1, initial, np.int32)
        extreme.at(rows, self.episode, np.arange(len(self.pair), dtype=np.int32))
        return rows

    @overload
    def counts(self, by: None = None) -> Floats: ...
    @overload
    def counts(self, by: Literal["episode", "subject"]) -> sparse.csr_array: ...

    def counts(self, by: Literal["episode", "subject"] | None = None) -> Floats | sparse.csr_array:
        """How often each pair was chosen: (n,), or sparse (episodes, n) or (subjects, n)."""
        if by is None:
            return np.bincount(self.pair, self.count, self.n_pairs).astype(float)
        group = {"episode": self.episode, "subject": self.subject}[by]
        size = max(int(group.max(initial=0)) + 1, len(self.subjects) if by == "subject" else 0)
        return sparse.csr_array((self.count, (group, self.pair)), (size, self.n_pairs))
