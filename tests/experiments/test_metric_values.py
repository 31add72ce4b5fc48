"""Each metric against a value worked out by hand, in two states where one can stay or swap."""

from dataclasses import replace

import numpy as np
import pytest

from irlx.envs import Environment, World
from irlx.envs.gridworld import GridWorld
from irlx.envs.objectworld import ObjectWorld
from irlx.envs.scenario import Scenario, Stream
from irlx.experiments.metrics import METRICS, Inferred
from irlx.experiments.trial import Trial
from irlx.mdp.dynamics import Dynamics, Size
from irlx.methods import METHODS
from irlx.model.demonstrator import Demonstrator
from irlx.model.priors import Beta
from irlx.model.problem import Model, Problem

STAY, SWAP = np.array([1.0, 0, 1, 0]), np.array([0, 1.0, 0, 1])


class Rooms(Environment):
    """Only the second room pays. Elsewhere the first one cannot be left."""

    name = "rooms"

    def size(self):
        return Size(2, 4, 4)

    def build(self, rng):
        dynamics = Dynamics.from_dense([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
        return World(dynamics, np.array([0.75, 0.25]), np.array([0, 0, 1.0, 1]))

    def rewired(self, world, rng):
        return Dynamics.from_dense([[[1, 0], [1, 0]], [[0, 1], [1, 0]]])


def truth_of(reward="state", **demo):
    return Scenario(Rooms(), reward, 0.5, Beta(), Demonstrator(**demo)).realise(0)


def score(name, inferred, truth=None):
    return METRICS.build(name).score(truth or truth_of(), inferred)


def test_value_difference():
    """V* is (1, 2). Staying is worth (0, 2), and swapping (2/3, 4/3)."""
    assert score("evd", Inferred(STAY)) == pytest.approx(0.75)
    assert score("evd", Inferred(SWAP)) == pytest.approx(0.75 / 3 + 0.25 * 2 / 3)


def test_transfer():
    """There V* is (0, 2). One who prefers the first room leaves the second, which is worth 1."""
    assert score("transfer", Inferred(STAY, np.array([1.0, 0]))) == pytest.approx(1)
    assert score("transfer", Inferred(SWAP, np.array([0, 5.0]))) == 0
    assert score("transfer", Inferred(STAY)) is None
    sure = Scenario(GridWorld(side=2, block=1, noise=0), "state", 0.5, Beta(), Demonstrator()).realise(0)
    assert score("transfer", Inferred(STAY, np.ones(4)), sure) is None


def test_log_score():
    """The optimal agent spends 3/8 of its discounted time on the first swap, and the rest staying."""
    truth, chances = truth_of(eta=np.inf), np.array([0.2, 0.8, 0.6, 0.4])
    assert score("log_score", Inferred(STAY, predicted=chances), truth) == pytest.approx(
        3 / 8 * np.log(0.8) + 5 / 8 * np.log(0.6)
    )
    # Under the true reward each best action leads by 1/2, so it has chance 3/4 at eta 2 log 3, and 1/2 at eta 0.
    draws = {"weights": np.array([[0, 1.0]] * 2), "eta": np.array([2 * np.log(3), 0])}
    agent = Problem(truth.planner, truth.basis, np.zeros(4), Model())
    assert score("log_score", Inferred(STAY, None, None, agent, draws), truth) == pytest.approx(np.log(5 / 8))
    assert score("log_score", Inferred(STAY, np.ones(2))) is None


def test_starc():
    """The true advantages are (-1, 1, 1, -1) / 4. A reward for staying in the first room has (1, -1, 0, 0) / 2, plus
    the part that its value adds: (1, -1, -1, 1) / 8."""
    truth, ours = truth_of("state_action"), np.array([5, -5, -1, 1]) / np.sqrt(52)
    found = score("starc", Inferred(STAY, np.array([1.0, 0, 0, 0])), truth)
    assert found == pytest.approx(np.linalg.norm(ours - np.array([-1, 1, 1, -1]) / 2))
    assert score("starc", Inferred(STAY, -truth.reward), truth) == pytest.approx(2)
    assert score("starc", Inferred(STAY, np.full(4, 0.3)), truth) == pytest.approx(1)


@pytest.mark.parametrize("env", ["random_maze", "gym"])
def test_starc_ignores_shaping_and_positive_scaling(env):
    truth = Scenario.from_config({"env": env, "reward": "state_action", "gamma": 0.9}).realise(0)
    dynamics = truth.world.dynamics
    potential = np.random.default_rng(0).normal(size=dynamics.n_states) * ~dynamics.terminal
    shaped = 7 * (truth.reward + 0.9 * dynamics.continuing @ potential - potential[dynamics.state])
    assert score("starc", Inferred(STAY, shaped[dynamics.real]), truth) == pytest.approx(0, abs=1e-9)


def test_what_each_method_has_to_score():
    trial = Trial(Scenario(Rooms(), "state", 0.5, Beta(), Demonstrator(eta=np.inf, length=1, episodes=8)), 0)
    metrics = [METRICS.build(name) for name in METRICS.built_in]
    rows = {
        name: trial.measure(Model(), METHODS.build(name), metrics=metrics)
        for name in ("lp", "mwal", "cloning")
    }
    lacking = {name: [m.name for m in metrics if row[m.name] is None] for name, row in rows.items()}
    assert lacking == {
        "lp": ["log_score", "elpd"],
        "mwal": ["transfer", "log_score", "elpd", "starc"],
        "cloning": ["transfer", "elpd", "starc"],
    }
    seen = trial.counts[0, 1:3]
    assert rows["cloning"]["log_score"] == pytest.approx(np.log((seen + 1) / (seen + 2)) @ [3 / 8, 5 / 8])


def test_a_new_world_has_new_objects_or_else_new_transitions():
    env = ObjectWorld(side=6, density=0.3)
    scenario = Scenario(env, "features", 0.9, Beta(), Demonstrator())
    planner, basis, reward = (truth := scenario.realise(0)).elsewhere
    assert np.array_equal(reward, env.build(Stream.TRANSFER.of(0)).reward) and not np.array_equal(
        reward, truth.reward
    )
    assert (basis.matrix != truth.basis.matrix).nnz and not (
        planner.dynamics.continuing != truth.planner.dynamics.continuing
    ).nnz
    planner, _, reward = replace(scenario, reward="state").realise(0).elsewhere
    new, old = planner.dynamics.continuing.toarray(), truth.planner.dynamics.continuing.toarray()
    assert (
        np.array_equal(reward, truth.reward)
        and np.array_equal(new > 0, old > 0)
        and np.abs(new - old).max() > 0.3
    )
    assert new.sum(axis=1) == pytest.approx(1)
