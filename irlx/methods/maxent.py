"""Maximum causal entropy IRL, which is the logit dynamic-choice model, by Newton's method.

The agent is soft-Bellman, with eta fixed. Feature weights maximise the likelihood alone. Tabular rewards have no
unique maximum, so they are penalised by a normal density with the prior's mean and variance. With H minus the Hessian
at the maximum, and B the sum of the outer products of the scores, the covariance is

    hessian  H^-1,      bhhh  B^-1 over decisions,      cluster  H^-1 B H^-1 over groups, as `clustered` corrects it.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy
from pydantic import model_serializer
from scipy import sparse

from irlx.arrays import Bools, Floats
from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.mcmc.context import Context
from irlx.methods import maxent_compared
from irlx.methods.base import Errors, Estimate, Method, too_large, unserved
from irlx.methods.clustered import clustered
from irlx.methods.maxent_written import maximise
from irlx.model.agents import SoftBellman
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.comparisons import OWN_NOISE, Comparisons
from irlx.model.demands import DEMANDS
from irlx.model.geometry.peaks import climb, invert
from irlx.model.geometry.surface import Local, Surface
from irlx.model.geometry.survey import Survey
from irlx.model.outline import Outline
from irlx.model.priors import Beta, Fixed, Normal, StudentT
from irlx.model.priors.standard import Standard
from irlx.model.problem import Problem
from irlx.model.written.problem import WrittenProblem
from irlx.text import listed, short

RESTARTS = 12
RESTARTED_VALUES = 20_000_000  # of the Jacobian, over all restarts beyond the first four
CHECKED_UP_TO = 50  # weights whose standard errors are compared with the likelihood's own extent
STUCK = "Newton's method stopped short of a maximum. Use method=hmc agent=soft_bellman."
NO_MAXIMUM = (
    "The likelihood has no finite maximum in {}. Fix that with --set, or use method=hmc agent=soft_bellman."
)
ALWAYS_WINS = "The likelihood has no finite maximum, as something always wins or loses. Use method=hmc."
MANY = 30  # decisions that bear on each weight
ENOUGH_CLUSTERS = 20
RIVAL = (
    "Other weights are a local maximum nearly as high, which the standard errors do not reflect. "
    "Use method=hmc agent=soft_bellman to weigh both."
)
LOPSIDED = (
    "The likelihood is far from normal: it stays within 2 nats of its maximum for more than four standard errors, "
    "so the intervals are too narrow. Use method=hmc agent=soft_bellman."
)


def _rough_maximum(surface: Surface) -> Floats:
    """Of a penalised surface, by L-BFGS, since a Newton step costs the cube of the number of rewards."""
    problem, eta, sd = surface.problem, surface.eta, surface.unit
    if surface.inner is not None or not surface.listed:
        return surface.start

    def cost(z: Floats) -> tuple[float, Floats]:
        log_density, by_theta = surface.adjoint(z)
        return float(z @ z) / 2 - log_density, z - eta * sd * (by_theta @ problem.basis.matrix)

    return scipy.optimize.minimize(cost, 0 * sd, jac=True, method="L-BFGS-B", options={"ftol": 1e-13}).x


def _caveats(survey: Survey, errors: Floats) -> tuple[str, ...]:
    """Why the standard errors (k,) may mislead."""
    weights = survey.surface.weights(np.array([peak.z for peak in survey.peaks]))
    if np.any(np.abs(weights - weights[0]) > errors):
        return (RIVAL,)
    if len(errors) > CHECKED_UP_TO:
        return ()
    if not survey.surface.listed:  # plans are expensive, and a sum of many like terms is nearly normal
        _, _, jacobian, expected = survey.surface.local(survey.top.z)
        if np.all(((squares := jacobian**2) @ expected) ** 2 > MANY * (squares**2 @ expected)):
            return ()
    best, low, high, _ = survey.region
    return (LOPSIDED,) if np.any(np.maximum(best - low, high - best) > 4.4 * errors) else ()


def _limits(survey: Survey) -> Floats:
    """(k, 2) where the likelihood is near its top, for the weights that it bounds on one side only."""
    one_sided = (survey.unbounded.sum(axis=1) == 1) & ~survey.surface.unidentified
    return np.where(one_sided[:, None], np.c_[survey.region.low, survey.region.high], np.nan)


def _few_clusters(df: Floats, unit: str) -> tuple[str, ...]:
    if not (few := int(np.sum(df + 1 < ENOUGH_CLUSTERS))):
        return ()
    some = f"{few:,} of the standard errors {'is' if few == 1 else 'are'}"
    which = "The standard errors are" if few == len(df) else some
    fewest = f"as few as {df.min() + 1:.0f} {unit}s in effect inform a weight"
    rest = fewest if df.min() > 1.5 else f"a weight rests on one or two {unit}s"
    return (f"{which} rough: {rest}. Each interval allows for its own number with Student's t.",)


class _Top(NamedTuple):
    """A maximum at z (m,), with the weights `basis` @ z."""

    local: Local
    basis: Floats  # (k, m)
    spread: Floats  # (m, m) the inverse of minus the Hessian
    z: Floats
    ridge: float
    unknown: Bools  # (k,)


Clusters = tuple[str, sparse.csr_array] | None


class MaxEnt(Method):
    name = "maxent"
    any_formula = any_evidence = True
    meets = DEMANDS
    errors: Literal["hessian", "bhhh", "cluster"] | None = None  # cluster if there are subjects, else hessian
    penalised: bool = False  # whether feature weights are too, as the few data of a sweep may need

    @model_serializer(mode="wrap")
    def _only_if_set(self, dump: Any) -> Any:
        """A sweep's rows are keyed by their settings, and report no errors."""
        return {key: value for key, value in dump(self).items() if value}

    def _clusters(self, decisions: Decisions | None) -> Clusters:
        """What the errors are clustered by, and the counts (G, n) of each."""
        if decisions and len(decisions.subjects) > 1 and self.errors in (None, "cluster"):
            return "subject", decisions.counts("subject")
        if decisions and decisions.weight is not None:
            return ("episode", decisions.counts("episode")) if decisions.step.any() else None
        if self.errors != "cluster":
            return None
        if not decisions or not decisions.episode.any() or not decisions.step.any():
            raise InputError(
                "method.errors=cluster needs several subjects, or several episodes of more than one row."
            )
        return "episode", decisions.counts("episode")

    def refusal(self, outline: Outline) -> str | None:
        if (written := outline.model.written) and written.parameters[0].role == "reward":
            return "cannot serve tabular rewards with --model or a learner, as they have no one maximum"
        for kind in outline.other_evidence:
            if not isinstance(kind, Comparisons):
                return f"cannot serve {kind.name}"
            if outline.plans or written or OWN_NOISE in kind.blocks:
                return "cannot serve comparisons, unless they are alone, at gamma 0 and with no --model"
        return (
            unserved(outline, LOGIT_AGENTS, (Beta, Normal, StudentT, Standard), specialist=True)
            or too_large("weights", outline.n_weights, 4_000)
            or too_large("pairs times weights", outline.size.pairs * outline.n_weights, 20_000_000)
        )

    def ignored(self, outline: Outline) -> dict[str, str]:
        instead = {}
        if not (isinstance(outline.model.agent, SoftBellman) or outline.model.learns):
            instead["agent"] = "assumes agent=soft_bellman"
        if outline.family == "features" or outline.other_evidence:
            instead["prior"] = "maximises the likelihood of these weights, with no prior"
        if not isinstance(outline.model.eta_prior, Fixed):
            instead["eta_prior"] = "holds eta fixed, at the eta_prior.value of eta_prior=fixed"
        return instead

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        def report(status: str) -> None:
            context.progress(0, 1, status)

        clusters = None if problem.comparisons else self._clusters(problem.decisions)
        eta, k = problem.model.eta_prior.moments()[0], problem.basis.n_weights
        agent = problem.model.agent if problem.model.learns else SoftBellman()
        model = replace(problem.model, agent=agent, eta_prior=Fixed(value=eta))
        problem, survey = replace(problem, model=model), None
        if problem.comparisons:
            return self._of_comparisons(problem, problem.comparisons, eta)
        if isinstance(problem, WrittenProblem):
            return self._of_written(problem, clusters, rng, context)
        if problem.basis.family == "features" and not self.penalised:
            surface = Surface.of_features(problem, eta)
            restarts = min(RESTARTS, 4 + RESTARTED_VALUES // (problem.planner.cost * k * 20))
            survey = Survey.of(surface, report, restarts)
            peak, unbounded = survey.top, survey.unbounded
        else:
            surface = Surface.penalised(problem, eta)
            peak, unbounded = climb(surface, _rough_maximum(surface), report), np.zeros((k, 2), bool)
        local = surface.local(peak.z)
        spread, definite = invert(surface.hessian(peak.z, local), peak.z)
        dimension = len(spread) - surface.ridge * np.trace(spread)
        diverges = survey is not None and bool((survey.diverging if definite else unbounded).any())
        reached = peak.settled and (definite or diverges)
        unknown = surface.unidentified | unbounded.any(axis=1) | (not reached)
        hessian = np.where(unknown, np.nan, np.sum(surface.basis @ spread * surface.basis, axis=1))
        caveats = _caveats(survey, np.sqrt(hessian)) if survey else ()
        at = _Top(local, surface.basis, spread, peak.z, surface.ridge, unknown)
        covariance, errors, rough = self._covariance(problem, at, dimension, clusters)
        caveats += rough
        weights = surface.weights(peak.z)
        return Estimate(
            problem.planner.greedy_policy(problem.basis.reward(weights)),
            weights,
            model,
            problem.parameters.values(weights),
            covariance=covariance,
            errors=errors,
            unbounded=unbounded,
            limits=_limits(survey) if survey and reached and unbounded.any() else None,
            converged=reached and not diverges,
            notes=caveats if reached else (STUCK,),
        )

    def _covariance(
        self, problem: Problem, top: _Top, dimension: float, clusters: Clusters
    ) -> tuple[Floats, Errors, tuple[str, ...]]:
        """And any caveats."""
        local, basis, spread, z, ridge, unknown = top
        covariance: Floats
        errors = Errors("hessian", dimension)
        covariance = basis @ spread @ basis.T
        caveats = tuple[str, ...]()
        if (seen := problem.decisions) and seen.weight is not None and not clusters:
            squares = np.bincount(seen.pair, seen.count * seen.weight, seen.n_pairs)
            errors, bread = Errors("sandwich", dimension), basis @ spread
            covariance = (
                bread @ ((local.jacobian * squares) @ local.jacobian.T + ridge * np.eye(len(z))) @ bread.T
            )
        elif self.errors == "bhhh":
            products: Floats = (local.jacobian * problem.counts) @ local.jacobian.T
            errors = Errors("bhhh", dimension)
            covariance = basis @ invert(products + ridge * np.eye(len(z)), z)[0] @ basis.T
        elif clusters:
            unit, counts = clusters
            covariance, df = clustered(problem.dynamics, counts, local, basis @ spread, covariance, ridge)
            errors = Errors(f"clustered by {unit}", dimension, counts.shape[0] - 1, df.tolist())
            caveats = _few_clusters(df[~unknown], unit)
        return np.where(unknown | unknown[:, None], np.nan, covariance), errors, caveats

    def _of_comparisons(self, problem: Problem, evidence: Comparisons, eta: float) -> Estimate:
        found, k = maxent_compared.maximise(evidence, eta), problem.basis.n_weights
        scores, counts, groups = found.scores, evidence.counts, len(np.unique(evidence.subject))
        covariance, errors = found.spread, Errors("hessian", k + 1 - found.flat.shape[1])
        if self.errors == "cluster" and groups < 2:
            raise InputError("method.errors=cluster needs several subjects.")
        if groups > 1 and self.errors in (None, "cluster"):
            scores = sparse.csr_array((counts, (evidence.subject, np.arange(len(counts))))) @ scores
            covariance = covariance @ (scores.T @ scores).toarray() @ covariance * groups / (groups - 1)
            # Few raters may inform a weight, and no error is taken to be under the Hessian's.
            covariance = covariance + np.diag((found.spread.diagonal() - covariance.diagonal()).clip(0))
            errors = errors._replace(kind="clustered by subject", df=groups - 1)
        elif self.errors == "bhhh" or evidence.weight is not None:
            products = (
                scores.T
                @ scores.multiply((counts * (1 if evidence.weight is None else evidence.weight))[:, None])
            ).toarray()
            covariance = (
                np.linalg.pinv(products, hermitian=True)
                if self.errors
                else covariance @ products @ covariance
            )
            errors = errors._replace(kind=self.errors or "sandwich")
        # Of tabular rewards, only a shift of them all is harmless.
        flat = found.flat[:k] - (problem.basis.family != "features") * found.flat[:k].mean(axis=0)
        unknown, weights = found.endless[:k] | (np.abs(flat) > 1e-6).any(axis=1), found.x[:k]
        nu, wide = np.exp(found.x[k]), np.exp(1.645 * np.sqrt(covariance[k, k]))
        notes = [
            f"nu is {nu:.5g}, with the 90% interval {nu / wide:.4g} to {nu * wide:.4g}."
        ] * evidence.has_ties
        return Estimate(
            problem.planner.greedy_policy(problem.basis.reward(weights)),
            weights,
            problem.model,
            problem.parameters.values(weights, nu=nu),
            covariance=np.where(unknown | unknown[:, None], np.nan, covariance[:k, :k]),
            errors=errors,
            converged=not found.endless.any(),
            objections=(ALWAYS_WINS,) * bool(found.endless.any()),
            notes=tuple(notes),
        )

    def _of_written(
        self, problem: WrittenProblem, clusters: Clusters, rng: np.random.Generator, context: Context
    ) -> Estimate:
        found, written = maximise(problem, rng, context.progress), problem.basis.written
        z, unknown = np.zeros(found.basis.shape[1]), found.unknown | (not found.settled)
        top = _Top(found.local, found.basis, invert(found.local.curvature, z)[0], z, 0.0, unknown)
        covariance, errors, rough = self._covariance(problem, top, len(z), clusters if len(z) else None)
        endless = [
            short(written.parameters[written.terms[j].parameter].name) for j in np.flatnonzero(found.endless)
        ]
        said = (
            [NO_MAXIMUM.format(listed(list(dict.fromkeys(endless))))]
            if endless
            else [STUCK] * (not found.settled)
        )
        values = problem.parameters.values(found.weights)
        caveats = [RIVAL] * found.rival or [LOPSIDED] * found.lopsided
        return Estimate(
            problem.greedy_policy(values),
            found.weights,
            problem.model,
            values,
            covariance=covariance,
            errors=errors,
            converged=not said,
            objections=tuple(said),
            notes=() if said else (*caveats, *rough),
        )
