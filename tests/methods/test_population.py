"""The hierarchy's likelihood, gradient and posterior, against plain planning, differences and importance sampling."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import irlx
from irlx.data.decisions import Decisions
from irlx.errors import ConvergenceWarning, InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, Context, hierarchy, run_method
from irlx.methods.hierarchy import chain, jumps, noncentring, search, warm_up
from irlx.methods.hierarchy.marginal import marginal
from irlx.methods.hierarchy.shared import Shared
from irlx.model import panel
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.population import Population
from irlx.model.priors import Beta, Fixed, Gamma, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features, tabular
from scripts import doors, population_modes
from scripts.panels import maze_panel, menu_panel
from tests.helpers import slow

# States 0 and 1 lead to each other, 2 leads to them, and 3 is terminal.
P = np.zeros((4, 2, 4))
P[0] = [0.2, 0.8, 0, 0], [0.6, 0, 0, 0.4]
P[1] = [1, 0, 0, 0], [0, 0.7, 0, 0.3]
P[2] = [0, 1, 0, 0], [0.5, 0, 0.5, 0]
DYNAMICS = Dynamics.from_dense(P)
FEATURES = np.array([[1, 0], [0, 0.5], [-0.5, 1], [0.3, -1], [0, 1], [1, 0.4], [0, 0]])
COUNTS = np.array(
    [[3, 0, 1, 2, 0, 0, 0], [0, 2, 2, 0, 1, 1, 0], [1, 1, 0, 0, 0, 0, 0], [2, 0, 0, 1, 0, 2, 0]]
)
GROUP = np.array([[-0.5], [0.5], [-0.5], [0.5]])
CASES = {
    "features": ("normal", "features", 0.8, Model(Normal(), Fixed())),
    "at gamma 0": ("normal", "features", 0.0, Model(Normal(loc=0.3), Fixed())),
    "correlated": ("correlated", "features", 0.8, Model(Normal(), Fixed(), SoftBellman())),
    "by state": ("normal", "state", 0.8, Model(Normal(loc=0.5), Gamma(shape=3, scale=0.3))),
    "by pair": ("normal", "state_action", 0.8, Model(Beta(), Gamma(shape=2), SoftBellman(), "infer")),
}


def tiny(case):
    kind, family, gamma, model = CASES[case]
    basis = pair_features(DYNAMICS, FEATURES) if family == "features" else tabular(DYNAMICS, gamma, family)
    subject, pair = np.nonzero(COUNTS)
    decisions = Decisions.tallied(7, pair, COUNTS[subject, pair] * 1.0, subject, tuple("abcd"))
    population = Population(kind, GROUP, np.ones(1)) if case == "features" else Population.of(kind, 4)
    return Problem(Planner(DYNAMICS, gamma), basis, decisions.counts(), model, (), decisions, population)


def each_subject(problem, weights, **others):
    """(..., subjects) by planning in the whole MDP."""
    others = {name: np.asarray(x)[..., None] for name, x in others.items()}
    return np.sum(problem.log_policy(weights, **others) * COUNTS, axis=-1)


@pytest.mark.parametrize("case", CASES)
def test_each_subjects_own_part_gives_the_likelihood_of_the_whole(case):
    problem = tiny(case)
    weights = np.random.default_rng(0).normal(size=(4, problem.basis.n_weights))
    subjects = Subjects(problem)
    found = SubjectLikelihood(subjects)(weights, np.array([0.7]))[0]
    assert found == pytest.approx(each_subject(problem, weights, eta=1, present_bias=0.7))
    assert list(np.diff(subjects.panel.first_state)) == (
        [3, 4, 3, 4] if problem.planner.gamma else [2, 3, 1, 3]
    )


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_through_the_frames(case):
    walker = chain.PopulationChain(Subjects(tiny(case)), np.random.default_rng(0))
    walker.advance(3)
    x, steps = walker.x + 0.05, 1e-6 * np.eye(len(walker.x))
    log_densities = np.array(
        [[walker._trial(x + way * step).log_density for way in (1, -1)] for step in steps]
    )
    expected = (log_densities[:, 0] - log_densities[:, 1]) / 2e-6
    assert walker._trial(x).gradient == pytest.approx(expected, rel=1e-4, abs=1e-5)


@cache
def importance_sample(case, size=150_000):
    """Draws from the prior as the manual states it, and their weights."""
    problem, rng = tiny(case), np.random.default_rng(0)
    model = problem.model
    k = problem.basis.n_weights
    kind = problem.population.kind
    beta = isinstance(model.prior, Beta)
    scale = 12**-0.5 if beta else 1
    draws = {"weights": rng.random((size, k)) if beta else rng.normal(model.prior.loc, 1, (size, k))}
    draws["spread"] = scale * np.abs(
        rng.standard_t(4, (size, k if problem.basis.family == "features" else 1))
    )
    z, others = rng.normal(size=(size, 4, k)), {}
    if kind == "correlated":
        draws["correlation"] = rho = 2 * rng.beta(2, 2, (size, 1)) - 1
        z[..., 1] = rho * z[..., 0] + np.sqrt(1 - rho**2) * z[..., 1]
    own = draws["weights"][:, None] + draws["spread"][:, None] * z
    if len(problem.population.steps):
        draws["effects"] = rng.standard_t(4, (size, 1, k))
        own += GROUP @ draws["effects"]
    if isinstance(model.eta_prior, Gamma):
        others["eta"] = rng.gamma(model.eta_prior.shape, model.eta_prior.scale, size)
    if model.present_bias == "infer":
        others["present_bias"] = rng.random(size)
    return draws | others | {"subject_weights": own}, softmax(
        each_subject(problem, own, **others).sum(axis=1)
    )


def worst_gap(case, samples=1150):
    """Of the draws' quartiles from the exact ones, in probability."""
    exact, weight = importance_sample(case)
    problem, method = tiny(case), METHODS.build("hmc", {"samples": samples, "chains": 2, "max_samples": 0})
    draws = run_method(method, problem, np.random.default_rng(0), Context(kept_draws=2000)).posterior.pooled
    gaps = []
    for name, x in exact.items():
        for level in (0.25, 0.5, 0.75):
            below = x.reshape(len(x), -1) < np.quantile(draws[name], level, axis=0).ravel()
            gaps.append(np.abs(weight @ below - level).max())
    return max(gaps)


@pytest.mark.parametrize("case", [slow(x) if x in ("at gamma 0", "by state") else x for x in CASES])
def test_the_posterior_matches_importance_sampling(case):
    assert worst_gap(case) < 0.06


def test_a_sampler_that_forgets_the_jacobian_fails(monkeypatch):
    monkeypatch.setattr(noncentring.Noncentring, "log_density", lambda _, z: -0.5 * np.sum(z**2, axis=1))
    assert worst_gap("at gamma 0", 500) > 0.1


def always_slice(monkeypatch, alone):
    """If `alone`, nothing else moves the chain."""
    advance = chain.PopulationChain.advance

    def sliced(self, steps):
        self.sweeps = 5
        return advance(self, steps)

    monkeypatch.setattr(chain.PopulationChain, "advance", sliced)
    if alone:
        monkeypatch.setattr(hierarchy, "can_search", lambda _: False)
        monkeypatch.setattr(warm_up.WarmUp, "_refit", lambda *_: None)
        monkeypatch.setattr(chain.SubjectSampler, "move", lambda *_: None)
        monkeypatch.setattr(Shared, "regress", lambda _, x, *__: x)
        monkeypatch.setattr(chain.PopulationChain, "_trajectory", lambda _: None)
        monkeypatch.setattr(chain.PopulationChain, "accept_rate", 1)


@pytest.mark.parametrize("case", ["features", *map(slow, ["at gamma 0", "correlated", "by state"])])
def test_slices_match_importance_sampling(case, monkeypatch):
    always_slice(monkeypatch, alone=case in ("features", "at gamma 0"))
    assert worst_gap(case) < 0.06


def test_slices_under_the_wrong_prior_fail(monkeypatch):
    always_slice(monkeypatch, alone=True)
    ground = chain.slices.Ground
    monkeypatch.setattr(
        chain.slices, "Ground", lambda *x: (right := ground(*x))._replace(df=0.001 + 0 * right.df)
    )
    assert worst_gap("features") > 0.06


@pytest.mark.full
def test_subjects_who_never_err_match_a_grid():
    outcome = population_modes.check(100)
    assert outcome.converged and not outcome.wrong


def test_jumps_match_importance_sampling(monkeypatch):
    """Every run counts as a mode, so that the modes overlap, and tunings change all the time."""
    monkeypatch.setattr(search.Search, "joined", lambda *_: False)
    monkeypatch.setattr(search.Run, "meets", lambda *_: False)
    monkeypatch.setattr(search, "WINDOWS", (8,))
    assert worst_gap("features", 750) < 0.06
    draw = jumps.Jumper._draw

    def uncorrected(self, here, rng):
        there, _ = draw(self, here, rng)
        return there, there.log_density - here.log_density

    monkeypatch.setattr(jumps.Jumper, "_draw", uncorrected)
    monkeypatch.setattr(chain.PopulationChain, "_keeps", lambda *_: False)  # trajectories would mend it
    assert worst_gap("features", 300) > 0.1


def fit_doors(seed, **method):
    problem, exact = doors.doors_problem(seed)
    keys = {"prior": {"name": "normal", "scale": doors.SCALE}, "terminal": ["end"], **problem.tables()}
    fit = irlx.fit(gamma=problem.gamma, method={"name": "hmc", "max_samples": 0} | method, threads=1, **keys)
    x, mass = exact.marginals["group=b of x0"]
    return fit, abs(np.mean(fit.draws["effects"] > 0) - mass[x > 0].sum())


@pytest.mark.full
def test_the_modes_of_groups_are_weighed_as_on_a_grid():
    fit, error = fit_doors(5, chains=2, max_samples=8000)
    assert fit.converged and error < 0.08


def test_a_mode_that_the_chains_never_enter_is_no_convergence(monkeypatch):
    monkeypatch.setattr(jumps.Jumper, "_draw", lambda _, here, rng: (here, -np.inf))
    monkeypatch.setattr(jumps.Jumper, "_shift", jumps.Jumper._draw)
    with pytest.warns(ConvergenceWarning):
        fit, error = fit_doors(5, chains=1)
    assert error > 0.2 and "seldom or never entered" in fit.summary["objections"][-1]


def test_subjects_who_do_not_plan_get_no_search(monkeypatch):
    monkeypatch.delattr(search.Search, "extend")
    method = METHODS.build("hmc", {"samples": 20, "burn_in": 10, "chains": 1, "max_samples": 0})
    assert run_method(method, tiny("at gamma 0"), np.random.default_rng(0), Context()).posterior
    with pytest.raises(AttributeError, match="extend"):
        run_method(method, tiny("features"), np.random.default_rng(0), Context())


def test_correlations_have_the_lkj_prior():
    problem = menu_panel(0, 3, 1, features=4)
    silent = replace(problem.decisions, count=np.zeros(3))
    problem = replace(
        problem, decisions=silent, counts=silent.counts(), population=Population.of("correlated", 3)
    )
    method = METHODS.build("hmc", {"samples": 1150, "chains": 2, "max_samples": 0})
    draws = run_method(method, problem, np.random.default_rng(0), Context(kept_draws=2000)).posterior.pooled
    assert draws["correlation"].std(axis=0) == pytest.approx([2 * stats.beta(3, 3).std()] * 6, rel=0.1)


@pytest.mark.parametrize("agent", [Softmax(), SoftBellman()])
def test_a_new_subjects_likelihood_matches_quadrature(agent):
    problem = tiny("features")
    problem = replace(problem, model=replace(problem.model, agent=agent))
    values = {"weights": [0.3, -0.2], "spread": [1.5, 0.4], "effects": [[1.0, 0.0]], "correlation": [0.6]}
    draws = {name: np.repeat([x], 150, axis=0) for name, x in values.items()}
    found = marginal(problem, draws, np.random.default_rng(0), lambda *_: None)
    z = np.stack(np.meshgrid(*[np.linspace(-6, 6, 161)] * 2), axis=-1).reshape(-1, 2)
    apart = z @ np.array([[1.5, 0], [0.24, 0.32]]).T
    log_densities = each_subject(problem, apart[:, None] + values["weights"] + GROUP @ values["effects"])
    exact = logsumexp(log_densities + np.log(softmax(-np.sum(z**2, axis=1) / 2))[:, None], axis=0)
    assert found.averaged == pytest.approx(exact, abs=0.04) and not found.rough


@pytest.mark.full
def test_a_true_spread_of_zero_converges():
    problem, truth = maze_panel(0, 12, 100, spread=0.0)
    estimate = run_method(METHODS.build("hmc"), problem, np.random.default_rng(0), Context(check_worst=0))
    posterior = estimate.posterior
    assert estimate.converged and np.all(np.quantile(posterior.pooled["spread"], 0.05, axis=0) < 0.05)
    assert np.all(np.abs(posterior.mean["effects"] - truth["effects"]) < 3.5 * posterior.sd["effects"])


@pytest.mark.parametrize("gamma", [0.0, 0.9])
def test_subjects_with_menus_of_their_own_plan_only_there(gamma):
    subjects = Subjects(menu_panel(0, 200, 5, gamma=gamma))
    assert len(subjects.panel.pair) == 200 * (15 + (gamma > 0))


def test_a_panel_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(panel, "MOST_PAIRS", 20)
    with pytest.raises(InputError, match="population=pooled"):
        Subjects(tiny("features"))
