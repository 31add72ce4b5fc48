"""The contract of every registered method, and the baselines' closed forms."""

from importlib.resources import files

import numpy as np
import pytest
import yaml
from scipy.optimize import linprog

from irlx.errors import InputError
from irlx.mdp.dynamics import Size
from irlx.methods import METHODS, check_method, run_method
from irlx.model.agents import AGENTS
from irlx.model.outline import Outline
from irlx.model.priors import Gamma, Normal
from irlx.model.problem import Model
from tests.oracles import episodic_problem, make_problem, simulated_problem

every_method = pytest.mark.parametrize("name", METHODS.built_in)


def run(name, problem, **settings):
    return run_method(METHODS.build(name, settings), problem, np.random.default_rng(0))


@every_method
def test_the_config_file_holds_the_defaults(name):
    config = yaml.safe_load((files("irlx.configs") / "method" / f"{name}.yaml").read_text())
    assert config == {"name": name, **dict(METHODS.build(name))}


@every_method
@pytest.mark.parametrize(
    "problem",
    [
        lambda: episodic_problem("state_action", Model(Normal())),
        lambda: simulated_problem("random_maze", 5, length=0)[0],
        lambda: simulated_problem("random_mdp", 1, gamma=0)[0],
    ],
)
def test_a_method_returns_a_policy_that_depends_on_its_seed_alone(name, problem):
    problem, method = problem(), METHODS.build(name).rehearsal()
    first = run_method(method, problem, np.random.default_rng(0))
    problem.planner.optimal_q(np.arange(problem.dynamics.n_pairs))
    assert np.array_equal(first.policy, run_method(method, problem, np.random.default_rng(0)).policy)
    assert (first.policy >= 0).all()
    assert problem.dynamics.sum_by_state(first.policy) == pytest.approx(1)


@every_method
def test_a_method_beats_a_uniform_policy(name):
    problem, reward = simulated_problem("random_mdp", 4, eta=8)
    uniform = problem.planner.loss(np.full(16, 0.25), reward)
    assert problem.planner.loss(run(name, problem).policy, reward) < 0.6 * uniform


@pytest.mark.parametrize(
    ("name", "model", "states", "message"),
    [
        ("forest", Model(agent=AGENTS.build("epsilon_greedy")), 16, "agent=epsilon_greedy.*can: .*mh, gmh"),
        ("birl", Model(present_bias=0.5), 16, "present_bias=0.5.*hmc"),
        ("hmc", Model(eta_prior=Gamma(shape=0.001)), 16, "shape of at least.*mh"),
        ("mh", Model(), 100_000, "limited to.*forest"),
        ("maxent", Model(), 10_000, "limited to.*hmc"),
    ],
)
def test_refusals_name_the_cause_and_the_methods_that_can(name, model, states, message):
    outline = Outline(model, "state_action", Size(states, 4 * states, 16 * states), 4 * states)
    with pytest.raises(InputError, match=message):
        check_method(METHODS.build(name), outline)


def test_cloning_shares_ties_and_unvisited_states():
    problem = make_problem(np.full((3, 2, 3), 1 / 3), 0.9, [3, 1, 2, 2, 0, 0], "state", Model())
    assert list(run("cloning", problem).policy) == [1, 0, 0.5, 0.5, 0.5, 0.5]


def test_lp_penalty_and_its_flag():
    problem = make_problem([np.eye(2)] * 2, 0.5, [0, 1, 0, 1], "state", Model())
    light, heavy = run("lp", problem, penalty=0.5), run("lp", problem, penalty=3)
    assert (list(light.weights), light.notes) == ([-1, 1], ())
    assert list(heavy.weights) == [0, 0]
    assert "constant" in heavy.notes[0]
    assert (heavy.policy == 0.5).all()


@pytest.mark.parametrize("family", ["state", "state_action"])
def test_lp_reaches_the_optimum_of_the_textbook_dense_program(family):
    problem, _ = simulated_problem("random_mdp", 8, family, length=25, eta=8)
    policy, state = problem.dynamics.greedy(problem.counts), problem.dynamics.state
    p, features = problem.dynamics.continuing.toarray(), problem.basis.matrix.toarray()
    choose = problem.dynamics.policy_matrix(policy).toarray()
    v = np.linalg.solve(np.eye(8) - 0.95 * choose @ p, choose @ features)
    margins = (v[state] - features - 0.95 * p @ v)[policy == 0]
    states, owner = np.unique(state[policy == 0], return_inverse=True)
    k, m = features.shape[1], len(states)
    constraints = np.hstack([-margins, np.eye(m)[owner]])
    best = linprog(
        [0] * k + [-1] * m, constraints, np.zeros(len(owner)), bounds=[(-1, 1)] * k + [(0, None)] * m
    )
    found = margins @ run("lp", problem).weights
    assert sum(found[owner == i].min() for i in range(m)) == pytest.approx(-best.fun)
