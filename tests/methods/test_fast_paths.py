"""Each speed-up against a plain version on the same random draws."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from irlx.compiled.lanes import LANES
from irlx.methods import METHODS, run_method
from irlx.methods.birl import WalkChain
from irlx.methods.gmh import GibbsChain
from irlx.methods.gmh.beta_proposals import TABLE_UP_TO, new_proposer, propose_beta, tabulate
from irlx.methods.gmh.conjugate import given_hidden_rewards, hidden_rewards
from irlx.methods.gmh.plain import algorithm_2
from irlx.methods.gmh.steps import batch_width
from irlx.methods.mh import DirectChain
from irlx.methods.mh.judges import PlainJudge, ScreeningJudge
from irlx.methods.mh.ledger import MOVES, TRIED, new_ledger
from irlx.methods.mh.plain import algorithm_1
from irlx.methods.mh.screen import start_lanes, tighten
from irlx.model.priors import Beta, Gamma, Normal
from irlx.model.problem import Model
from irlx.model.rewards import pair_features
from tests.oracles import episodic_problem, exact_problem, simulated_problem


def with_features(problem):
    features = np.random.default_rng(0).normal(size=(problem.dynamics.n_pairs, 3))
    return replace(problem, basis=pair_features(problem.dynamics, features))


PROBLEMS = {
    "exact": lambda: exact_problem("state_action"),
    "episodic": lambda: episodic_problem("state", Model(Normal(), present_bias="infer")),
    "mdp": lambda: simulated_problem("random_mdp", 16, eta=1, length=100)[0],
    "long": lambda: simulated_problem("random_mdp", 8, "state", length=100_000)[0],
    "sketched": lambda: simulated_problem("random_mdp", 70, "state", length=150)[0],
    "maze": lambda: simulated_problem("random_maze", 25, "state", eta=1, length=60)[0],
    "patient": lambda: simulated_problem("random_maze", 9, gamma=0.9999, length=30)[0],
    "large": lambda: simulated_problem(
        "random_mdp", 8, model=Model(Normal(loc=1e4), Gamma(scale=30)), length=30
    )[0],
    "features": lambda: with_features(
        simulated_problem("random_maze", 9, model=Model(Normal()), length=30)[0]
    ),
}


def one_at_a_time(problem, proposals, log_u):
    """The indices that the plain Algorithm 1 accepts, when its priors and its coin replay the given draws."""

    def replay(rows):
        rows = iter(rows)
        return SimpleNamespace(sample=lambda rng, size: next(rows))

    behaviour = [
        block._replace(prior=replay(row))
        for block, row in zip(problem.model.behaviour, proposals.others, strict=True)
    ]
    model = SimpleNamespace(prior=replay(proposals.weights.T), behaviour=behaviour)
    same = {name: getattr(problem, name) for name in ("parameters", "basis", "counts", "log_policy")}
    states = list(
        algorithm_1(
            SimpleNamespace(model=model, **same),
            len(log_u),
            SimpleNamespace(random=iter(np.exp(log_u)).__next__),
        )
    )
    return [i for i, state in enumerate(states) if i == 0 or state is not states[i - 1]]


def from_prior(problem, rng, size):
    weights = problem.model.prior.sample(rng, (problem.basis.n_weights, size))
    others = np.array([block.prior.sample(rng, (size,)) for block in problem.model.behaviour])
    return SimpleNamespace(weights=weights, others=others)


def batched(problem, proposals, log_u):
    ledger = new_ledger(np.zeros(problem.parameters.size + 1), -np.inf, proposals.others, log_u)
    ScreeningJudge(problem).consider(ledger, proposals.weights, np.zeros(len(log_u)), stop_on_move=False)
    return ledger.arrivals[1 : ledger.counts[MOVES] + 1].tolist()


@pytest.mark.parametrize("name", PROBLEMS)
def test_screened_mh_makes_the_plain_decisions(name):
    problem = PROBLEMS[name]()
    proposals = from_prior(problem, np.random.default_rng(2), 2048)
    log_u = -np.random.default_rng(1).standard_exponential(2048)
    assert batched(problem, proposals, log_u) == one_at_a_time(problem, proposals, log_u)


def test_a_threshold_that_is_slightly_off_would_be_caught():
    problem = PROBLEMS["exact"]()
    proposals = from_prior(problem, np.random.default_rng(2), 2048)
    log_u = -np.random.default_rng(1).standard_exponential(2048)
    assert batched(problem, proposals, log_u - 0.05) != one_at_a_time(problem, proposals, log_u)


@pytest.mark.parametrize("chain", [DirectChain, GibbsChain])
@pytest.mark.parametrize("printed", [False, True])
def test_a_chain_accounts_for_each_step_and_records_exact_likelihoods(chain, printed):
    problem = simulated_problem("random_mdp", 8, "state", model=Model(Beta(a=2, b=3)), length=20)[0]
    chain = chain(problem, np.random.default_rng(0), printed)
    parts = [chain.advance(steps) for steps in (1, 45, 300)]
    assert [part.holds.sum() for part in parts] == [1, 45, 300]
    steps = np.concatenate([np.repeat(*part, axis=0) for part in parts])
    assert (chain.tried, chain.accepted) == (346, len(np.unique(steps, axis=0)))
    assert steps[:, -1] == pytest.approx(problem.log_likelihood(steps[:, :8], steps[:, 8]), rel=1e-10)


class PlainGibbsChain(GibbsChain):
    """It draws what the compiled steps draw, but solves every proposal, and tabulates for every batch."""

    def step_batch(self, ledger):
        self.judge = PlainJudge(self.problem)
        if not isinstance(self.prior, Beta) or self.visits.max() > TABLE_UP_TO:
            super().step_batch(ledger)
            return
        proposer = new_proposer(self.prior, self.rng, self.visits, LANES)
        while ledger.counts[TRIED] < len(ledger.log_u):
            weights = np.empty((len(self.visits), batch_width(ledger)))
            tabulate(proposer, ledger.records[ledger.counts[MOVES]])
            propose_beta(proposer, weights.reshape(-1))
            self.consider(ledger, weights, stop_on_move=True)


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "features"])
def test_screened_gmh_makes_the_plain_decisions(name):
    problem = PROBLEMS[name]()
    fast, plain = (kind(problem, np.random.default_rng(0), False) for kind in (GibbsChain, PlainGibbsChain))
    ours, theirs = fast.advance(1000), plain.advance(1000)
    assert np.array_equal(ours.holds, theirs.holds)
    assert np.array_equal(ours.records[:, :-1], theirs.records[:, :-1])


@pytest.mark.parametrize(("plain", "same"), [(algorithm_2, True), (algorithm_1, False)])
def test_gmh_moves_as_the_plain_algorithm_2_does(plain, same):
    """They draw different random numbers, so compare the means, and the sizes of the steps."""
    problem, steps = exact_problem("state"), 12_000
    held = GibbsChain(problem, np.random.default_rng(0), printed=False).advance(steps)
    ours = np.repeat(held.records[:, :4], held.holds, axis=0)
    theirs = np.array(
        [np.r_[state["weights"], state["eta"]] for state in plain(problem, steps, np.random.default_rng(1))]
    )
    batches = [
        np.c_[x, np.diff(x, axis=0, prepend=x[:1]) ** 2].reshape(30, -1, 8).mean(axis=1)
        for x in (ours, theirs)
    ]
    assert (stats.ttest_ind(*batches).pvalue.min() > 1e-3) == same


@pytest.mark.parametrize("name", PROBLEMS)
def test_ceilings_are_never_under_the_likelihood(name):
    problem = PROBLEMS[name]()
    proposals, judge = from_prior(problem, np.random.default_rng(0), 8 * LANES), ScreeningJudge(problem)
    exact, (etas, betas) = problem.log_likelihood(proposals.weights.T, *proposals.others), proposals.others
    for at in range(0, len(exact), LANES):
        start_lanes(judge.choices, judge.screen, proposals.weights.ravel(), at, etas[at:])
        for sweeps in (3, 2, 2, 5, 20, 400):
            tighten(judge.choices, judge.screen, betas[at:], sweeps)
            assert (judge.screen.ceiling >= exact[at : at + LANES]).all()


@pytest.mark.parametrize("prior", [Beta(), Beta(a=0.3, b=0.6), Beta(a=40, b=1.5)], ids=str)
@pytest.mark.parametrize(
    ("mean", "visits"),
    [(0.3, 0), (0.0, 3), (0.7, 5), (0.4, 900), (0.97, TABLE_UP_TO), (0.2, TABLE_UP_TO + 1)],
)
def test_beta_proposals_have_the_exact_mixture_distribution(prior, mean, visits):
    size, successes = 200_001, np.arange(visits + 1)[:, None]
    means, trials = np.array([0.5, mean]), np.array([7.0, visits])
    draws = given_hidden_rewards(prior, np.random.default_rng(0), means, trials, size)
    shares = np.r_[1e-3, 0.01, 0.05:1:0.1, 0.99, 0.999]
    below = stats.beta.cdf(np.quantile(draws[1], shares), prior.a + successes, prior.b + visits - successes)
    exact = (stats.binom.pmf(successes, visits, mean) * below).sum(axis=0)
    assert np.abs((exact - shares) / np.sqrt(shares * (1 - shares) / size)).max() < 4
    neighbours = np.corrcoef([*draws[:, 1:], *draws[:, :-1]])
    assert np.abs(neighbours - np.eye(4)).max() < 4 / np.sqrt(size)


@pytest.mark.parametrize("prior", [Beta(), Beta(a=2.5, b=0.5), Normal(loc=1, scale=2)], ids=str)
@pytest.mark.parametrize(("mean", "visits"), [(0.3, 0), (0.3, 1), (0.8, 9), (0.02, 64), (1.0, 5), (0.6, 400)])
def test_conjugate_proposals_match_drawing_every_hidden_reward(prior, mean, visits):
    rng, size = np.random.default_rng(0), 10_000
    total = hidden_rewards(prior, rng, np.full((size, visits), mean)).sum(axis=1)
    if isinstance(prior, Beta):
        plain = rng.beta(prior.a + total, prior.b + visits - total)
    else:
        plain = rng.normal((prior.loc + total) / (visits + 1), prior.scale / np.sqrt(visits + 1))
    fast, wrong = given_hidden_rewards(
        prior, rng, np.full(2, mean), np.array([visits, 3.0 * visits + 3]), size
    )
    assert stats.ks_2samp(fast, plain).pvalue > 1e-3 > stats.ks_2samp(wrong, plain).pvalue


@pytest.mark.parametrize("family", ["state_action", "state"])
@pytest.mark.parametrize("likelihood", ["normalised", "printed"])
def test_birl_makes_the_plain_decisions(family, likelihood):
    problem, _ = simulated_problem("random_maze", 9, family, length=80)
    chain = WalkChain(problem, METHODS.build("birl", {"likelihood": likelihood}), np.random.default_rng(0))
    position, rng = chain.walk.position.copy(), np.random.default_rng(1)
    chain.rng = np.random.default_rng(1)
    draws = chain.advance(1500)

    def value(position):
        if likelihood == "printed":
            return problem.counts @ problem.planner.optimal_q(problem.basis.reward(position / 10))
        return problem.log_likelihood(position / 10, 1.0)

    moves, log_u = rng.integers(2 * len(position), size=1500), -rng.standard_exponential(1500)
    for move, u, weights in zip(moves, log_u, draws[:, :-3], strict=True):
        proposal = position.copy()
        proposal[move // 2] += 1 if move % 2 else -1
        if 0 <= proposal[move // 2] <= 10 and u < value(proposal) - value(position):
            position = proposal
        assert np.allclose(weights, position / 10)


@pytest.mark.parametrize("family", ["state_action", "state"])
def test_mwal_matches_the_plain_algorithm_and_keeps_the_mixture_value(family):
    problem, reward = simulated_problem("random_mdp", 8, family)
    planner, dynamics, features = problem.planner, problem.dynamics, problem.basis.matrix.toarray()
    start, rounds = np.full(8, 1 / 8), 60
    expert = planner.occupancy(dynamics.normalise(problem.counts), start) @ features
    beta, w, policies = 1 / (1 + np.sqrt(2 * np.log(len(expert)) / rounds)), np.ones(len(expert)), []
    for _ in range(rounds):
        best = planner.greedy_policy(features @ (w / w.sum())).reshape(8, 4).argmax(axis=1)
        policies.append(np.eye(4)[best].ravel())
        w *= beta ** ((0.05 * (planner.occupancy(policies[-1], start) @ features - expert) + 2) / 4)
    found = run_method(METHODS.build("mwal", {"rounds": rounds}), problem, np.random.default_rng(0)).policy
    mixture = np.mean([planner.loss(policy, reward) for policy in policies])
    assert planner.loss(found, reward) == pytest.approx(mixture)
    assert planner.loss(np.mean(policies, axis=0), reward) != pytest.approx(mixture)
