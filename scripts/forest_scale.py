"""Measure the forest sampler on large mazes, with 10 decisions in each state at eta 4.

python -m scripts.forest_scale converge    the default settings at 10,000 states, on two threads
python -m scripts.forest_scale cost        a sweep's cost at 10,000 and 100,000 states, and peak memory
"""

import resource
import sys
import time

import numpy as np
import typer

from irlx.envs import ENVIRONMENTS
from irlx.mcmc.context import THOROUGH, Context
from irlx.mcmc.forest import ForestChain
from irlx.mcmc.forest_target import as_target
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, run_method
from irlx.model.demonstrator import Demonstrator
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular

GAMMA = 0.95
app = typer.Typer(add_completion=False)


def maze_problem(n_states: int, rng: np.random.Generator) -> Problem:
    world = ENVIRONMENTS.build("random_maze", {"n_states": n_states}).build(rng)
    planner, basis = Planner(world.dynamics, GAMMA), tabular(world.dynamics, GAMMA, "state_action")
    demonstrator = Demonstrator.parse({"eta": 4, "per_state": 10})
    policy = demonstrator.policy(planner, basis.reward(rng.random(basis.n_weights)))
    return Problem(planner, basis, demonstrator.counts(world.dynamics, world.start, policy, rng), Model())


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


@app.command()
def converge(states: int = 10_000, seed: int = 0) -> None:
    """Run to convergence of eta, the log-likelihood and 400 random rewards."""
    rng, method = np.random.default_rng(seed), METHODS.build("forest")
    run_method(method.rehearsal(), maze_problem(16, rng), rng)
    problem = maze_problem(states, rng)
    began = time.monotonic()
    estimate = run_method(method, problem, rng, Context(threads=2, **THOROUGH))
    posterior = estimate.posterior
    assert posterior
    found = posterior.diagnostics
    print(f"{states:,} states, {len(posterior.draws.noise)} chains of {posterior.steps} steps")
    print(f"Converged {found.converged}: largest R-hat {found.rhat_max:.3f}, least ESS {found.ess_min:.0f}")
    print(f"Eta {posterior.mean.noise:.3f}, with sd {posterior.sd.noise:.3f}")
    print(f"{estimate.seconds:.0f} CPU s, {time.monotonic() - began:.0f} s, peak {peak_gigabytes():.2f} GB")


@app.command()
def cost(states: int = 100_000, seed: int = 0) -> None:
    """Time sweeps at `states` and a tenth of it, in turns. Then run long enough to fill the store of draws."""
    rng = np.random.default_rng(seed)
    problems = (maze_problem(size, rng) for size in (states // 10, states))
    chains = [ForestChain(problem, as_target(problem), 1, rng) for problem in problems]
    seconds = np.empty((7, 2))
    for turn, side in np.ndindex(seconds.shape):
        chain = chains[side]
        chain.sweeps, chain.move_eta = 10 if side else 100, True
        began = time.process_time()
        chain.advance(1)
        seconds[turn, side] = (time.process_time() - began) / chain.sweeps
    small, large = 1000 * np.median(seconds[2:], axis=0)
    print(
        f"A sweep: {small:.2f} ms at {states // 10:,} states, {large:.2f} ms at {states:,}: {large / small:.1f} times"
    )
    del chains, chain
    brief = METHODS.build("forest", {"samples": 150, "burn_in": 50, "sweeps": 1, "max_samples": 0})
    run_method(brief, maze_problem(states, rng), rng, Context(threads=2, **THOROUGH))
    print(f"Peak memory with four chains at {states:,} states: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    app()
