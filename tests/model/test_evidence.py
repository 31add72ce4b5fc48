"""A new kind of evidence with a parameter of its own is one class: no sampler or recorder changes."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit, log_expit, softmax

from irlx.errors import InputError
from irlx.methods import METHODS, Context, run_method
from irlx.model.evidence import Evidence
from irlx.model.parameters import Block
from irlx.model.priors import Gamma, Normal
from irlx.model.problem import Model
from tests.oracles import episodic_problem, reference_log_likelihood


@dataclass(frozen=True, eq=False)
class Votes(Evidence):
    """How often the first weight was called larger than the second, and how often not."""

    name = "votes"
    blocks = (Block("candour", Gamma(shape=2)),)
    counts: np.ndarray

    def pointwise(self, problem, values):
        odds = values["candour"] * (values["weights"][..., 0] - values["weights"][..., 1])
        return log_expit(np.stack([odds, -odds], axis=-1))

    def gradient(self, problem, values):
        (first, second, *rest), candour = values["weights"], values["candour"]
        surplus = self.counts[0] - self.counts.sum() * expit(candour * (first - second))
        return {
            "weights": surplus * candour * np.r_[1, -1, np.zeros(len(rest))],
            "candour": surplus * (first - second),
        }


PLAIN = episodic_problem("state_action", Model(Normal()))
PROBLEM = replace(PLAIN, other_evidence=(Votes(np.array([0, 9])),))


def worst_gap(name, problem):
    rng = np.random.default_rng(0)
    w, eta, candour = rng.normal(size=(200_000, 7)), rng.gamma(1, size=200_000), rng.gamma(2, size=200_000)
    log_density = reference_log_likelihood(PLAIN, w, eta, np.ones(len(w))) + 9 * log_expit(
        candour * (w[:, 1] - w[:, 0])
    )
    method = METHODS.build(name, {"samples": 400_000 if name == "mh" else 1000})
    posterior = run_method(method, problem, rng, Context()).posterior
    exact = {
        key: softmax(log_density) @ x for key, x in {"weights": w, "eta": eta, "candour": candour}.items()
    }
    return max(
        np.max(np.abs(posterior.mean[key] - exact[key]) / posterior.sd[key])
        for key in exact
        if key in posterior.mean
    )


@pytest.mark.parametrize("name", ["hmc", "mh"])
def test_general_samplers_serve_it(name):
    assert worst_gap(name, PROBLEM) < 0.12 < 0.5 < worst_gap(name, PLAIN)


@pytest.mark.parametrize("name", ["forest", "birl", "maxent", "lp", "mwal", "cloning"])
def test_other_methods_refuse_it_by_name(name):
    with pytest.raises(
        InputError, match=f"method={name} cannot serve votes. Methods that can: mh, gmh, hmc."
    ):
        run_method(METHODS.build(name), PROBLEM, np.random.default_rng(0))


def test_a_misspelt_parameter_is_an_error():
    with pytest.raises(TypeError, match="etta"):
        PLAIN.log_likelihood(np.zeros(7), etta=2)
