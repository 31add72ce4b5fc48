"""What was chosen, by whom and in what order."""

from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Decisions:
    """m rows in the order given, so episodes may be interleaved. A constant column may be a read-only view."""

    n_pairs: int
    pair: Ints  # (m,)
    episode: Ints  # (m,) numbered as they first appear. Each belongs to one subject
    step: Ints  # (m,) the place in the episode, from 0. A missed decision leaves a gap
    subject: Ints  # (m,) positions in `subjects`, or 0 if that is empty
    count: Floats  # (m,) how many decisions the row stands for
    subjects: tuple[str, ...] = ()
    independent: bool = False  # whether steps need not follow from one another
    notes: tuple[str, ...] = ()  # what reading changed or left out

    @overload
    def counts(self, by: None = None) -> Floats: ...
    @overload
    def counts(self, by: Literal["episode", "subject"]) -> sparse.csr_array: ...

    def counts(self, by: Literal["episode", "subject"] | None = None) -> Floats | sparse.csr_array:
        """How often each pair was chosen: (n,), or sparse (episodes, n) or (subjects, n)."""
        if by is None:
            return np.bincount(self.pair, self.count, self.n_pairs).astype(float)
        group = {"episode": self.episode, "subject": self.subject}[by]
        return sparse.csr_array((self.count, (group, self.pair)), (int(group.max()) + 1, self.n_pairs))
