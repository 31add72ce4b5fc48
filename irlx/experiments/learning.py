"""Fit a trial's subjects as learners, which needs their steps in order and not only their counts."""

import numpy as np
from scipy import sparse

from irlx.data.decisions import Decisions, Experience
from irlx.data.features import Features
from irlx.data.mdp import MDP
from irlx.data.study import Study
from irlx.envs.scenario import Truth
from irlx.experiments.metrics import Inferred
from irlx.files.naming import Naming
from irlx.fitting.written.terms import resolve
from irlx.mcmc.posterior import one_draw
from irlx.methods import Estimate, Method, run_method
from irlx.model.population import SUBJECT_WEIGHTS, Kind
from irlx.model.problem import Model
from irlx.model.specification import Specification, as_model
from irlx.model.written.declared import ModelFile


def study_of(subjects: list[Truth]) -> Study:
    """The demonstrators are learners too, or else the last step of each episode shows no arrival."""
    world, shown, features = subjects[0].world, [one.demonstration() for one in subjects], None
    subject = np.repeat(np.arange(len(shown)), [len(one.pairs) for one in shown])
    pair, episode = map(np.concatenate, zip(*shown, strict=True))
    episode = np.unique(subject * len(pair) + episode, return_inverse=True)[1]
    step, trial = (np.arange(len(pair)) - np.searchsorted(x, x) for x in (episode, subject))
    steps = [one.run.arrivals(world.dynamics) for one in subjects if one.run] or [(0 * pair - 1, pair < 0)]
    arrival, ended = map(np.concatenate, zip(*steps, strict=True))
    names = tuple(map(str, range(len(shown))))
    more = Experience(0 * pair, trial, arrival, np.empty((len(pair), 0)))
    rows = pair, episode, step, subject, np.ones(len(pair))
    seen = Decisions(
        world.dynamics.n_pairs, *rows, names, ended=1 * ended if subjects[0].run else None, experience=more
    )
    if subjects[0].basis.family == "features" and not (features := world.table):
        values = sparse.csr_array(world.features).toarray()
        features = Features(list(subjects[0].env.feature_names()), ("state",), values, values)
    return Study(world.mdp or MDP.numbered(world.dynamics), features, seen)


def fit_learners(
    method: Method, model: Model, subjects: list[Truth], kind: Kind, rng: np.random.Generator
) -> tuple[list[Inferred], list[Estimate]]:
    """As `fit_subjects`. It infers the rate with the rewards."""
    study, family, gamma = study_of(subjects), subjects[0].basis.family, subjects[0].planner.gamma
    file = ModelFile("agent=learner", None, None, {}, {}, {})
    varying = (kind if subjects[1:] else None, 1, None, method)
    written, variation, _ = resolve(file, study, family, model, gamma, True, varying, Naming())
    problem = Specification(family, gamma, as_model(written, model.agent), variation).problem_of(study)
    estimate, found = run_method(method, problem, rng), []
    draws = estimate.posterior.pooled if estimate.posterior else one_draw(estimate.values or {})
    for i, truth in enumerate(subjects):
        own = draws[SUBJECT_WEIGHTS][:, i] if SUBJECT_WEIGHTS in draws else draws["weights"]
        weights = written.natural(own)[:, : truth.basis.n_weights].mean(axis=0)
        found.append(Inferred(truth.planner.fresh().greedy_policy(truth.basis.reward(weights)), weights))
    return found, [estimate]
