"""`run_method` uses every part of a problem, or refuses it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.methods import METHODS, refusal_of, run_method
from irlx.model.comparisons import OWN_NOISE, Comparisons
from irlx.model.population import Population
from irlx.model.priors import Normal
from irlx.model.problem import Model
from irlx.model.types import Types
from tests.oracles import episodic_problem

PLAIN = episodic_problem("state_action", Model(Normal()))
PAIRS = np.flatnonzero(PLAIN.counts)
SEEN = Decisions.tallied(8, PAIRS, PLAIN.counts[PAIRS], np.array([0, 0, 1, 1, 2]), ("a", "b", "c"))
BASE = replace(PLAIN, decisions=SEEN)
TYPES, NORMAL = Types(2, "subject"), Population.of("normal", 3)
AGES = np.array([[-1.0], [0], [1]]), np.ones(1)


def prefer(sign):
    gaps = sparse.csr_array(sign * np.eye(PLAIN.basis.n_weights)[:1])
    return Comparisons(gaps, np.array([50.0]), np.zeros(1, int), (OWN_NOISE,))


def run(name, **parts):
    return run_method(METHODS.build(name).rehearsal(), replace(BASE, **parts), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"population": NORMAL, "other_evidence": (prefer(1), prefer(-1))}, "only one set of comparisons"),
        ({"population": Population("separate", *AGES)}, "population=separate cannot go with covariates"),
    ],
)
def test_no_method_takes_what_it_would_drop(parts, message):
    for name in METHODS.built_in:
        with pytest.raises(InputError, match=message):
            run(name, **parts)


@pytest.mark.parametrize("part", [{"types": TYPES}, {"population": NORMAL}])
@pytest.mark.parametrize("more", [{"counts": BASE.counts + 1}, {"decisions": None}])
def test_counts_need_their_decisions(part, more):
    with pytest.raises(InputError, match="the decisions behind all of its counts"):
        run("hmc", **part, **more)


def test_an_unknown_gamma_is_not_taken_for_the_planners():
    for name in ("lp", "mwal", "cloning"):
        with pytest.raises(InputError, match="cannot serve gamma=infer"):
            run(name, model=Model(Normal(), gamma="infer"))


def test_a_method_that_takes_comparisons_follows_them():
    outline = replace(BASE, other_evidence=(prefer(1),)).outline
    able = [name for name in METHODS.built_in if not refusal_of(METHODS.build(name), outline)]
    assert able == ["mh", "gmh", "hmc"]
    for name in able:
        up, down = (run(name, other_evidence=(prefer(sign),)) for sign in (1, -1))
        assert up.weights[0] > down.weights[0] + 0.5
