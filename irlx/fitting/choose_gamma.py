"""Decide a fit's gamma: the user's, a default, or one to infer."""

from dataclasses import replace

import numpy as np

from irlx.data.study import Study
from irlx.errors import InputError
from irlx.methods import Method
from irlx.methods.cloning import Cloning
from irlx.model.assumptions import GAMMA_PRIOR
from irlx.model.population import Kind
from irlx.model.problem import Model
from irlx.model.written.declared import ModelFile

TABULAR_GAMMA = 0.95  # tabular rewards can stand in for any other


def choose_gamma(
    given: float | str | None,
    study: Study,
    horizon: int | None,
    model: Model,
    method: Method | None,
    population: Kind,
    file: ModelFile | None = None,
) -> tuple[float, Model]:
    """The planner's gamma, for which any will do if it is inferred, and the model that says whether it is.

    The utility of a model `file` is like features.
    """
    if isinstance(given, float):
        return given, model
    if given is None:
        formula, hyperbolic = file and file.utility, model.discounting and model.discounting.hyperbolic
        if study.decisions.destination is not None or (file and file.total) or hyperbolic:
            return 1.0, model
        if model.learns and study.mdp.dynamics.is_one_step and not _ends_pay(study, formula):
            return 0.0, model
        if not (study.features or formula) or isinstance(method, Cloning):
            return TABULAR_GAMMA, model
        one_step = horizon == 1 and (not study.features or study.features.by_pair) and not study.comparisons
        if one_step or not (model.learns or future_matters(study)):
            return 0.0, model
    obstacles = {
        f"method={method and method.name}": method and not method.any_gamma,
        "population=separate, whose subjects share nothing": given is None and population == "separate",
        "present_bias=infer": given is None and model.present_bias == "infer",
        "features by state, where a `terminated` transition ends in a state that has actions": (
            study.features and not study.features.by_pair and study.mdp.dynamics.ending.nnz
        ),
    }
    if found := [name for name, holds in obstacles.items() if holds]:
        said = f"gamma=infer cannot go with {found[-1]}." if given else ask_for_gamma(f"with {found[-1]}")
        raise InputError(said + " Or use method=hmc, which infers it." * found[-1].startswith("method="))
    return GAMMA_PRIOR.moments()[0], replace(model, gamma="infer")


def _ends_pay(study: Study, formula: object) -> bool:
    """Whether the terminal states may have rewards, which come a step later."""
    by_state = not study.features.by_pair if study.features else not formula
    return by_state and bool(study.mdp.dynamics.continuing.nnz)


def ask_for_gamma(where: str) -> str:
    return (
        f"The weights of features depend on the agent's discount, which cannot be inferred {where}. "
        "State it, as in gamma=0.95."
    )


def future_matters(study: Study) -> bool:
    """Whether any two actions of a state lead to different futures, or a compared path has a second step."""
    dynamics, by_pair = study.mdp.dynamics, not study.features or study.features.by_pair
    if study.mdp.routes or (study.comparisons and not (by_pair and study.comparisons.paths.last.all())):
        return True
    value = np.random.default_rng(0).uniform(1, 2, (2, dynamics.n_states))
    ahead = dynamics.continuing @ np.where(dynamics.terminal & by_pair, 0, value[0])
    ahead = ahead if by_pair else ahead + dynamics.ending @ value[1]
    return bool(np.any(dynamics.max_by_state(ahead)[dynamics.state] - ahead > 1e-12))
