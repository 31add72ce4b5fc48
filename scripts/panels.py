"""Simulated panels: subjects drawn from the hierarchy's own prior, who walk one maze with random features."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.envs import ENVIRONMENTS
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.model.demonstrator import Demonstrator
from irlx.model.population import Population
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features, state_features


class Simulated(NamedTuple):
    problem: Problem
    truth: dict[str, Floats]


def maze_panel(
    seed: int, subjects: int, length: int, states: int = 16, features: int = 3, spread: float | None = None
) -> Simulated:
    """In two groups, at gamma 0.95 and eta 1. The mean is Normal(0, 1), effects t(4) and spreads half-t(4)."""
    rng = np.random.default_rng(seed)
    world = ENVIRONMENTS.build("random_maze", {"n_states": states}).build(rng)
    dynamics, planner = world.dynamics, Planner(world.dynamics, 0.95)
    basis = state_features(dynamics, 0.95, rng.normal(size=(states, features)) / features**0.5)
    design = (np.arange(subjects) % 2)[:, None] * 1.0
    design -= design.mean()
    truth = {"weights": rng.normal(size=features), "effects": rng.standard_t(4, (1, features))}
    truth["spread"] = np.abs(rng.standard_t(4, features)) if spread is None else np.full(features, spread)
    own = (
        truth["weights"] + design @ truth["effects"] + truth["spread"] * rng.normal(size=(subjects, features))
    )
    demo = Demonstrator.parse({"eta": 1.0, "length": length})
    paths = [
        demo.demonstrate(dynamics, world.start, demo.policy(planner, basis.reward(w)), rng).pairs for w in own
    ]
    subject, step = np.divmod(np.arange(subjects * length), length)
    labels = tuple(map(str, range(subjects)))
    decisions = Decisions(
        dynamics.n_pairs, np.concatenate(paths), subject, step, subject, np.ones(len(step)), labels
    )
    population, model = Population("normal", design, np.ones(1)), Model(Normal(loc=0), Fixed())
    problem = Problem(planner, basis, decisions.counts(), model, decisions=decisions, population=population)
    return Simulated(problem, truth | {"subject_weights": own})


def menu_panel(seed: int, subjects: int, length: int, features: int = 4, gamma: float = 0.0) -> Problem:
    """Each subject has `length` menus of their own, of three options."""
    rng, menus = np.random.default_rng(seed), subjects * length
    state, action = np.divmod(np.arange(3 * menus), 3)
    dynamics = Dynamics.from_transitions(
        menus + 1, state, action, np.full(3 * menus, menus), np.ones(3 * menus)
    )
    x, subject = rng.normal(size=(3 * menus + 1, features)), np.arange(menus) // length
    own = rng.normal(rng.normal(size=features), 0.5, (subjects, features))
    chances = softmax(np.einsum("mak,mk->ma", x[:-1].reshape(menus, 3, features), own[subject]), axis=1)
    pair = np.flatnonzero(rng.multinomial(1, chances))
    decisions = Decisions.tallied(
        dynamics.n_pairs, pair, np.ones(menus), subject, tuple(map(str, range(subjects)))
    )
    return Problem(
        Planner(dynamics, gamma),
        pair_features(dynamics, x),
        decisions.counts(),
        Model(Normal(loc=0), Fixed()),
        decisions=decisions,
        population=Population.of("normal", subjects),
    )
