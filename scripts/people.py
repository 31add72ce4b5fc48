"""Simulated people at `irlx elicit`.

budgets   Among 30 flats, people with a limit on rent, and people without, under the default and under bend=false.
delays    People like those of Kinley's study of discounting, with 15 chosen questions and with 40 random ones. It needs
          IRLX_TEST_DATA/delays. Then the calibration of the fit after chosen questions, whose control has them twice.
"""

import argparse
import logging
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from irlx.arrays import Floats
from irlx.cli.compose import compose
from irlx.elicit.acquisition.questions import Answer, Question
from irlx.elicit.conversation.interview import Choosing, Interview
from irlx.elicit.conversation.menus import topic_of_menus
from irlx.elicit.conversation.topic import Topic
from irlx.files.naming import Naming
from irlx.files.options import read_options
from scripts.bench.measure import DATA
from scripts.combinations import DRAWS, LEVEL, Ranked, pools, ranks_among, report

TASTE, PENALTY, LONGEST = np.array([-1 / 300, 1 / 8, -1 / 12, 1]), 10, 45
MEAN, SPREAD = np.array([-6.27, -3.219]), np.array([2.70, 0.492])  # of log k and log eta, in that study


def flats(rng: np.random.Generator, size: int = 30) -> pd.DataFrame:
    area = rng.integers(25, 95, size)
    columns = {"rent": (400 + 9 * area + rng.normal(0, 180, size)).round(-1), "area": area}
    columns |= {"commute": rng.integers(5, 60, size), "balcony": rng.integers(2, size=size)}
    return pd.DataFrame({"option": [f"flat {i + 1}" for i in range(size)]} | columns)


class Talk(NamedTuple):
    regrets: list[float]  # after each number of answers
    stop: int
    bound: float  # at the stop

    @property
    def held(self) -> bool:
        return self.regrets[self.stop] <= self.bound + 1e-9


def talk(
    table: pd.DataFrame, utility: Floats, keys: list[str], rng: np.random.Generator | None, least: int = 0
) -> Talk:
    """It goes on past the stop, to `least` answers. With no `rng`, they are free of noise."""
    topic = Topic.of(read_options(table, Naming())[0], compose("elicit", keys), False)
    interview, regrets, stop, bound = Interview.of(topic, "comparison", []), list[float](), 0, 0.0
    assert isinstance(interview, Choosing)
    while True:
        regrets.append(utility.max() - interview.outlook.policy[:-1] @ utility)
        question, given = interview.next_question(), interview.given
        if not stop and given and (not question or interview.is_settled(question) or given == 100):
            stop, bound = given, interview.standing.bound
        if not (question and question.paths) or (stop and given >= least):
            return Talk(regrets, stop, bound)
        first, second = utility[question.paths.pair]
        interview.learn([Answer(question, int(first - second < (rng.logistic() if rng else 0)))])


def person(budget: bool, bend: str, seed: int) -> Talk:
    table = flats(rng := np.random.default_rng([seed, 5]))
    utility = table.iloc[:, 1:].to_numpy() @ (TASTE * rng.lognormal(0, 0.4, 4))
    utility -= budget * PENALTY * (table["rent"] > table["rent"].quantile(rng.uniform(0.3, 0.7))).to_numpy()
    return talk(table, utility, [f"bend={bend}", f"seed={seed}"], rng, LONGEST * (not budget))


def budgets(pool: ProcessPoolExecutor, seeds: range) -> bool:
    print(
        "| People | bend | Questions | Regret at the stop | Median bound | It held |",
        "| --- " * 6 + "|",
        sep="\n",
    )
    found = {}
    for budget, bend in ((x, bend) for x in (True, False) for bend in ("false", "true")):
        talks = list(pool.map(partial(person, budget, bend), seeds))
        asked, regret, held = np.transpose([(x.stop, x.regrets[x.stop], x.held) for x in talks])
        curve = np.mean([x.regrets[: LONGEST + 1] for x in talks], axis=0) if not budget else None
        found[budget, bend] = asked.mean(), regret.mean(), held.mean(), curve
        error, bound = regret.std() / len(regret) ** 0.5, np.median([x.bound for x in talks])
        figures = f"{asked.mean():.1f} | {regret.mean():.3f} ({error:.3f}) | {bound:.2f} | {held.mean():.0%}"
        print(f"| {'With a budget' if budget else 'Linear'} | {bend} | {figures} |", flush=True)
    (_, linear, _, _), (_, bent, held, _) = found[True, "false"], found[True, "true"]
    regret = found[False, "false"][1]
    # The first number of questions whose mean regret is as low as that of bend=false at its stop.
    needs = [int(np.argmax(np.r_[found[False, bend][3], 0] <= regret)) for bend in ("false", "true")]
    print(
        f"\nLinear people reach the regret {regret:.3f} after {needs[0]} questions with bend=false, and "
        f"{needs[1]} by default."
    )
    return bool(bent <= linear / 3 and held >= 0.9 and needs[1] <= 1.5 * needs[0])


@cache
def delay_topic() -> Topic:
    rows = pd.read_csv(DATA / "delays/choices.csv.gz").pivot(
        index=["subject", "state"], columns="action", values=["amount", "delay"]
    )
    menus = rows.drop_duplicates().set_axis([f"{x}.{action}" for x, action in rows.columns], axis=1)
    menus = menus.sample(min(len(menus), 500), random_state=0).reset_index(drop=True)
    return topic_of_menus(menus, "hyperbolic", compose("elicit", []), {"columns": {}, "ignore": ()})


def measured(
    topic: Topic, chances: Floats, size: int, chosen: bool, rng: np.random.Generator
) -> list[Answer]:
    """Of someone with those `chances` (n,)."""
    interview, first = Interview.of(topic, "action", []), topic.mdp.dynamics.first_pair
    for state in rng.permutation(len(first) - 2)[:size]:
        question = (chosen and interview.next_question()) or Question(int(state))
        pairs = np.arange(*first[question.state : question.state + 2])
        interview.learn([Answer(question, int(rng.choice(pairs, p=chances[pairs] / chances[pairs].sum())))])
    return interview.answers


def errors(seed: int) -> list[float]:
    """Of log k."""
    logging.disable(logging.WARNING)
    topic, rng = delay_topic(), np.random.default_rng([seed, 6])
    assert topic.study.features
    log_k, log_eta = rng.normal(MEAN, SPREAD)
    amount, delay = (
        topic.study.features.given[:, topic.study.features.names.index(x)] for x in ("amount", "delay")
    )
    worth = (np.exp(log_eta) * amount / (1 + np.exp(log_k) * delay)).reshape(-1, 2)
    chances = expit(worth - worth[:, ::-1]).ravel()
    fits = (topic.fit(measured(topic, chances, *how, rng), 1, False) for how in ((15, True), (40, False)))
    return [np.log(fit.draws["parameters"][..., 0]).mean() - log_k for fit in fits]


def ranked(copies: int, seed: int) -> Ranked:
    logging.disable(logging.WARNING)
    topic, rng, began = delay_topic(), np.random.default_rng([seed, 7]), time.process_time()
    truth = topic.problem.model.prior.sample(rng, (2,))
    fit = topic.fit(
        measured(topic, np.exp(topic.problem.log_policy(truth)), 15, True, rng) * copies, 1, False
    )
    ranks = ranks_among(np.vstack([truth, fit.belief.draws(DRAWS)["weights"]]), rng)
    failure = "" if fit.converged else fit.text.splitlines()[0]
    return Ranked(
        seed, ("menus",), failure, time.process_time() - began, {"k": ranks[:, :1], "eta": ranks[:, 1:]}
    )


def delays(pool: ProcessPoolExecutor, seeds: range) -> bool:
    chosen, random = np.sqrt(np.mean(np.square(list(pool.map(errors, seeds))), axis=0))
    print(
        f"The root mean square error of log k is {chosen:.2f} after 15 chosen questions, and {random:.2f} "
        f"after 40 random ones.\n"
    )
    passed = report(list(pool.map(partial(ranked, 1), seeds)))
    control = pools(list(pool.map(partial(ranked, 2), seeds)))
    p_value = min(each.p_value for each in control)
    print(f"The control has a coverage of {control[0].coverage:.1%} and a corrected p of {p_value:.2g}.")
    return passed and chosen <= random and p_value <= LEVEL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts: dict[str, Any] = {"budgets": budgets, "delays": delays}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs, get_context("spawn"), threadpool_limits, (1,)) as pool:
        return int(not parts[options.part](pool, range(options.seed, options.seed + options.people)))


if __name__ == "__main__":
    sys.exit(main())
