"""A folder of `irlx elicit` as the data of a fit."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats
from irlx.data.decisions import Decisions
from irlx.data.study import Compared, Study
from irlx.elicit.acquisition.questions import TIE, Answer
from irlx.elicit.acquisition.tastes import Bends, Tastes
from irlx.errors import InputError
from irlx.files import archive
from irlx.files.answer_store import STORE, Store
from irlx.files.answer_table import ANSWERS, Everyone, read_answer_table, sides_of, with_paths
from irlx.files.staging import replacing
from irlx.text import listed

TOPIC = "topic.npz"  # the tables that were asked about, and the settings
MOST_BENDS, MOST_OWN = 8, 300
FEW = 0.1  # of the subjects, whose answers may show a step by chance


def save_topic(
    folder: Path, study: Study, keys: Mapping[str, Any], scale: Floats | None, one_step: bool
) -> None:
    """`keys` are for `irlx.fit`. `scale` is that of the features, if tastes may bend."""
    about = {"keys": keys, "scale": None if scale is None else scale.tolist(), "one_step": one_step}
    with replacing(folder / TOPIC) as new, new.open("wb") as file:
        np.savez_compressed(file, about=archive.pack_json(about), **archive.pack(study))  # type: ignore[arg-type]


def with_answers(study: Study, everyone: Everyone) -> Study:
    """`study` has none yet."""
    given = {
        name: own for name, answers in everyone.items() if (own := [x for x in answers if x.pick is not None])
    }
    answers, subjects = (
        [x for own in given.values() for x in own],
        tuple(name or "(unnamed)" for name in given),
    )
    owner = np.repeat(np.arange(len(given)), list(map(len, given.values())))
    paths, labels = with_paths(study, everyone)
    sides, pick = sides_of(answers, paths), np.array([x.pick for x in answers], np.int64)
    compared = np.array(list(map(bool, sides)), bool)
    # Those with no decision come last.
    order = np.argsort(np.bincount(owner, ~compared) == 0, kind="stable")
    owner, subjects = (
        np.argsort(order)[owner],
        () if list(given) == [""] else tuple(subjects[i] for i in order),
    )
    seen = Decisions.tallied(
        study.mdp.dynamics.n_pairs, pick[~compared], np.ones(np.sum(~compared)), owner[~compared], subjects
    )
    study = replace(study, decisions=seen.tally())
    if not compared.any():
        return study
    two, pick = np.array(list(filter(None, sides))), pick[compared]
    better, worse = np.where(pick == 1, two.T[::-1], two.T)
    tie = pick == TIE if TIE in pick else None
    return replace(
        study,
        comparisons=Compared(
            paths, labels, better, worse, owner[compared], np.ones(len(pick)), tie
        ).tallied(),
    )


def gaps_of(answers: list[Answer], size: int) -> tuple[sparse.csr_array, Bools]:
    """Of answers about so many options, as `Tastes.absorb` takes them."""
    given = [(paths.pair, pick) for (_, paths, _), pick in answers if paths and pick is not None]
    pairs, picks = (
        np.reshape([two for two, _ in given], -1).astype(np.int64),
        np.array([pick for _, pick in given]),
    )
    signs = np.outer(np.where(picks == 1, -1.0, 1.0), [1, -1]).ravel()
    return sparse.csr_array((signs, pairs, 2 * np.arange(len(given) + 1)), (len(given), size)), picks == TIE


def with_bends(study: Study, everyone: Everyone, scale: Floats) -> tuple[Study, Floats]:
    """With a feature for each step that someone's answers show, and the scales of all the features.

    One person's answers may also show that the options have something of their own.
    """
    features, options, each = study.features, study.mdp.actions, []
    assert features
    bends = Bends.of(features, scale)
    for answers in everyone.values():
        if len((seen := gaps_of(answers, len(options)))[1]):
            (tastes := Tastes(bends, np.random.default_rng(0))).absorb(*seen)
            each.append(tastes.shown())
    sds = np.array([steps for steps, _ in each])
    common, kept = np.mean(sds**2, axis=0), list[int]()
    if np.mean(sds.any(axis=1)) > FEW:
        known = np.c_[bends.line, np.ones(len(options))]
        for j in np.argsort(-common, kind="stable")[: np.count_nonzero(common)]:
            more = np.c_[known, bends.steps[:, j]]
            if len(kept) < MOST_BENDS and np.linalg.matrix_rank(more) > np.linalg.matrix_rank(
                known
            ):  # or no answers could tell it from the rest
                known, kept = more, sorted([*kept, j])
    own = each[0][1] if len(each) == 1 and len(options) <= MOST_OWN else 0.0
    names = [bends.names[j] for j in kept] + [f"option={name}" for name in options.names if own]
    given = np.c_[features.given, bends.steps[:, kept], np.eye(len(options), len(options) * bool(own))]
    features = features._replace(
        names=features.names + names, given=given, values=np.pad(given, [(0, 1), (0, 0)])
    )
    said = [f"steps at {listed(names[: len(kept)], most=MOST_BENDS)}"] if kept else []
    said += ["something of each option's own"] if own else []
    count = int(sds.any(axis=1).sum())
    whose = "The answers" if len(each) == 1 else f"The answers of {count:,} of the {len(each):,} subjects"
    if said:
        note = f"{whose} show tastes that bend, so the fit has {', and '.join(said)}."
    elif count:
        note = f"{whose} show tastes that bend, which may be chance. The fit is linear."
    else:
        note = "The answers show no bend in the tastes, so the fit is linear."
    scales = np.r_[scale, np.sqrt(common[kept]), np.full(len(names) - len(kept), own)]
    return replace(study, features=features, notes=(*study.notes, note)), scales


class Elicited(NamedTuple):
    study: Study  # with everyone's answers
    keys: dict[str, Any]  # of `irlx.fit`, as the questions were asked
    one_step: bool
    scale: Floats | None  # of the features' prior, as one person's conversation had it

    @classmethod
    def read(cls, source: str | os.PathLike[str], as_asked: bool) -> "Elicited":
        """Unless the model is `as_asked`, it gets no features for bends."""
        folder, notes = Path(source), []
        if not (folder / TOPIC).is_file():
            again = (
                " Run its `irlx elicit` once more, and quit, to add that."
                if (folder / ANSWERS).exists()
                else ""
            )
            raise InputError(
                f"--answers {folder}: that is no folder of `irlx elicit`, as it has no {TOPIC}.{again}"
            )
        try:
            with np.load(folder / TOPIC, allow_pickle=False) as arrays:
                study, about = archive.unpack(dict(arrays)), json.loads(arrays["about"].tobytes())
        except (OSError, ValueError, LookupError, TypeError, BadZipFile) as error:
            raise InputError(f"{folder / TOPIC} is damaged: {error}. Run its `irlx elicit` again.") from None
        everyone: Everyone = {}
        if (folder / STORE).exists():
            with closing(Store(folder)) as store:
                everyone, people = store.everyone(), [one for one, count in store.progress() if count]
            if unfinished := sum(not one.finished for one in people):
                notes.append(
                    f"{unfinished:,} of the {len(people):,} participants have not finished. Their answers so far count."
                )
            if again_ := [repr(one.subject) for one in people if one.subject != one.id]:
                notes.append(
                    f"Some IDs began again in another browser, and each try is a subject: {listed(again_)}."
                )
        elif (folder / ANSWERS).exists():
            everyone = read_answer_table(folder, study)[0]
        picks = [pick for answers in everyone.values() for _, pick in answers]
        if all(pick is None for pick in picks):
            raise InputError(f"{folder} has no answer to fit yet.")
        if skipped := picks.count(None):
            notes.append(f"{skipped:,} {'question was' if skipped == 1 else 'questions were'} skipped.")
        study = with_answers(replace(study, notes=tuple(notes)), everyone)
        scale = None
        if about["scale"] and as_asked:
            study, scale = with_bends(study, everyone, np.array(about["scale"]))
        return cls(
            study, about["keys"], about["one_step"], scale if len(study.decisions.subjects) < 2 else None
        )
