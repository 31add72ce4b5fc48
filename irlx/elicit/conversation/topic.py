"""What a conversation is about, and the fit of its answers."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from irlx.analysis.starts import openers
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.labels import Labels
from irlx.data.mdp import MDP, PREVIOUS
from irlx.data.paths import Paths
from irlx.data.study import Compared, Study
from irlx.data.unroll import check_endings
from irlx.elicit.acquisition.questions import Asker, Question
from irlx.envs.scenario import TabularFamily
from irlx.errors import InputError
from irlx.files import archive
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
from irlx.model.specification import FEATURE_MODEL, TABULAR_MODEL
from irlx.model.utility import basis_of, returns_in
from irlx.model.variation import Variation

MOST_TRANSITIONS, MOST_WEIGHTS = 50_000, 2000


class Answer(NamedTuple):
    question: Question
    pick: int | None  # a pair, or 0 or 1 for the better path; None if the question was skipped


def sides_of(answers: list[Answer], known: Paths) -> list[list[int]]:
    """For each answer, the numbers of its two paths, or none."""
    places = {key: i for i, key in enumerate(known.keys())}
    return [list(map(places.__getitem__, paths.keys())) if paths else [] for (_, paths, _), _ in answers]


class _TopicKeys(Seeded):
    gamma: float | None
    reward: TabularFamily | None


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
    of_options: bool

    @classmethod
    def of(cls, study: Study, config: Mapping[str, Any], of_options: bool, chooses: bool) -> "Topic":
        """`config` has the keys of configs/elicit.yaml. Unless it `chooses`, only comparisons are asked for."""
        keys = _TopicKeys.parse({key: config[key] for key in _TopicKeys.model_fields})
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
        return cls(study, recipe, problem, reference, of_options)

    @property
    def mdp(self) -> MDP:
        return self.study.mdp

    @cached_property
    def asker(self) -> Asker:
        returns = returns_in(self.study, self.problem.planner.gamma, self.problem.basis.family)
        scale = self.recipe.scale
        units = sparse.diags_array(np.ones(self.problem.basis.n_weights) if scale is None else scale)
        return Asker(openers(self.mdp), lambda paths: sparse.csr_array(returns(paths) @ units))

    @cached_property
    def checksum(self) -> str:
        """Of the MDP and its features, in their labels."""
        digest = hashlib.sha256()
        for _, array in sorted(archive.pack(self.study).items()):
            # Coarse, as the order of rows can move a last digit.
            digest.update(array.astype(np.float32).tobytes())
        return digest.hexdigest()

    def no_paths_yet(self) -> tuple[Paths, Labels]:
        """An option is a path of one step, and is known from the start."""
        if not self.of_options:
            return Paths.none(), Labels(())
        every = np.arange(len(self.mdp.actions))
        return Paths(every, 0 * every, every), self.mdp.actions

    def fit(self, answers: list[Answer], paths: Paths, labels: Labels, threads: int | None) -> Fit:
        """Under the same prior as the conversation. `paths` holds all that were shown."""
        answers = [answer for answer in answers if answer.pick is not None]
        sides = sides_of(answers, paths)
        pairs = [pick for question, pick in answers if not question.paths]
        study = replace(self.study, decisions=Decisions.from_counts(self.counts(pairs)))
        ordered = [two[:: -1 if pick else 1] for two, (_, pick) in zip(sides, answers, strict=True) if two]
        if ordered:
            better, worse = np.transpose(ordered)
            compared = Compared(paths, labels, better, worse, 0 * better, np.ones(len(better))).tallied()
            study = replace(study, comparisons=compared)
        with progress_bar("fit", True) as show:
            found = estimate(study, self.recipe, threads, show)
            return assemble(study, self.recipe, *found, self.reference, show)

    def counts(self, pairs: Sequence[Any]) -> Floats:
        return np.bincount(np.array(pairs, int), minlength=self.mdp.dynamics.n_pairs).astype(float)
