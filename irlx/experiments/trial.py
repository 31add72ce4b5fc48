"""One trial: simulate each subject's demonstration, give them to a method, and score the method's policies."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.envs.checksum import checksum_of
from irlx.envs.scenario import Scenario, Stream
from irlx.experiments.asking import Asking, Interview, keeps_draws
from irlx.experiments.metrics import Inferred, Metric
from irlx.experiments.subjects import fit_subjects
from irlx.methods import Estimate, Method, run_method
from irlx.model.demonstrator import Utility
from irlx.model.population import Kind
from irlx.model.problem import Model, Problem

LEARNING = "irlx.experiments.learning"
NOT_CONVERGED = "The estimate did not converge."


class Trial:
    """One seed of a scenario. Every method sees the same demonstrations, and none affects another."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        self.subjects = list(scenario.subjects(seed))
        self.truth = self.subjects[0]
        self.counts = np.array([subject.counts() for subject in self.subjects])
        self.checksum = checksum_of(scenario, seed, self.truth)
        self._interviews: dict[Any, Interview] = {}

    def measure(
        self,
        model: Model,
        method: Method | None,
        population: Kind = "normal",
        asking: Asking | None = None,
        metrics: Sequence[Metric] = (),
        utility: Utility = "linear",
    ) -> dict[str, Any]:
        """The measured columns of a row. Without a method, those of the demonstrators."""
        subjects = [one.assuming(utility) for one in self.subjects] if method else self.subjects
        if method is None:
            found = [Inferred(one.policy, predicted=one.policy) for one in self.subjects]
            estimates: list[Estimate] = []
        else:
            pooled = Problem(self.truth.planner, subjects[0].basis, self.counts.sum(axis=0), model)
            rng = Stream.METHOD.of(self.seed)
            if asking:
                found, estimates = self._after_asking(pooled, method, asking, rng)
            elif model.learns:  # by name, so that other rows' fingerprints do not cover it
                found, estimates = import_module(LEARNING).fit_learners(
                    method, model, subjects, population, rng
                )
            else:
                found, estimates = fit_subjects(method, pooled, self.counts, population, rng)
            for inferred in found:
                self._check(inferred.policy)
        each = list(zip(subjects, found, strict=True))
        scores: dict[str, list[Any]] = {"loss": [truth.loss(inferred.policy) for truth, inferred in each]}
        scores |= {metric.name: [metric.score(*both) for both in each] for metric in metrics}
        means = {name: None if None in own else float(np.mean(own)) for name, own in scores.items()}
        return {"n_states": self.truth.world.dynamics.n_states} | means | _effort(estimates)

    def _after_asking(
        self, problem: Problem, method: Method, asking: Asking, rng: np.random.Generator
    ) -> tuple[list[Inferred], list[Estimate]]:
        """The time includes that of the questions."""
        if (key := (problem.model, asking.name, asking.kind)) not in self._interviews:
            self._interviews = {k: v for k, v in self._interviews.items() if k[:2] == key[:2]}
            self._interviews[key] = Interview(self.truth, problem, asking)
        outlook, seconds = self._interviews[key].after(asking.questions)
        if keeps_draws(method):
            inferred = Inferred(
                outlook.policy, outlook.mean["weights"], None, problem, outlook.draws, outlook.share
            )
            return [inferred], [Estimate(outlook.policy, seconds=seconds)]
        estimate = run_method(method, outlook.problem, rng)
        return [Inferred.of(estimate, problem)], [replace(estimate, seconds=seconds + estimate.seconds)]

    def _check(self, policy: Floats) -> None:
        """Anything but a policy would get a loss that means nothing."""
        dynamics, policy = self.truth.world.dynamics, np.asarray(policy, dtype=float)
        if policy.shape != (dynamics.n_pairs,):
            raise ValueError(f"The method's policy has shape {policy.shape}, not ({dynamics.n_pairs},).")
        if not (policy.min() >= -1e-12 and np.abs(dynamics.sum_by_state(policy) - 1).max() < 1e-6):
            raise ValueError("The method's policy is not a probability distribution in every state.")


def _effort(estimates: list[Estimate]) -> dict[str, Any]:
    """Of several fits: their total time, and the worst of their diagnostics."""
    notes = [note for estimate in estimates for note in estimate.notes]
    notes += [NOT_CONVERGED for e in estimates if not (e.posterior or e.converged is None or e.converged)]
    row = {
        "seconds": sum((e.seconds for e in estimates), 0.0),
        "notes": "\n".join(dict.fromkeys(notes)) or None,
    }
    if not (posteriors := [estimate.posterior for estimate in estimates if estimate.posterior]):
        settled = [estimate.converged for estimate in estimates if estimate.converged is not None]
        return row | ({"converged": all(settled)} if settled else {})
    found = [posterior.diagnostics for posterior in posteriors]
    return row | {
        "accept_rate": float(np.mean([posterior.accept_rate for posterior in posteriors])),
        "steps": max(posterior.steps for posterior in posteriors),
        "ess_min": float(np.min([one.ess_min for one in found])),
        "rhat_max": float(np.max([one.rhat_max for one in found])),
        "converged": all(one.converged for one in found),
    }
