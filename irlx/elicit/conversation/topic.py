"""What a conversation is about, and the fit of its answers."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.analysis.starts import openers
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP, PREVIOUS
from irlx.data.study import Study
from irlx.data.unroll import check_endings
from irlx.elicit.acquisition.grid import Grid
from irlx.elicit.acquisition.questions import Answer, Asker
from irlx.elicit.acquisition.tastes import Bends
from irlx.envs.scenario import TabularFamily
from irlx.errors import InputError
from irlx.files import archive
from irlx.files.elicited import save_topic, with_answers, with_bends
from irlx.files.features import open_features, read_features
from irlx.files.inputs import read_mdp
from irlx.files.naming import Naming
from irlx.fitting.assemble import assemble
from irlx.fitting.choose_gamma import TABULAR_GAMMA, ask_for_gamma
from irlx.fitting.infer import Seeded, family_of
from irlx.fitting.prepare import Recipe, estimate, refuse_ignored
from irlx.fitting.progress import progress_bar
from irlx.fitting.relative import Reference
from irlx.fitting.result import Fit
from irlx.mdp.planner import Planner
from irlx.methods import METHODS
from irlx.model.config import build_model
from irlx.model.default_prior import scale_in_advance, with_default_prior
from irlx.model.geometry.offsets import for_planning
from irlx.model.problem import Problem
from irlx.model.rewards import tabular
from irlx.model.specification import FEATURE_MODEL, TABULAR_MODEL
from irlx.model.utility import basis_of, returns_in
from irlx.model.variation import Variation

MOST_TRANSITIONS, MOST_WEIGHTS = 50_000, 2000
WORK = 2e5  # as in `Asker`. Among options, the first order of a question's value is nearly all of it


class _TopicKeys(Seeded):
    gamma: float | None
    reward: TabularFamily | None
    bend: bool | None


def read_world(
    transitions: Path | MDP, features: Path | None, terminal: Iterable[str], naming: Naming
) -> Study:
    """It has no decisions yet."""
    mdp, listed = read_mdp(transitions, terminal, naming), features and open_features(features, naming)
    if mdp.tasks or (listed and {"task", *PREVIOUS} & {*listed.table.written}):
        raise InputError(
            "elicit takes one task, and no memory. For those, use irlx fit and irlx ask in turn."
        )
    read = read_features(listed, mdp) if listed else None
    ends, notes = tuple(mdp.states.names[mdp.dynamics.terminal]), mdp.notes + (read.notes if read else ())
    return Study(mdp, read, Decisions.from_counts(np.zeros(mdp.dynamics.n_pairs)), None, ends, notes)


@dataclass(frozen=True, eq=False)
class Topic:
    study: Study  # with no answers
    recipe: Recipe
    problem: Problem  # likewise, in the units of the prior
    reference: Reference | None
    keys: dict[str, Any]  # for a fit of several people's answers
    shown: pd.DataFrame | None = None  # the text of each option's columns
    bends: Bends | None = None  # of options, unless tastes are linear
    grid: Grid | None = None  # of menus

    @classmethod
    def of(
        cls, study: Study, config: Mapping[str, Any], chooses: bool, shown: pd.DataFrame | None = None
    ) -> "Topic":
        """`config` has the keys of configs/elicit.yaml. Unless it `chooses`, only comparisons are asked for."""
        keys = _TopicKeys.parse({key: config[key] for key in _TopicKeys.model_fields})
        of_options, own_prior = study.items, config["prior"] or config["eta_prior"]
        if keys.bend and (own_prior or not of_options):
            raise InputError("bend=true is for --options, under the default prior. Leave it out.")
        if of_options and config["gamma"]:
            raise InputError("gamma would be ignored: nothing follows an option. Leave it out.")
        if not chooses and config["agent"]:
            raise InputError("agent would be ignored: it describes choices, not comparisons. Leave it out.")
        if study.features and not of_options and keys.gamma is None:
            earlier = "To resume a folder that was begun with no gamma, that is the value."
            raise InputError(f"{ask_for_gamma('by elicit')} {earlier}")
        gamma = 0.0 if of_options else TABULAR_GAMMA if keys.gamma is None else keys.gamma
        family, method = family_of(keys.reward, study.features is not None), METHODS.build("hmc")
        model = build_model(config, FEATURE_MODEL if study.features else TABULAR_MODEL)
        check_endings(study.mdp, gamma)
        basis, size = basis_of(study.mdp, gamma, family, study.features), study.mdp.dynamics.size
        if size.transitions > MOST_TRANSITIONS or basis.n_weights > MOST_WEIGHTS:
            raise InputError(
                f"elicit is limited to {MOST_TRANSITIONS:,} transitions and {MOST_WEIGHTS:,} weights, and this has "
                f"{size.transitions:,} and {basis.n_weights:,}. Use irlx fit and irlx ask in turn."
            )
        planner = Planner(study.mdp.dynamics, gamma).fresh(far=True)  # draws are, while the answers are few
        problem = for_planning(Problem(planner, basis, np.zeros(size.pairs), model))
        if problem.planner.loops.any():
            raise InputError("elicit cannot take gamma=1 in an MDP with loops. Use a gamma below 1.")
        if reason := method.refusal(problem.outline):
            raise InputError(f"elicit samples with hmc, which {reason}.")
        refuse_ignored(
            method, problem.outline, [key for key in ("agent", "prior", "eta_prior") if config[key]]
        )
        scale = scale_in_advance(problem) if study.features and not config["prior"] else None
        recipe = Recipe(family, gamma, model, Variation(), method, bool(config["prior"]), keys.seed, scale)
        name = config["reference"]
        reference = None if name is None else Reference.find(str(name), study, family)
        problem = problem if scale is None else with_default_prior(problem, scale)
        bends = None
        if of_options and study.features and scale is not None and keys.bend is not False and not own_prior:
            bends = Bends.of(study.features, scale)
        kept = {key: config[key] for key in ("reward", "agent", "prior", "eta_prior", "reference")}
        return cls(
            study, recipe, problem, reference, kept | ({} if of_options else {"gamma": gamma}), shown, bends
        )

    @property
    def one_step(self) -> bool:
        return self.study.items or self.grid is not None

    @cached_property
    def utilities(self) -> Problem:
        """Of options, with a weight for each."""
        planner = self.problem.planner
        return Problem(
            planner, tabular(planner.dynamics, 0.0, "state_action"), self.problem.counts, FEATURE_MODEL
        )

    @property
    def mdp(self) -> MDP:
        return self.study.mdp

    @cached_property
    def asker(self) -> Asker:
        if self.bends:
            return Asker(
                openers(self.mdp), returns_in(replace(self.study, features=None), 0.0, "state_action"), WORK
            )
        returns = returns_in(self.study, self.problem.planner.gamma, self.problem.basis.family)
        scale = self.recipe.scale
        units = sparse.diags_array(np.ones(self.problem.basis.n_weights) if scale is None else scale)
        return Asker(openers(self.mdp), lambda paths: sparse.csr_array(returns(paths) @ units))

    @cached_property
    def checksum(self) -> str:
        """Of the MDP and its features, in their labels."""
        digest = hashlib.sha256()
        for _, array in sorted(archive.pack(replace(self.study, items=False)).items()):
            # Coarse, as the order of rows can move a last digit.
            digest.update(array.astype(np.float32).tobytes())
        return digest.hexdigest()

    def save(self, folder: Path) -> None:
        save_topic(folder, self.study, self.keys, self.recipe.scale if self.bends else None, self.one_step)

    def fit(self, answers: list[Answer], threads: int | None, progress: bool = True) -> Fit:
        """Under the prior of the conversation, with any bends that the answers show."""
        study, recipe = with_answers(self.study, {"": answers}), self.recipe
        if self.bends and recipe.scale is not None:
            study, scale = with_bends(study, {"": answers}, recipe.scale)
            recipe = replace(recipe, scale=scale)
        with progress_bar("fit", progress) as show:
            return assemble(study, recipe, *estimate(study, recipe, threads, show), self.reference, show)

    def counts(self, pairs: Sequence[Any]) -> Floats:
        return np.bincount(np.array(pairs, int), minlength=self.mdp.dynamics.n_pairs).astype(float)
