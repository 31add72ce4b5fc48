"""Whether another gamma would fit clearly better than the one that a fit held fixed.

At a draw from the posterior, let d be the derivative of the log-probabilities by gamma, less the part that each
agent's own parameters can undo. The statistic is the most log-likelihood that the choices gain from log-odds of
t * d. A draw stands in for the truth, so twice that gain is about chi-squared with one degree of freedom, however
many subjects or types there are.

That is only the first order in gamma. So for one agent with features, t must keep gamma in [0, 1], and at any hint
of a gain the weights are fitted again at other gammas.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from irlx.analysis.checks import ratio_check
from irlx.analysis.draws import spread_out
from irlx.arrays import Bools, Floats
from irlx.data.study import Study
from irlx.fitting.choose_gamma import future_matters
from irlx.fitting.prepare import Setup
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Values, one_draw
from irlx.methods import Estimate
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.generative import GenerativeModel
from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.offsets import for_planning
from irlx.model.geometry.profile import Profile
from irlx.model.geometry.surface import Surface, visited_pairs
from irlx.model.learning.basis import LearnerBasis
from irlx.model.parameters import TRANSITIONS
from irlx.model.problem import Problem
from irlx.model.specification import as_model
from irlx.model.transition_uncertainty import narrowed
from irlx.model.utility import basis_of, evidence_of
from irlx.model.written.basis import written_basis

STEP = 1e-5  # of a difference quotient
DRAWS, DRAWS_FROM_LOGS = 3, 12
MOST_SUBJECTS, MOST_TABULAR = 200, 300
WORK = 2e7  # plans times transitions, beyond which there are fewer subjects
MULTIPLES = 2.0 ** (np.arange(-30, 11) / 2)  # of the way to 0 or 1, at which t is tried
HINT = 1.0  # nats
OTHERS = (0.1, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995)
SENTENCE = (
    "A {} gamma than {:.15g} fits clearly better, so the weights are distorted. Set gamma=infer, with features, to "
    "infer it; or state another, and use irlx compare."
)


class _Agent(NamedTuple):
    values: Values
    counts: Floats  # of the pairs, and then of each comparison and its reverse
    design: Floats  # counts whose states say what the agent's parameters can undo


def gamma_check(
    study: Study, setup: Setup, estimate: Estimate, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """The check, or none if these data could not tell."""
    model, gamma, basis = estimate.model, setup.problem.planner.gamma, setup.problem.basis
    if not model or model.gamma or type(model.agent) not in LOGIT_AGENTS:
        return []
    if model.written and model.learns:  # what it learns depends on gamma, whatever its rewards
        gamma = model.written.fixed("gamma") or 0.0
        if not (gamma and study.timeline.follows.any()) or basis.n_weights > MOST_TABULAR:
            return []
    elif not future_matters(study):
        return []
    # At gamma 0 its conditions may change within an episode, and then there is no other.
    if (written := model.written) and not model.learns:
        unfit = written.fixed("gamma") is None or written.parameters[0].role == "reward"
        if unfit or not setup.problem.counts.any() or not (gamma or written.base.all()):
            return []
    # Tabular rewards stand in for any gamma, unless copies of the states or compared paths share them.
    absorbed = basis.owner is not None and not setup.problem.other_evidence
    if basis.family != "features" and (absorbed or basis.n_weights > MOST_TABULAR):
        return []
    step = STEP if gamma < 0.5 else -STEP
    here = setup.problem.fresh()
    if not here.counts.any():
        here = _with_gamma(study, setup, here, gamma)
    there = _with_gamma(study, setup, here, gamma + step)
    t, gains, nulls = np.r_[0, (1 - gamma) * MULTIPLES, -gamma * MULTIPLES], [], []
    whole, noisy = GenerativeModel(here), any(kind.blocks for kind in here.other_evidence)
    if model.written:  # it is judged by its choices alone
        here, there = (replace(one, other_evidence=()) for one in (here, there))
    for i, values in enumerate(_draws(here, estimate), 1):
        known, moved = (as_choices(one, values) for one in (here, there))
        apart = (np.arange(len(known.counts)) >= len(here.counts)) & noisy
        drawn = here.at({TRANSITIONS: np.array(i)}) if here.dynamics.uncertainty else None
        gains.append(np.zeros(len(t)))
        nulls.append(np.zeros(len(t)))
        for agent in _agents(whole, values, rng):
            agent = _Agent(agent.values, *(x[: len(known.counts)] for x in agent[1:]))
            if found := _derivative(known, moved, agent, step, apart):
                gains[-1] += _gains(replace(known, counts=agent.counts), *found, t)
                nulls[-1] += _gains(_expected(drawn, agent), *found, t) if drawn else 0
    # Errors in estimated transitions blur the future, as a lower gamma would. Their draws show by how much.
    blur = np.mean(np.max(nulls, axis=1) - np.array(nulls)[:, 0])
    root = _signed_root(np.array(gains), t) / np.sqrt(1 + 2 * blur)
    plain = model.is_logit and not (any(here.variation) or here.dynamics.uncertainty or study.mdp.routes)
    if plain and basis.family == "features" and estimate.values:
        hint, inside = root**2 / 2 > HINT or gamma == 0, np.abs(gamma + t - 0.5) <= 0.5
        root = _signed_root(np.array(gains)[:, inside], t[inside])
        root = max(root, _refitted(study, setup, here, gamma, estimate.values) if hint else 0.0, key=abs)
    sentence = SENTENCE.format("higher" if root > 0 else "lower", gamma)
    return [ratio_check("gamma", "nats that another gamma gains", root**2 / 2, sentence)]


def _signed_root(gains: Floats, t: Floats) -> float:
    """Of twice the best of `gains` (draw, t), with the sign of its t."""
    roots = np.sign(t[gains.argmax(axis=1)]) * np.sqrt(2 * (gains.max(axis=1) - gains[:, 0]))
    return float(roots.mean())


def _expected(drawn: Problem, agent: _Agent) -> Problem:
    """With the counts that the agent would leave in the same states, were these transitions the true ones."""
    dynamics, policy = drawn.dynamics, np.nan_to_num(np.exp(drawn.log_policy(**agent.values)))
    visits = dynamics.sum_by_state(agent.counts[: dynamics.n_pairs])
    return replace(drawn, counts=visits[dynamics.state] * policy)


def _refitted(study: Study, setup: Setup, problem: Problem, gamma: float, values: Values) -> float:
    """The same root for the profile likelihood."""
    gammas = np.unique([gamma, *OTHERS])
    problems = (as_choices(_with_gamma(study, setup, problem, one), values) for one in gammas)
    log_densities = Profile.over([Surface.around(one, values) for one in problems]).log_densities
    gain = log_densities.max() - max(log_densities[gammas == gamma][0], problem.log_likelihood(**values))
    return float(np.sign(gammas[log_densities.argmax()] - gamma) * np.sqrt(2 * max(gain, 0)))


def _with_gamma(study: Study, setup: Setup, problem: Problem, gamma: float) -> Problem:
    """Rewards of last states, comparisons, and the offsets taken out of features all depend on it."""
    if written := problem.model.written:
        model = as_model(written.with_gamma(gamma), problem.model.agent)
        if isinstance(problem.basis, LearnerBasis) and model.written:
            return replace(problem, basis=replace(problem.basis, written=model.written), model=model)
        formula = written_basis(model.written or written, study.mdp, gamma, study.features)
        return replace(problem, planner=study.mdp.planner(gamma), basis=formula, model=model)
    family = problem.basis.family
    basis, evidence = basis_of(study.mdp, gamma, family, study.features), evidence_of(study, gamma, family)
    planner = study.mdp.planner(gamma if problem.counts.any() else 0.0)  # comparisons alone need no plan
    other = for_planning(replace(problem, planner=planner, basis=basis, other_evidence=evidence))
    return other.times(1 / setup.scale) if setup.scaled else other


def _draws(problem: Problem, estimate: Estimate) -> Iterator[Values]:
    """Given the estimate of any transitions."""
    assert estimate.values
    draws = estimate.posterior.pooled if estimate.posterior else one_draw(estimate.values)
    draws = narrowed(problem, draws, estimate.shifts or {})
    count = DRAWS_FROM_LOGS if problem.dynamics.uncertainty else min(DRAWS, len(draws["weights"]))
    count = 1 if problem.planner.network is not problem.dynamics else count  # each destination needs a plan
    draws = spread_out({name: x for name, x in draws.items() if name != LOG_LIKELIHOOD}, count)
    return ({name: x[i % len(x)] for name, x in draws.items()} for i in range(count))


def _agents(model: GenerativeModel, values: Values, rng: np.random.Generator) -> Iterator[_Agent]:
    """Each type, with one draw of who has it, or each of its subjects."""
    problem, n = model.problem, model.problem.dynamics.n_pairs

    def as_pairs(counts: Floats) -> Floats:
        return np.r_[counts[: n * problem.needs_plans], np.kron(counts[n:], [1, 0])]

    affordable = WORK // (DRAWS * (problem.basis.n_weights + 2) * problem.planner.cost * model.types.count)
    for own, counts, whole in model.each_agent(values, int(np.clip(affordable, 2, MOST_SUBJECTS)), rng):
        # A subject's own states would reveal their choices, which biases the sum over many short records.
        yield _Agent(own, as_pairs(counts), as_pairs(whole))


def _derivative(
    known: Problem, moved: Problem, agent: _Agent, step: float, apart: Bools
) -> tuple[Floats, Floats] | None:
    """The agent's log-probabilities, and d. None at the edge of the finite values.

    The pairs that are `apart` have a noise of their own.
    """
    values, weights = agent.values, agent.values["weights"]
    sizes = STEP * (np.abs(weights) + 1e-3 * np.abs(weights).mean() + 1e-12)
    log_p, *others = known.log_policy(**values | {"weights": np.vstack([weights, weights + np.diag(sizes)])})
    for name in (block.name for block in known.model.behaviour[1:] if block.free):
        others.append(known.log_policy(**values | {name: values[name] * (1 - STEP)}))
    if apart.any():
        others.append(np.where(apart, known.dynamics.log_softmax((1 + STEP) * log_p), log_p))
    changes = np.array([moved.log_policy(**values), *others]) - log_p
    if not np.isfinite(changes).all():
        return None
    dynamics = known.dynamics
    weighted = changes * np.sqrt(dynamics.sum_by_state(agent.design)[dynamics.state] * np.exp(log_p))
    norms = np.linalg.norm(weighted[1:], axis=1, keepdims=True) + 1e-300
    undone = np.linalg.lstsq((weighted[1:] / norms).T, weighted[0], rcond=1e-7)[0]
    return log_p, (changes[0] - undone @ (changes[1:] / norms)) / step


def _gains(problem: Problem, log_p: Floats, d: Floats, t: Floats) -> Floats:
    """The log-likelihood of the problem's counts at the log-odds log_p + t * d, for each t."""
    if not len(pairs := np.flatnonzero(visited_pairs(problem))):
        return 0 * t
    counts, first = problem.counts[pairs], np.flatnonzero(np.diff(problem.dynamics.state[pairs], prepend=-1))
    parts = (log_p[pairs] + part[:, None] * d[pairs] for part in np.array_split(t, 1 + len(pairs) // 20_000))
    visits = np.add.reduceat(counts, first)
    gains = [odds @ counts - np.logaddexp.reduceat(odds, first, axis=1) @ visits for odds in parts]
    return np.concatenate(gains)
