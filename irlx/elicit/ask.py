"""The best next questions for a fit, in the user's labels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pydantic import Field

from irlx.analysis.belief import Belief
from irlx.analysis.starts import openers
from irlx.data.labels import Labels
from irlx.data.mdp import MDP, folded
from irlx.data.path_labels import labelled
from irlx.data.paths import Paths, Returns
from irlx.data.study import Study
from irlx.elicit.acquisition.outlook import Outlook
from irlx.elicit.acquisition.questions import Asker, Kind, Question
from irlx.errors import InputError
from irlx.files.paths import paths_table
from irlx.model.comparisons import OWN_NOISE
from irlx.model.parameters import ETA_RATIO, TRANSITIONS
from irlx.model.specification import by_rows
from irlx.model.utility import returns_in
from irlx.settings import Settings
from irlx.text import bullets, grid, number, sections, short, wrap

MOST_PAIRS = 200_000
FEWEST_DRAWS, MOST_DRAWS, KEPT_VALUES = 100, 4000, 10_000_000
WORK = 5e7
LABEL = 60  # characters


class Request(Settings):
    kind: Kind | None = None
    number: int = Field(5, ge=1, le=100)
    seed: int = Field(0, ge=0)


def as_given(mdp: MDP, paths: Paths) -> Paths:
    """From the states and pairs that are planned in."""
    origin = mdp.origin
    return Paths(paths.path, origin.state[paths.state], np.where(paths.pair < 0, -1, origin.pair[paths.pair]))


def returns_of(belief: Belief, gamma: float) -> Returns:
    """Of paths in the states and pairs that are planned in."""
    returns = returns_in(belief.study, gamma, belief.family)
    return lambda paths: returns(as_given(belief.study.mdp, paths))


def in_words(paths: Paths, given: MDP) -> list[str]:
    """Each path on a line, as in `hall -left-> door`."""
    steps = [
        short(row.state, LABEL) + (f" -{short(row.action, LABEL)}-> " if row.action else "")
        for row in folded(given.step_table(paths.state, paths.pair)).itertuples()
    ]
    return [line.rstrip() for line in pd.Series(steps).groupby(paths.path).sum()]


def default_kind(study: Study) -> Kind:
    return "action" if len(study.decisions.pair) else "comparison"


def _refusal(belief: Belief, kind: Kind) -> str | None:
    mdp = belief.study.mdp
    if not (belief.model and belief.uncertain):
        return "it has no uncertainty for some or all of its weights. Fit with method=hmc"
    if mdp.routes or mdp.dynamics.n_pairs > MOST_PAIRS:
        return f"it has over {MOST_PAIRS:,} pairs, or so many destinations that they share a network"
    if kind == "comparison" and belief.study.observed is not None:
        return "comparisons need known transitions. Use --kind action"
    if (
        kind == "comparison"
        and belief.written
        and any(term.columns for name in belief.written.of_agent for term in belief.written.terms_of(name))
    ):
        return "its agent differs between conditions, and a comparison has none. Use --kind action"
    return None


def ask(belief: Belief, asking: Request) -> pd.DataFrame:
    """`state, score` or `first, second, score`. Its `attrs` hold the answer in words as `text`, and any `paths`."""
    study, mdp, rng = belief.study, belief.study.mdp, np.random.default_rng(asking.seed)
    kind = asking.kind or default_kind(study)
    if reason := _refusal(belief, kind):
        raise InputError(f"This fit cannot choose questions: {reason}.")
    draws = belief.draws(int(np.clip(KEPT_VALUES // mdp.dynamics.n_pairs, FEWEST_DRAWS, MOST_DRAWS)))
    draws = {name: x for name, x in draws.items() if name != TRANSITIONS}
    problem, size, notes = replace(belief.problem, other_evidence=()), len(draws["weights"]), []
    choices = None
    if written := belief.written:  # the value of an answer is linear in the rows' utilities
        choices, (problem, draws) = np.exp(problem.log_policy(**draws)), problem.by_rows(draws)
        belief = replace(belief, study=by_rows(study, written))
        draws[ETA_RATIO] = written.value(ETA_RATIO, belief.draws(size)["weights"])
    elif "eta" in belief.estimate and "eta" not in draws:
        draws["eta"] = np.full(size, belief.estimate["eta"].mean())
    if kind == "comparison" and not study.comparisons:
        draws[ETA_RATIO] = OWN_NOISE.prior.sample(rng, (size,))
        notes.append("No comparison has been seen, so how noisy they are comes from the prior.")
    asker = Asker(openers(mdp), returns_of(belief, belief.gamma), WORK, True, partial(returns_of, belief))
    questions = asker.best(
        Outlook(problem, draws, np.full(size, 1 / size), choices), kind, rng, number=asking.number
    )
    if not questions:
        raise InputError(f"No {kind} here could tell one of the fit's rewards from another.")
    if len(questions) < asking.number:
        notes.append(f"Only {len(questions)} are shown, as any other would all but repeat one of them.")
    if not questions[0].score:
        notes.append("No single answer can be expected to improve the policy, though several together may.")
    table, lines = (_actions if kind == "action" else _comparisons)(study, questions)
    meaning = "A score is the expected gain of that answer alone: the fall in lost reward, summed over starting states."
    table.attrs["text"] = sections(lines, [wrap(meaning)], bullets("Notes", notes))
    return table


def _actions(study: Study, questions: list[Question]) -> tuple[pd.DataFrame, list[str]]:
    table = study.mdp.state_table(np.array([question.state for question in questions]))
    table["score"] = [question.score for question in questions]
    rows = [[short(row.state, LABEL), number(row.score, ".3g")] for row in folded(table).itertuples()]
    return table, grid("What would you do here?", [["state", "score"], *rows])


def _comparisons(study: Study, questions: list[Question]) -> tuple[pd.DataFrame, list[str]]:
    """The paths include the fit's own, so that they serve for the next fit as they are."""
    given, rows, lines = study.mdp.given, [], ["Which is better?"]
    known, labels = study.comparisons[:2] if study.comparisons else (Paths.none(), Labels(()))
    for question in questions:
        assert question.paths
        shown = as_given(study.mdp, question.paths)
        known, labels, sides = labelled(known, labels, shown, given)
        rows.append((*(names := [labels[i] for i in sides]), question.score))
        lines.append(f"  Score {number(question.score, '.3g')}")
        for name, steps in zip(names, in_words(shown, given), strict=True):
            is_option = steps.endswith(f" -{short(name, LABEL)}->") and np.sum(~given.dynamics.terminal) == 1
            lines.append(f"    {short(name, LABEL)}" + ("" if is_option else f": {steps}"))
    table = pd.DataFrame(rows, columns=["first", "second", "score"])
    if not study.items:
        table.attrs["paths"] = paths_table(known, labels, given).to_dict("list")
    return table, lines
