"""What the parameters vary by: type, covariates and subject. It gives each agent its values.

Subject i, as type j, has the weights   weights[j] + design[i] @ effects + spread * z_i.
Without a population each type has its own eta too. Every other parameter is shared.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats, Ints
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.model.parameters import TRANSITIONS, Parameters
from irlx.model.population import (
    OWN_NAMES,
    SUBJECT_ETA,
    SUBJECT_WEIGHTS,
    Kind,
    Population,
    known_subject,
    normal_of,
)
from irlx.model.types import ONE_TYPE, SHARE_EFFECTS, SHARES, SWITCHING, Per, Types

SUBJECT_TYPE = "subject_type"  # (..., subjects) where subjects have both a type and weights of their own
CHANCES = (SHARES, SWITCHING, SHARE_EFFECTS)
NAMES = (*OWN_NAMES, *CHANCES, SUBJECT_TYPE)  # of the parameters that only say how agents vary
BY_SUBJECT = {SUBJECT_WEIGHTS: -2, SUBJECT_ETA: -1, SUBJECT_TYPE: -1}  # and the axis of the subjects
MOST_REDRAWS = 200
Unit = Literal["decision", "episode", "subject"]
Finite = Callable[[Values], Bools]  # as `Problem.finite`


class Variation(NamedTuple):
    """With neither part there is one agent, which is one type."""

    population: Population | None = None
    types: Types | None = None

    @classmethod
    def of(cls, kind: Kind, count: int, per: Per, design: Floats, steps: Floats) -> "Variation":
        """Any covariates bear on both of its parts."""
        types = Types(count, per, design, steps) if len(steps) else Types(count, per)
        population = None if kind == "pooled" else Population(kind, design, steps)
        return cls(population, types if count > 1 else None)

    @property
    def kind(self) -> Kind:
        return self.population.kind if self.population else "pooled"

    @property
    def keys(self) -> dict[str, Any]:
        """Of `fit`, that ask for it."""
        types = {"types": self.types.count, "types_per": self.types.per} if self.types else {}
        return types | {"population": self.kind}

    @property
    def design(self) -> Floats:
        """(subjects or 1, c) the covariates less their means."""
        return (self.population or self.classes).design

    @property
    def labels(self) -> list[dict[str, int]]:
        """For each type, the columns that mark its rows in a table."""
        return [{"type": j + 1} for j in range(self.types.count)] if self.types else [{}]

    @property
    def classes(self) -> Types:
        return self.types or ONE_TYPE

    @property
    def by_type(self) -> dict[str, int]:
        """The parameters that each type has its own of, and the axis of the types."""
        return {} if not self.types else {"weights": -2} if self.population else {"weights": -2, "eta": -1}

    @property
    def tells_subjects_apart(self) -> bool:
        return bool(self.population or (self.types and (self.types.per == "subject" or self.design.size)))

    @property
    def draws_subjects(self) -> bool:
        """Whether it has a distribution of new subjects' own values."""
        return self.kind in ("normal", "correlated")

    def units(self, seen: Decisions) -> list[Unit]:
        """The parts of the data that can be left out and predicted, with the usual one first.

        They hold all that one draw by the shares begins.
        """
        units: list[Unit] = ["decision", "episode", "subject"]
        if types := self.types:
            units = units[1 + (types.per == "subject" or types.sequences(seen) is not seen) :]
        if self.population:
            return units[-1:] * self.draws_subjects + units[:-1]
        return units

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
        design = self.design
        return self.with_design(design[subjects] if design.size else np.empty((len(subjects), 0)))

    def with_design(self, design: Floats) -> "Variation":
        """For other subjects, with these centred covariates (subjects, c)."""
        population = self.population and Population(self.population.kind, design, self.population.steps)
        types = self.types._replace(design=design) if self.types and design.size else self.types
        return Variation(population, types)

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
        for name in own.keys() & self.by_type:
            own[name] = np.asarray(own[name].take(which, self.by_type[name]))
        if SUBJECT_WEIGHTS in own:
            own[SUBJECT_WEIGHTS] = own[SUBJECT_WEIGHTS] + own["weights"][..., None, :] - self.centres(values)
        return own

    def each(self, values: Values) -> list[Values]:
        return [self.of_type(values, j) for j in range(self.classes.count)]

    def stacked(self, each: Floats) -> Floats:
        """(K, ...) with no axis for one agent."""
        return each if self.types else each[0]

    def each_type(self, values: Values) -> Values:
        """One agent's parameters at each type's mean, along a further leading axis if there are types."""
        own = {name: x for name, x in values.items() if name not in NAMES}
        if not self.types:
            return own
        lead, shared = own["weights"].shape[:-1], own.keys() - self.by_type
        return own | {name: np.broadcast_to(own[name][..., None], lead) for name in shared}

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
            each = (one[SUBJECT_WEIGHTS][at] for one in self.each(drawn))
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
        each = self.each(draws)
        each = [known_subject(one, who if own is None else own) for one in each] if self.population else each
        if not self.types:
            return each[0]
        theirs = self.types.design[who * bool(len(self.types.steps)), None]
        chances = self.types._replace(design=theirs).chances(draws)
        mixed = {name: np.stack([one[name] for one in each], 1) for name in draws.keys() & {"weights", "eta"}}
        switching = {SWITCHING: chances[:, 0, 1:]} if SWITCHING in draws else {}
        return each[0] | mixed | {SHARES: chances[:, 0, 0]} | switching

    def any_subject(self, draws: Values, finite: Finite, rng: np.random.Generator) -> Values:
        """Likewise for a new one, like a random one of ours. Where subjects are separate, it is that one."""
        like = rng.integers(len(self.design), size=len(draws["weights"]))
        if not self.draws_subjects:
            return self.one_subject(draws, like)
        drawn = self.new_subjects(draws, self.design[like, None], finite, rng)
        return self.one_subject(drawn, like, 0 * like)

    def following(self, draws: Values, mean: Floats, gains: Floats) -> Values:
        """Any subjects' parameters, when the weights go to `mean` and differences from it are times `gains`."""
        if not self.population:
            return {}
        gain, after, before = gains.mT, self.centres(draws | {"weights": mean}), self.centres(draws)
        moved = {SUBJECT_WEIGHTS: after + (draws[SUBJECT_WEIGHTS] - before) @ gain}
        if "effects" in draws:
            moved["effects"] = draws["effects"] @ gain
        if not self.draws_subjects:
            return moved | {"spread": moved[SUBJECT_WEIGHTS].std(axis=1, ddof=1)}
        factor = normal_of(self.of_type(shared_draws(draws), 0), self.design[:1]).factor
        factor = gain * factor if factor.shape[-1] == 1 else factor.mT @ gain
        sd = np.linalg.norm(factor, axis=1)
        if "correlation" in draws:
            scaled = factor / sd[:, None]
            moved["correlation"] = (scaled.mT @ scaled)[:, *np.tril_indices(sd.shape[1], -1)]
        shared = draws["spread"].shape[1] < sd.shape[1]
        return moved | {"spread": np.sqrt(np.mean(sd**2, axis=1, keepdims=True)) if shared else sd}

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
    own = values.keys() & BY_SUBJECT
    if not own or np.array_equal(subjects, np.arange(values[SUBJECT_WEIGHTS].shape[-2])):
        return values  # a copy may be large
    return values | {name: values[name].take(subjects, BY_SUBJECT[name]) for name in own}
