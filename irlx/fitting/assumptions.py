"""What a fit assumed, as settings and in words."""

from collections.abc import Sequence
from typing import Any

from irlx.data.study import Study
from irlx.fitting.describe import Fitting
from irlx.fitting.written.assumptions import of_written
from irlx.methods import Estimate
from irlx.model.config import dump, dump_model
from irlx.model.default_prior import STANDARD
from irlx.model.parameters import Block
from irlx.model.problem import Problem


def used_settings(problem: Problem, estimate: Estimate) -> dict[str, Any]:
    """The model's settings that bear on the estimate."""
    if (model := estimate.model) is None:
        return {"prior": dump(problem.model.prior)} if estimate.posterior else {}
    if model.written:
        return {"agent": dump(model.agent)}
    settings = dump_model(model)
    if not _has_prior(problem, estimate):
        del settings["prior"]
    if model.noise.prior is not model.eta_prior:
        del settings["eta_prior"]
    return settings


def _has_prior(problem: Problem, estimate: Estimate) -> bool:
    return estimate.posterior is not None or problem.basis.family != "features"


def assumptions(work: Fitting) -> dict[str, str]:
    """Of the task, the reward and one agent."""
    problem, estimate = work.setup.problem, work.given
    model, family, said = estimate.model, problem.basis.family, _task(problem, work.study, work.recipe.gamma)
    if model and model.written:
        said |= {"agent": model.agent.describe()} | (
            {"errors": estimate.errors.kind} if estimate.errors else {}
        )
        return said | of_written(model.written, work.study, estimate.posterior is not None)
    if estimate.weights is not None:
        forms = {"state_action": "one for each state and action", "state": "one for each state"}
        said["reward"] = forms.get(family, "linear in the features")
    if model is None and estimate.posterior:
        said |= {"agent": "its policy is nearly optimal. This weighs rewards, and is no model of choice"}
        return said | {
            "prior": problem.model.prior.describe() + ", scaled by the data" * bool(work.setup.survey)
        }
    if model is None:
        return said | {"agent": "this method uses no model of choice noise or bias, and no prior"}
    prior = model.prior.describe()
    if not _has_prior(problem, estimate):
        prior = "none (maximum likelihood)"
    elif estimate.posterior is None:
        mean, sd = model.prior.moments()
        prior = f"normal(loc={mean:g}, scale={sd:g}), as a penalty"
    elif work.setup.survey:
        scaled_by = "the data" if work.recipe.scale is None else "the features alone"
        prior = f"student_t(df={STANDARD.df:g}, loc=0) on each weight, with a scale set from {scaled_by}"
    elif family == "features":
        prior += " on each weight"
    said |= {"agent": model.agent.describe(), "prior": prior}
    return said | ({"errors": estimate.errors.kind} if estimate.errors else {})


def of_parameters(work: Fitting, blocks: Sequence[Block]) -> dict[str, str]:
    model, said = work.given.model, {}
    for block in blocks if model and not model.written else ():
        if block.name == "gamma" and work.setup.survey:
            said["gamma"] = (
                "inferred, with a uniform prior. The weights' scales follow it, and are shown at its median"
            )
        elif block.free:
            said[block.name] = f"inferred, with prior {block.prior.describe()}"
        elif not block.absent:
            said[block.name] = f"fixed at {block.prior.moments()[0]:g}"
    return said | {one.name: f"{one.meaning}; {said[one.name]}" for one in (model.responses if model else ())}


def _task(problem: Problem, study: Study, gamma: float) -> dict[str, str]:
    mdp, said = study.mdp, {"gamma": f"{gamma:.15g} (assumed, not estimated)"}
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
    return said
