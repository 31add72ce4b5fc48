"""What a fit believes, in the user's units, and the agent that this implies in any MDP."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtri, logsumexp

from irlx.analysis.types import of_one_subject
from irlx.arrays import Floats
from irlx.data.features import Features, labelled_rows, needed_rows
from irlx.data.labels import Labels
from irlx.data.mdp import MDP, PREVIOUS
from irlx.data.study import Study
from irlx.data.unroll import check_endings
from irlx.errors import InputError
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values, one_draw
from irlx.model.geometry.offsets import for_planning
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import Population, known_subject
from irlx.model.problem import Model, Problem
from irlx.model.rewards import Family, RewardBasis, pair_features, state_features, tabular
from irlx.model.transition_uncertainty import added_covariance, narrowed, widened
from irlx.model.types import SHARES, SWITCHING, Types

COLUMNS = ["mean", "sd", "q05", "q95"]  # of every interval
VALUES_AT_ONCE = 100_000
MIXED_AFTER = 1000  # steps, by which the chances of the types have settled


def tabular_keys(mdp: MDP, family: Family) -> tuple[str, ...]:
    """Tasks share their rewards, and memories do not."""
    return *(name for name in PREVIOUS if name in mdp.context), *family.split("_")


def basis_of(mdp: MDP, gamma: float, family: Family, features: Features | None) -> RewardBasis:
    if features:
        return basis_from(mdp, gamma, family, features.by_pair, features.values)
    if not (mdp.tasks or mdp.unrolled):
        return tabular(mdp.dynamics, gamma, family)
    return basis_from(
        mdp, gamma, family, family == "state_action", needed_rows(mdp.root, tabular_keys(mdp, family))[1]
    )


def basis_from(mdp: MDP, gamma: float, family: Family, by_pair: bool, values: Any) -> RewardBasis:
    """`values` (n or S, k) are for `mdp.root`."""
    copy = mdp.routes.copy if mdp.routes else mdp.copy
    values = sparse.csr_array(values)[copy.pair if by_pair else copy.state] if mdp.unrolled else values
    basis = pair_features(copy.dynamics, values) if by_pair else state_features(copy.dynamics, gamma, values)
    return replace(basis, family=family)


def weight_rows(study: Study, family: Family) -> pd.DataFrame:
    """The labels of each weight."""
    if study.features:
        return pd.DataFrame({"feature": study.features.names})
    return reward_rows(study.mdp.root, tabular_keys(study.mdp, family))


def reward_rows(mdp: MDP, keys: tuple[str, ...]) -> pd.DataFrame:
    """The labels of the rows that `keys` need. The action is empty for a state's."""
    rows = labelled_rows(mdp, keys)
    return rows if "action" in rows else rows.assign(action="")


def spread_out(draws: Values, most: int) -> Values:
    """At most so many of `draws` (draw, ...), evenly spaced."""
    kept = len(draws["weights"])
    chosen = np.linspace(0, kept - 1, min(most, kept)).astype(int)
    return {name: x[chosen] for name, x in draws.items()}


def normal_draws(
    mean: Floats, covariance: Floats, df: Floats | float | None, size: int, rng: np.random.Generator
) -> Floats:
    """(size, k) round an estimate: normal, or Student's t with one `df` or one for each weight.

    Features may differ in size by any factor.
    """
    sd = np.sqrt(covariance.diagonal())
    unit = np.where(sd > 0, sd, 1)
    variance, axes = np.linalg.eigh(covariance / unit / unit[:, None])
    z = rng.normal(size=(size, len(mean))) @ (axes * np.sqrt(np.maximum(variance, 0)) @ axes.T)
    if df is not None:
        kinds, kind = np.unique(df, return_inverse=True)
        z /= np.sqrt(chdtri(kinds, rng.random((size, 1))) / kinds)[:, kind.ravel()]
    return mean + sd * z


def draws_around(
    problem: Problem,
    mean: Floats,
    covariance: Floats,
    df: Floats | None,
    shifts: Values | None,
    size: int,
    rng: np.random.Generator,
) -> Values:
    """At most `size`, by the normal approximation within any cut. `covariance` includes that of any `shifts`."""
    own = covariance - added_covariance(shifts["weights"]) if shifts else covariance
    weights = normal_draws(mean, own, df, size, rng)
    finite = problem.finite({"weights": weights})
    draws = {"weights": weights[finite] if finite.any() else mean[None]}
    return widened(problem, draws, shifts, rng, (mean, own)) if shifts else draws


def batches(draws: Values, n_pairs: int, progress: Progress, status: str) -> Iterator[Values]:
    total, step = len(draws["weights"]), int(np.clip(VALUES_AT_ONCE // n_pairs, 1, 100))
    for begin in range(0, total, step):
        progress(begin, total, status)
        yield {name: x[begin : begin + step] for name, x in draws.items()}


def log_mean(
    log_p: Callable[[Values], Floats], draws: Values, n_pairs: int, progress: Progress, status: str
) -> Floats:
    """(m,) the log of the mean probability over `draws`. `log_p` takes a batch of them to (draw, m)."""
    parts = (logsumexp(log_p(batch), axis=0) for batch in batches(draws, n_pairs, progress, status))
    return reduce(np.logaddexp, parts) - np.log(len(draws["weights"]))


class Setting:
    """An agent in an MDP, for any values of the parameters. With no `model`, it follows the optimal policy."""

    def __init__(self, mdp: MDP, gamma: float, basis: RewardBasis, model: Model | None) -> None:
        check_endings(mdp, gamma)
        self.mdp, self.basis, self.model, self.planner = mdp, basis, model, mdp.planner(gamma)
        self.problem = for_planning(
            Problem(self.planner, basis, np.zeros(mdp.dynamics.n_pairs), model or Model())
        )

    def own(self, values: Values) -> Values:
        """Without a draw of the transitions, if these are known."""
        return {name: x for name, x in values.items() if name != TRANSITIONS or self.mdp.dynamics.uncertainty}

    def log_policy(self, values: Values) -> Floats:
        """(..., n)"""
        if self.model:
            return self.problem.log_policy(**values)
        with np.errstate(divide="ignore"):
            return np.log(self.planner.greedy_policy(self.problem.basis.reward(values["weights"])))


@dataclass(frozen=True, eq=False)
class Belief:
    study: Study
    gamma: float
    family: Family
    model: Model | None  # None for a method with a reward but no model of choice
    estimate: Values
    sampled: Values | None  # (draw, ...) from the posterior
    covariance: Floats | None  # of the weights, from a method that does not sample
    df: Floats | None  # of that covariance, or of each weight, if it rests on clusters
    seed: int
    population: Population | None = None
    shifts: Values | None = None  # that widened the draws, or the covariance, for estimated transitions
    types: Types | None = None
    mean: Floats | None = None  # (draw, k) if the sampled agents differ, their mean weights

    def of_subject(self, name: str | None) -> "Belief":
        """About one agent: the subject of that name or, if there is a population, a new one."""
        typed = self.types and self.types.per == "subject"
        if self.sampled is None or not (self.population or typed):
            if name is not None:
                has = f"types for each {self.types.per}" if self.types else "one agent"
                raise InputError(f"--subject {name}: this fit has {has}, and no weights for each subject.")
            return self._with_mean_of_types()
        if name is None:
            if not self.population:
                return self._with_mean_of_types()
            draws = self.population.new_subject(self.sampled, np.random.default_rng(self.seed))
            return replace(self, sampled=draws, population=None, mean=self.sampled["weights"])
        subjects = Labels(self.study.decisions.subjects)
        if (number := subjects.number(name)) < 0:
            raise InputError(f"--subject {name}: there is none. The nearest is {subjects.nearest(name)!r}.")
        study = replace(self.study, decisions=self.study.decisions.of_subjects(np.array([number])))
        if self.types:
            draws = of_one_subject(
                self.fitted().problem, self.types, study.decisions, self.draws(1000), self.seed
            )
            return replace(self, study=study, sampled=draws)
        return replace(self, study=study, sampled=known_subject(self.sampled, number), population=None)

    def _with_mean_of_types(self) -> "Belief":
        if not (self.types and self.sampled):
            return self
        shares = self.sampled[SHARES]
        if SWITCHING in self.sampled:  # these shares are those of first steps, and we want those of all
            steps = np.bincount(np.minimum(self.study.decisions.step, MIXED_AFTER))
            chances, shares = shares, 0 * shares
            for share in steps / steps.sum():
                shares = shares + share * chances
                chances = np.einsum("di,dij->dj", chances, self.sampled[SWITCHING])
        return replace(self, mean=np.einsum("di,dik->dk", shares, self.sampled["weights"]))

    def state_gamma(self) -> str:
        """The way round what an inferred gamma cannot do."""
        return f"Fit again with a stated gamma; this fit's estimate is gamma={self.estimate['gamma']:.4g}"

    def given_transitions(self) -> "Belief":
        """With their estimate taken for the truth, as the likelihood took it."""
        if not self.shifts:
            return self
        if self.sampled or self.covariance is None:
            assert self.sampled
            return replace(
                self, sampled=narrowed(self.fitted().problem, self.sampled, self.shifts), shifts=None
            )
        return replace(
            self, covariance=self.covariance - added_covariance(self.shifts["weights"]), shifts=None
        )

    def fitted(self) -> Setting:
        basis = basis_of(self.study.mdp, self.gamma, self.family, self.study.features)
        return Setting(self.study.mdp, self.gamma, basis, self.model)

    @cached_property
    def uncertain(self) -> bool:
        """Whether there are draws."""
        return bool(self.sampled) or (
            self.covariance is not None and bool(np.isfinite(self.covariance).all())
        )

    def draws(self, most: int) -> Values:
        """(draw, ...) from the posterior or the normal approximation. With neither, the estimate alone."""
        if self.sampled:
            return spread_out(self.sampled, most)
        if self.covariance is None or not self.uncertain:
            return one_draw(self.estimate)
        rng = np.random.default_rng(self.seed)
        problem, mean = self.fitted().problem, self.estimate["weights"]
        return draws_around(problem, mean, self.covariance, self.df, self.shifts, most, rng)
