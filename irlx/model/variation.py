"""What the parameters vary by: type, covariates and subject. It gives each agent its values.

Subject i, as type j, has the weights   weights[j] + design[i] @ effects + spread * z_i.
Without a population each type has its own eta too. Every other parameter is shared.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats, Ints
from irlx.mcmc.posterior import Values
from irlx.model.parameters import TRANSITIONS, Parameters
from irlx.model.population import (
    OWN_NAMES,
    SUBJECT_ETA,
    SUBJECT_WEIGHTS,
    Population,
    known_subject,
    normal_of,
)
from irlx.model.types import ONE_TYPE, SHARE_EFFECTS, SHARES, SWITCHING, Types

SUBJECT_TYPE = "subject_type"  # (..., subjects) where subjects have both a type and weights of their own
CHANCES = (SHARES, SWITCHING, SHARE_EFFECTS)
NAMES = (*OWN_NAMES, *CHANCES, SUBJECT_TYPE)  # of the parameters that only say how agents vary
BY_SUBJECT = {SUBJECT_WEIGHTS: -2, SUBJECT_ETA: -1, SUBJECT_TYPE: -1}  # and the axis of the subjects
MOST_REDRAWS = 200
Finite = Callable[[Values], Bools]  # as `Problem.finite`


class Variation(NamedTuple):
    """With neither part there is one agent, which is one type."""

    population: Population | None = None
    types: Types | None = None

    @property
    def classes(self) -> Types:
        return self.types or ONE_TYPE

    @property
    def by_type(self) -> dict[str, int]:
        """The parameters that each type has its own of, and the axis of the types."""
        return {} if not self.types else {"weights": -2} if self.population else {"weights": -2, "eta": -1}

    @property
    def tells_subjects_apart(self) -> bool:
        return bool(
            self.population or (self.types and (self.types.per == "subject" or len(self.types.steps)))
        )

    def parameters(self, one: Parameters) -> Parameters:
        """From those of one agent. A population's spreads, effects and subjects are its sampler's."""
        blocks, population = [], self.population
        for block in one.blocks:
            by = ("type",) * (block.name in self.by_type)
            shape = (self.classes.count,) * len(by) + block.shape
            if population and block.name in ("weights", "eta")[: 1 + (population.kind == "separate")]:
                by += ("covariates",) * bool(len(population.steps)) + ("subject",)
            blocks.append(block._replace(shape=shape, by=by))
        return Parameters([*blocks, *(self.types.blocks if self.types else ())])

    def of_subjects(self, subjects: Ints) -> "Variation":
        """For those subjects, who may repeat."""
        part = self.population or self.classes
        return self.with_design(part.design[subjects] if len(part.steps) else np.empty((len(subjects), 0)))

    def with_design(self, design: Floats) -> "Variation":
        """For other subjects, with these centred covariates (subjects, c)."""
        population = self.population and Population(self.population.kind, design, self.population.steps)
        return Variation(
            population, self.types._replace(design=design) if self.types and design.size else self.types
        )

    def centres(self, values: Values) -> Floats:
        """(..., subjects or 1, k) the part of each subject's stored weights that comes from the types' means."""
        means = values["weights"] if self.types else values["weights"][..., None, :]
        if SUBJECT_TYPE in values:
            return np.take_along_axis(means, values[SUBJECT_TYPE][..., None].astype(int), axis=-2)
        return means.mean(axis=-2, keepdims=True)

    def of_type(self, values: Values, which: int) -> Values:
        """As if all had that type."""
        if not self.types:
            return values
        own = {name: x for name, x in values.items() if name not in (*CHANCES, SUBJECT_TYPE)}
        own |= {
            name: np.asarray(own[name].take(which, axis))
            for name, axis in self.by_type.items()
            if name in own
        }
        if SUBJECT_WEIGHTS in own:
            own[SUBJECT_WEIGHTS] = own[SUBJECT_WEIGHTS] + own["weights"][..., None, :] - self.centres(values)
        return own

    def each_type(self, values: Values) -> Values:
        """One agent's parameters at each type's mean, along a further leading axis if there are types."""
        own = {name: x for name, x in values.items() if name not in NAMES}
        if not self.types:
            return own
        lead = own["weights"].shape[:-1]
        return {
            name: x if name in self.by_type else np.broadcast_to(x[..., None], lead)
            for name, x in own.items()
        }

    def new_subjects(
        self, values: Values, design: Floats, finite: Finite, rng: np.random.Generator
    ) -> Values:
        """With fresh draws from the population, for subjects with the covariates `design` (..., subjects, c).

        Those without `finite` values as every type are drawn again, and in the end take the population's mean.
        """
        shared = shared_draws(values)
        normal = normal_of(shared | {"weights": (mean := self.centres(shared))[..., 0, :]}, design)
        weights = normal.sample(rng)
        drawn, outside = shared | {SUBJECT_WEIGHTS: weights}, np.ones(weights.shape[:-1], bool)
        for _ in range(MOST_REDRAWS):
            at, names = np.nonzero(outside), shared.keys() & {"eta", TRANSITIONS}
            rest = {name: np.broadcast_to(shared[name][..., None], outside.shape)[at] for name in names}
            each = (self.of_type(drawn, j)[SUBJECT_WEIGHTS][at] for j in range(self.classes.count))
            outside[at] = ~np.all([finite(rest | {"weights": own}) for own in each], axis=0)
            if not outside.any():
                break
            weights[outside] = normal.sample(rng)[outside]
        weights[outside] = np.broadcast_to(mean, weights.shape)[outside]
        return drawn

    def one_subject(self, draws: Values, who: Ints, own: Ints | None = None) -> Values:
        """For each of `draws` (draw, ...), one subject's values as those of types with no covariates, or of one agent.

        They have the covariates of `who` (draw,), and any weights of their own in that row, or in the row `own`.
        """
        each = [self.of_type(draws, j) for j in range(self.classes.count)]
        each = [known_subject(one, who if own is None else own) for one in each] if self.population else each
        if not self.types:
            return each[0]
        chances = self.types._replace(
            design=self.types.design[who * bool(len(self.types.steps)), None]
        ).chances(draws)
        mixed = {
            name: np.stack([one[name] for one in each], axis=1)
            for name in ("weights", "eta")
            if name in draws
        }
        switching = {SWITCHING: chances[:, 0, 1:]} if SWITCHING in draws else {}
        return each[0] | mixed | {SHARES: chances[:, 0, 0]} | switching

    def any_subject(self, draws: Values, finite: Finite, rng: np.random.Generator) -> Values:
        """Likewise for a new one, like a random one of ours. Where subjects are separate, it is that one."""
        like = rng.integers(len((self.population or self.classes).design), size=len(draws["weights"]))
        if not self.population or self.population.kind == "separate":
            return self.one_subject(draws, like)
        return self.one_subject(
            self.new_subjects(draws, self.population.design[like, None], finite, rng), like, 0 * like
        )

    def at_mean(self, draws: Values, mean: Values) -> Values:
        """The `mean` of `draws` as one value of the parameters. A mean of labels is none, so they are taken out."""
        if SUBJECT_TYPE not in draws:
            return mean
        own = mean[SUBJECT_WEIGHTS] + mean["weights"].mean(axis=0) - self.centres(draws).mean(axis=0)
        return {name: x for name, x in mean.items() if name != SUBJECT_TYPE} | {SUBJECT_WEIGHTS: own}


def shared_draws(values: Values) -> Values:
    """Without what is each known subject's own."""
    return {name: x for name, x in values.items() if name not in BY_SUBJECT}


def only(values: Values, subjects: Ints) -> Values:
    """With those subjects alone, in that order."""
    if SUBJECT_WEIGHTS not in values or np.array_equal(
        subjects, np.arange(values[SUBJECT_WEIGHTS].shape[-2])
    ):
        return values  # a copy may be large
    return {
        name: x.take(subjects, BY_SUBJECT[name]) if name in BY_SUBJECT else x for name, x in values.items()
    }
