"""How cost grows with the states: in dense random MDPs, and in mazes with ten decisions a state."""

import timeit
from functools import partial
from time import process_time

import numpy as np
from matplotlib.ticker import FuncFormatter

from irlx.compiled.lanes import aligned
from irlx.figures.style import GREY, METHOD_LOOKS, drawing
from irlx.mcmc.context import Context
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian.transitions import GRADIENTS
from irlx.mcmc.hamiltonian.tuning import Tuner
from irlx.mdp.kernels.planning import back_up
from irlx.model.density import PosteriorDensity
from irlx.model.problem import Problem
from scripts.bench.__main__ import OUT
from scripts.bench.measure import figure, problem_of, run_warm, table, timed


def _backup_ms(problem: Problem, dense: bool) -> float:
    process, work, p = problem.planner.process, problem.planner.work, problem.dynamics.continuing
    matrix = (process.gamma * p).toarray(out=aligned(p.shape)) if dense else np.empty((0, 0))
    once = partial(back_up, process._replace(dense=matrix), problem.counts, work.v, work.q)
    return 1000 * min(timeit.repeat(once, timer=process_time, number=50, repeat=3)) / 50


def _gradient_ms(problem: Problem) -> float:
    """Along a chain's own trajectories, where each plan starts from the last."""
    tuner = Tuner(PosteriorDensity(problem), 1, False, np.random.default_rng(0))
    tuner.warm_up(Driver(tuner.chains, Context()), 8)
    (chain,) = tuner.chains
    return 1000 * timed(chain.advance, 3)[1] / chain.state.tallies[GRADIENTS]


def _sweep_ms(problem: Problem) -> float:
    """The difference between a long run and a short one, which leaves out setting up."""
    steps = max(4, 2_000_000 // problem.dynamics.size.transitions)
    run = partial(run_warm, "forest", problem, burn_in=1, max_samples=0, chains=1, sweeps=8)
    return 1000 * (run(samples=2 + steps).seconds - run(samples=2).seconds) / (8 * steps)


def _dense() -> str:
    rows = []
    for n in (64, 256, 1024):
        problem = problem_of("random_mdp", n)
        step = run_warm("mh", problem, samples=1000, burn_in=0).seconds
        times = (
            _backup_ms(problem, False),
            _backup_ms(problem, True),
            step,
            _gradient_ms(problem),
            _sweep_ms(problem),
        )
        rows.append(
            [f"{n:,}", "dense" if problem.planner.process.dense.size else "sparse", *map(figure, times)]
        )
    costs = ["Sparse backup", "Dense backup", "`mh` step", "`hmc` gradient", "`forest` sweep"]
    return table(["Random MDP, states", "Backup chosen", *(f"{cost}, ms" for cost in costs)], rows)


def _mazes() -> str:
    sizes = (100, 1_000, 10_000, 100_000)
    sweeps = [_sweep_ms(problem_of("random_maze", n, per_state=10)) for n in sizes]
    gradients = [_gradient_ms(problem_of("random_maze", n, family="state", per_state=10)) for n in sizes[:-1]]
    with drawing(OUT / "scaling.png", 5.5, 3.8) as canvas:
        axes = canvas.subplots()
        for name, label, times in (
            ("hmc", "gradient, state rewards", gradients),
            ("forest", "sweep", sweeps),
        ):
            colour, marker = METHOD_LOOKS[name]
            axes.loglog(sizes[: len(times)], times, color=colour, marker=marker, label=f"{name} {label}")
        axes.loglog(sizes, np.array(sizes) * sweeps[0] / sizes[0] / 3, "--", color=GREY, label="slope 1")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda x, _: figure(x)))
        axes.set(xlabel="States in the maze", ylabel="CPU milliseconds")
        axes.legend()
    rows = [
        ["`forest` sweep, ms", *map(figure, sweeps)],
        ["`hmc` gradient, state rewards, ms", *map(figure, gradients), ""],
    ]
    return table(["Maze, states", *(f"{n:,}" for n in sizes)], rows)


def report() -> str:
    return f"{_dense()}\n\n{_mazes()}"
