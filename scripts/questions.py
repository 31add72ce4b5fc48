"""Full-size checks of elicitation.

python -m scripts.questions calibrate    ranks of the truth after questions that were chosen by their value
python -m scripts.questions pace         the wait for each of 100 questions, and the draws after them
"""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import typer
from scipy.special import expit
from threadpoolctl import threadpool_limits

from irlx.arrays import Ints
from irlx.cli.compose import compose
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP
from irlx.data.paths import state_visits
from irlx.data.study import Study
from irlx.elicit.acquisition.particles import Particles
from irlx.elicit.acquisition.questions import Answer, Asker, Kind, Question
from irlx.elicit.conversation.interview import Choosing
from irlx.elicit.conversation.topic import Topic
from irlx.envs import ENVIRONMENTS
from irlx.files.arrays import features_from_array
from irlx.files.naming import Naming
from irlx.files.options import read_options
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, run_method
from irlx.model.comparisons import sharpness
from irlx.model.priors import Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular
from scripts.bench.measure import table
from scripts.calibrate import DRAWS, Calibration

app = typer.Typer(add_completion=False)
DESIGNS: list[tuple[Kind, ...]] = [("action",), ("comparison",), ("action", "comparison")]
PACED: list[tuple[str, Kind]] = [("maze", "action"), ("maze", "comparison"), ("options", "comparison")]


def pick(problem: Problem, asker: Asker, truth: Values, question: Question, rng: np.random.Generator) -> int:
    """The answer of an agent with the parameters `truth`."""
    if question.paths:
        return int(
            rng.random() > expit(sharpness(truth) * (asker.gap(question.paths, 0) @ truth["weights"])[0])
        )
    chances = np.exp(problem.log_policy(**truth)) * (problem.dynamics.state == question.state)
    return int(rng.choice(len(chances), p=chances / chances.sum()))


def ranks(kinds: tuple[Kind, ...], seed: int, states: int = 9, questions: int = 20, draws: int = 0) -> Ints:
    """(2, states + 2) of the rewards, eta and the log-likelihood: among the running draws, and a new fit's."""
    rng = np.random.default_rng(seed)
    dynamics = ENVIRONMENTS.build("random_maze", {"n_states": states}).build(rng).dynamics
    empty = Problem(
        Planner(dynamics, 0.95), tabular(dynamics, 0.95, "state"), np.zeros(4 * states), Model(Normal(loc=0))
    )
    asker = Asker(np.arange(states), partial(state_visits, dynamics=dynamics, gamma=0.95))
    particles = Particles(empty, "comparison" in kinds, "action" in kinds, rng, size=draws)
    truth = {
        block.name: block.prior.sample(rng, block.shape) for block in particles.problem.parameters.blocks
    }
    for i in range(questions):
        kind = kinds[i % len(kinds)]
        (question,) = asker.best(particles.outlook(kind == "action"), kind, rng)
        answer = pick(empty, asker, truth, question, rng)
        if question.paths:
            particles.absorb(gaps=asker.gap(question.paths, answer))
        else:
            particles.absorb(np.eye(len(empty.counts))[answer])
    problem, found = particles.problem, []
    posterior = run_method(METHODS.build("hmc"), problem, rng).posterior
    assert posterior
    for values, share in ((particles.draws, particles.outlook().share), (posterior.pooled, None)):
        picks = rng.choice(len(values["eta"]), DRAWS, p=share)
        both = {name: np.concatenate([[truth[name]], values[name][picks]]) for name in truth}
        figures = np.column_stack([both["weights"], both["eta"], problem.log_likelihood(**both)])
        found.append(np.sum(figures[1:] < figures[0], axis=0))
    return np.array(found)


@app.command()
def calibrate(replications: int = 200, jobs: int | None = None) -> None:
    """The truth comes from the prior, and answers 20 questions about a maze of 9 states."""
    rows, passed = [], True
    with ProcessPoolExecutor(jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        for kinds in DESIGNS:
            both = np.array(list(pool.map(partial(ranks, kinds), range(replications), chunksize=10)))
            for name, found in zip(
                ("running", "refitted"), map(Calibration, both.swapaxes(0, 1)), strict=True
            ):
                figures = f"{found.rewards:.1%}", f"{found.eta:.1%}", f"{found.p_value:.2g}"
                rows.append([" and ".join(kinds), name, *figures, "passes" if found.passes else "fails"])
                passed &= found.passes
    print(table(["Questions", "Draws", "Reward coverage", "Eta coverage", "Corrected p", "Verdict"], rows))
    raise typer.Exit(not passed)


def topic_of(options: bool, rng: np.random.Generator) -> Topic:
    """1,000 options, or a maze of 100 states, with 20 features."""
    if options:
        table = pd.DataFrame(rng.normal(size=(1000, 20))).reset_index(names="option")
        study = read_options(table, Naming())[0]
    else:
        mdp = MDP.numbered(ENVIRONMENTS.build("random_maze", {"n_states": 100}).build(rng).dynamics)
        features = features_from_array(rng.normal(size=(100, 20)), mdp)
        study = Study(mdp, features, Decisions.from_counts(np.zeros(400)))
    return Topic.of(study, compose("elicit", ["bend=false"]), not options)


@app.command()
def pace(seeds: int = 3, answers: int = 100, threads: int = 2) -> None:
    """A gap is between a running mean and that of a long fit by hmc, in posterior sds."""
    rows = []
    for name, kind in PACED:
        waits, distinct, gaps, widths = [], [], [], []
        for seed in range(-1, seeds):  # the first only loads the compiled code
            topic = topic_of(name == "options", rng := np.random.default_rng(seed + 1))
            truth = topic.problem.parameters.values(topic.problem.model.prior.sample(rng, (20,)))
            given = list[Answer]()
            (learner := Choosing(topic, kind, [], threads, None)).learn([])
            question = learner.next_question()
            while question and len(given) < (answers if seed >= 0 else 5):
                given.append(Answer(question, pick(topic.problem, topic.asker, truth, question, rng)))
                began = time.monotonic()
                learner.learn(given[-1:])
                question = learner.next_question()
                waits += [time.monotonic() - began] * (seed >= 0)
            if seed >= 0 and learner.particles:
                long = METHODS.build("hmc", {"samples": 1500})
                posterior = run_method(long, learner.particles.problem, rng).posterior
                assert posterior
                x, mean, sd = (
                    learner.outlook.draws["weights"],
                    learner.outlook.mean["weights"],
                    posterior.sd["weights"],
                )
                distinct.append(len(np.unique(x, axis=0)))
                gaps.append(np.max(np.abs(mean - posterior.mean["weights"]) / sd))
                widths += [*np.sqrt(learner.outlook.share @ (x - mean) ** 2) / sd]
        seconds = (f"{x:.2f}" for x in np.percentile(waits, [50, 99, 100]))
        spread = f"{min(widths):.2f} to {max(widths):.2f}"
        rows.append([f"{name}, {kind}", *seconds, f"{min(distinct):,}", f"{max(gaps):.2f}", spread])
    header = [
        "",
        "Median wait, s",
        "99th percentile",
        "Longest",
        "Fewest distinct draws",
        "Largest gap",
        "Ratio of sds",
    ]
    print(table(header, rows))


if __name__ == "__main__":
    app()
