"""Measure the samplers on large mazes, with 10 decisions in each state at eta 4.

python -m scripts.large_mazes converge    `forest` at 10,000 states; --method hmc uses state rewards
python -m scripts.large_mazes memory      the peak memory of `forest` at 100,000 states
"""

import resource
import sys
import time

import numpy as np
import typer

from irlx.fitting.progress import progress_bar
from irlx.mcmc.context import THOROUGH, Context
from irlx.methods import METHODS, run_method
from scripts.bench.measure import problem_of

app = typer.Typer(add_completion=False)


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


@app.command()
def converge(method: str = "forest", states: int = 10_000, seed: int = 0, threads: int = 2) -> None:
    """Run until eta, the log-likelihood and 400 random rewards have converged."""
    sampler, rng = METHODS.build(method), np.random.default_rng(seed)
    small, large = (
        problem_of("random_maze", n, seed, "state" if method == "hmc" else "state_action", per_state=10)
        for n in (16, states)
    )
    run_method(sampler.rehearsal(), small, rng)
    began = time.monotonic()
    with progress_bar(method, True) as show:
        estimate = run_method(sampler, large, rng, Context(threads, check_worst=0, progress=show))
    posterior = estimate.posterior
    assert posterior
    found = posterior.diagnostics
    print(f"{states:,} states, {len(posterior.draws['eta'])} chains of {posterior.steps} steps")
    print(f"Converged {found.converged}: largest R-hat {found.rhat_max:.3f}, least ESS {found.ess_min:.0f}")
    print(f"Eta {posterior.mean['eta']:.3f}, with sd {posterior.sd['eta']:.3f}")
    print(f"{estimate.seconds:.0f} CPU s, {time.monotonic() - began:.0f} s, peak {peak_gigabytes():.2f} GB")


@app.command()
def memory(states: int = 100_000) -> None:
    """Run four chains for long enough to fill the store of draws."""
    brief = METHODS.build("forest", {"samples": 150, "burn_in": 50, "sweeps": 1, "max_samples": 0})
    problem = problem_of("random_maze", states, per_state=10)
    run_method(brief, problem, np.random.default_rng(0), Context(threads=2, **THOROUGH))
    print(f"Peak memory at {states:,} states: {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    app()
