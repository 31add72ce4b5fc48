"""What a fit assumed, as settings and in words."""

from collections.abc import Sequence
from typing import Any

from irlx.data.study import Study
from irlx.fitting.unseen import unseen_counts
from irlx.methods import Estimate
from irlx.model.config import dump_model
from irlx.model.default_prior import STANDARD
from irlx.model.parameters import Block
from irlx.model.problem import Problem

POPULATIONS = {
    "normal": "each subject has their own weights, which are independent and normal round the mean",
    "correlated": "each subject has their own weights, which are jointly normal round the mean, with an LKJ(2) prior",
    "separate": "each subject is fitted alone. The mean and the spread describe these subjects, and no others",
}


def used_settings(problem: Problem, estimate: Estimate) -> dict[str, Any]:
    """The model's settings that bear on the estimate."""
    if (model := estimate.model) is None:
        return {}
    settings = dump_model(model)
    if not _has_prior(problem, estimate):
        del settings["prior"]
    if model.noise.prior is not model.eta_prior:
        del settings["eta_prior"]
    return settings


def _has_prior(problem: Problem, estimate: Estimate) -> bool:
    return estimate.posterior is not None or problem.basis.family != "features"


def assumptions(
    problem: Problem, study: Study, estimate: Estimate, blocks: Sequence[Block], scaled_by: str
) -> dict[str, str]:
    model, family = estimate.model, problem.basis.family
    said = _task(problem, study, bool(estimate.shifts))
    if estimate.weights is not None:
        forms = {"state_action": "one for each state and action", "state": "one for each state"}
        said["reward"] = forms.get(family, "linear in the features")
    if model is None:
        return said | {"agent": "this method uses no model of choice noise or bias, and no prior"}
    prior = model.prior.describe()
    if not _has_prior(problem, estimate):
        prior = "none (maximum likelihood)"
    elif estimate.posterior is None:
        mean, sd = model.prior.moments()
        prior = f"normal(loc={mean:g}, scale={sd:g}), as a penalty"
    elif scaled_by:
        prior = f"student_t(df={STANDARD.df:g}, loc=0) on each weight, with a scale set from {scaled_by}"
    elif family == "features":
        prior += " on each weight"
    said |= {"agent": model.agent.describe(), "prior": prior}
    if compared := problem.comparisons:
        noise = "eta_ratio times eta" if compared.blocks else "eta"
        said["comparisons"] = f"a path wins with log-odds of {noise} times its lead in discounted return"
    if estimate.errors:
        said["errors"] = estimate.errors.kind
    if types := problem.types:
        said["types"] = (
            f"{types.count}, each with its own {'mean reward' if problem.population else 'reward and eta'}. "
        )
        said["types"] += (
            "The type follows a Markov chain from step to step, which the agent does not foresee"
            if types.per == "step"
            else f"Each {types.per} has one"
        )
        said["types"] += ". The covariates shift the log-odds of each type" * bool(len(types.steps))
    if population := problem.population:
        said["population"] = POPULATIONS[population.kind]
        if population.kind != "separate":
            said["prior"] += ", for the mean. Spreads are half-t(4), and effects t(4), on its scale"
    for block in blocks:
        if block.name == "gamma" and scaled_by:
            said["gamma"] = (
                "inferred, with a uniform prior. The weights' scales follow it, and are shown at its median"
            )
        elif block.free:
            said[block.name] = f"inferred, with prior {block.prior.describe()}"
        elif not block.absent:
            said[block.name] = f"fixed at {block.prior.moments()[0]:g}"
    for response in model.responses:
        said[response.name] = f"{response.meaning}; {said[response.name]}"
    return said


def _task(problem: Problem, study: Study, widened: bool) -> dict[str, str]:
    mdp, said = study.mdp, {"gamma": f"{problem.planner.gamma:.15g} (assumed, not estimated)"}
    if problem.planner.loops.any():
        said["gamma"] += ". Rewards that would give an infinite value are impossible"
    if mdp.horizon:
        said["horizon"] = f"{mdp.horizon:,} decisions at most, as the agent knows"
    if mdp.remembered:
        said["memory"] = f"the agent remembers the previous {mdp.memory}"
    if mdp.tasks:
        said["tasks"] = f"{len(mdp.tasks):,}, with one set of weights"
    if mdp.unrolled and mdp.unrolled.goals is not None:
        said["destinations"] = (
            f"{len(mdp.unrolled.goals):,}. A step that cannot lead to the episode's own is unavailable"
        )
    if counts := unseen_counts(study):
        said["transitions"] = f"estimated from {counts['steps']:,} steps, and written to transitions.csv. "
        said["transitions"] += "The intervals include their uncertainty. " if widened else ""
        by_pair = study.features and study.features.by_pair
        said["transitions"] += (
            "The features say which actions exist"
            if by_pair
            else "Every action is assumed to be available in every state"
        )
    return said
