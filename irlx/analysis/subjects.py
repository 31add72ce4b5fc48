"""The subjects of a fit as agents: the known ones with their own weights, and new ones from the population."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.belief import spread_out
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.labels import Labels
from irlx.data.study import Study
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import Planner
from irlx.model.panel import Panel
from irlx.model.population import SUBJECT_ETA, SUBJECT_WEIGHTS, Kind, Population, every_subject
from irlx.model.problem import Problem

PLANNED_TRANSITIONS = 10_000_000  # over all draws, for one summary


def population_of(kind: Kind, study: Study) -> Population | None:
    if kind == "pooled":
        return None
    if (covariates := study.covariates) is None:
        return Population.of(kind, len(study.decisions.subjects))
    steps = np.where(covariates.is_group, 1, covariates.values.std(axis=0))
    return Population(kind, covariates.values - covariates.values.mean(axis=0), steps)


def numbers_among(subjects: tuple[str, ...], known: tuple[str, ...]) -> Ints:
    """Each subject's number, or -1."""
    return Labels(known).find(pd.Series(subjects, dtype="string[pyarrow]"))


def only(values: Values, subjects: Ints) -> Values:
    """With those subjects alone, in that order."""
    if np.array_equal(subjects, np.arange(values[SUBJECT_WEIGHTS].shape[-2])):
        return values  # a copy may be large
    axes = {SUBJECT_WEIGHTS: -2, SUBJECT_ETA: -1}
    return {name: x.take(subjects, axes[name]) if name in axes else x for name, x in values.items()}


def shared_draws(draws: Values, most: int) -> Values:
    """At most so many, without the known subjects' weights."""
    return spread_out({name: x for name, x in draws.items() if name != SUBJECT_WEIGHTS}, most)


class Everyone(NamedTuple):
    """The subjects of some decisions as one agent, in an MDP that has a part for each."""

    panel: Panel
    problem: Problem  # its weights are `every_subject`'s, and its decisions are in the panel's pairs

    @classmethod
    def of(cls, agent: Problem, decisions: Decisions, walks: bool = False) -> "Everyone":
        """Only subjects who plan, or whose `walks` are to be simulated, need the states that they did not visit."""
        gamma = agent.planner.gamma
        panel = Panel(agent.dynamics, decisions, closed=walks or gamma > 0)
        own = panel.locate(decisions)
        planner = Planner(panel.dynamics, gamma)
        return cls(
            panel, Problem(planner, panel.basis(agent.basis), own.counts(), agent.model, decisions=own)
        )

    @property
    def decisions(self) -> Decisions:
        assert self.problem.decisions
        return self.problem.decisions

    def affordable(self, fewest: int, most: int) -> int:
        """How many draws to plan for."""
        return int(np.clip(PLANNED_TRANSITIONS // self.problem.dynamics.size.transitions, fewest, most))

    def log_policy(self, values: Values) -> Floats:
        """(..., pairs of the panel)"""
        return self.problem.log_policy(**every_subject(values))

    def pooled(self, decisions: Decisions) -> Decisions:
        """Decisions in the panel's pairs, in those of the whole MDP."""
        return replace(decisions, n_pairs=self.panel.whole.n_pairs, pair=self.panel.pair[decisions.pair])
