"""Distributions, used as priors and as the source of true rewards."""

from irlx.model.priors.base import Distribution
from irlx.model.priors.beta import Beta
from irlx.model.priors.fixed import Fixed
from irlx.model.priors.gamma import Gamma
from irlx.model.priors.normal import Normal
from irlx.model.priors.student_t import StudentT
from irlx.settings import Registry

REWARD_PRIORS: Registry[Distribution] = Registry(
    "prior",
    "irlx.priors",
    beta="irlx.model.priors.beta:Beta",
    normal="irlx.model.priors.normal:Normal",
    student_t="irlx.model.priors.student_t:StudentT",
    sparse="irlx.model.priors.sparse:Sparse",
)
ETA_PRIORS: Registry[Distribution] = Registry(
    "eta_prior", gamma="irlx.model.priors.gamma:Gamma", fixed="irlx.model.priors.fixed:Fixed"
)

__all__ = ["ETA_PRIORS", "REWARD_PRIORS", "Beta", "Distribution", "Fixed", "Gamma", "Normal", "StudentT"]
