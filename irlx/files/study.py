"""All the data of one fit."""

from dataclasses import dataclass

from irlx.arrays import Floats
from irlx.files.covariates import Covariates
from irlx.files.features import Features
from irlx.files.mdp import MDP
from irlx.model.decisions import Decisions


@dataclass(frozen=True, eq=False)
class Study:
    mdp: MDP
    features: Features | None
    decisions: Decisions
    holdout: Decisions | None = None
    terminal: tuple[str, ...] = ()  # the states that end an episode whatever rows a table gives them
    notes: tuple[str, ...] = ()  # what reading changed or left out
    covariates: Covariates | None = None  # for the subjects of `decisions` and of `holdout`, in their order
    observed: Floats | None = (
        None  # if transitions were estimated: (n,) the steps seen of each pair of `mdp.given`
    )
