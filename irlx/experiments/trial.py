"""One trial: simulate a demonstration, give it to a method, and score the method's policy."""

from typing import Any

import numpy as np

from irlx.envs.scenario import Scenario, Stream
from irlx.methods import Estimate, Method, run_method
from irlx.model.problem import Model, Problem

NOT_CONVERGED = "The estimate did not converge."


class Trial:
    """One seed of a scenario. Every method sees the same demonstration, and none affects another."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        self.truth = scenario.realise(seed)
        self.counts = self.truth.counts()

    def measure(self, model: Model, method: Method | None) -> dict[str, Any]:
        """The measured columns of a row. Without a method, those of the demonstrator."""
        truth = self.truth
        if method is None:
            estimate = Estimate(truth.policy)
        else:
            problem = Problem(truth.planner, truth.basis, self.counts.copy(), model)
            estimate = run_method(method, problem, Stream.METHOD.of(self.seed))
            self._check(estimate)
        n_states, loss = truth.world.dynamics.n_states, truth.loss(estimate.policy)
        row = {"n_states": n_states, "loss": loss, "seconds": estimate.seconds}
        notes = list(estimate.notes)
        if posterior := estimate.posterior:
            found = posterior.diagnostics
            row |= {"accept_rate": posterior.accept_rate, "steps": posterior.steps}
            row |= {"ess_min": found.ess_min, "rhat_max": found.rhat_max, "converged": bool(found.converged)}
        elif estimate.converged is not None and not estimate.converged:
            notes.append(NOT_CONVERGED)
        return {**row, "notes": "\n".join(notes) or None}

    def _check(self, estimate: Estimate) -> None:
        """Anything but a policy would get a loss that means nothing."""
        dynamics, policy = self.truth.world.dynamics, np.asarray(estimate.policy, dtype=float)
        if policy.shape != (dynamics.n_pairs,):
            raise ValueError(f"The method's policy has shape {policy.shape}, not ({dynamics.n_pairs},).")
        if not (policy.min() >= -1e-12 and np.abs(dynamics.sum_by_state(policy) - 1).max() < 1e-6):
            raise ValueError("The method's policy is not a probability distribution in every state.")
