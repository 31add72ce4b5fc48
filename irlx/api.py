"""The parts of the Python API that join several layers."""

import os
from typing import Any

from irlx.analysis.predict import Prediction
from irlx.analysis.recommend import Recommendation
from irlx.data.mdp import MDP
from irlx.envs.gym import Gym, gym_world
from irlx.errors import InputError
from irlx.files.output import FileSet, OutputFolder, write_answer, write_csv
from irlx.fitting.folder import FIT_FILES, SHARED_FILES, write_fit
from irlx.fitting.result import Fit
from irlx.fitting.sharing import without_data

PREDICTION_FILES = FileSet(
    ".irlx-predict.sha256",
    ("policy.csv", "actions.csv", "states.csv", "changes.csv", "answer.txt", "summary.json"),
    ("figures/prediction.png",),
)
RECOMMENDATION_FILES = FileSet(
    ".irlx-recommend.sha256",
    ("policy.csv", "policies.csv", "answer.txt", "summary.json"),
    ("figures/regret.png",),
)


def from_gym(env: Any, **options: Any) -> MDP:
    """A tabular Gymnasium environment: its ID with options such as `is_slippery`, or an instance."""
    if options and not isinstance(env, str):
        raise InputError("Options go with an environment's ID. An instance already has its own.")
    world = Gym.parse({"id": env, **options}, "env").world() if isinstance(env, str) else gym_world(env)
    return MDP.numbered(world.dynamics, world.grid)


def save(
    fit: Fit | Prediction | Recommendation,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    figures: bool = True,
    data: bool = True,
) -> None:
    """Write the files of `irlx fit`, `predict` or `recommend` to the folder `out`: all of them, or none.

    With `data=False`, a fit keeps its estimates alone, for sharing.
    """
    if not isinstance(fit, Fit):
        if not data:
            raise InputError("data=False is for a fit.")
        _save_answer(fit, out, overwrite, figures)
        return
    fit = fit if data else without_data(fit)
    target = OutputFolder(out, FIT_FILES if fit.has_data else SHARED_FILES, overwrite)
    if not fit.has_data:  # an edited table of an earlier fit must not stay beside it
        target.check(also=SHARED_FILES.names)
    with target.writing() as folder:
        write_fit(fit, folder)
        if figures:
            from irlx.figures.fit import draw_fit  # matplotlib is slow to import

            draw_fit(fit, folder / "figures")


def _save_answer(
    found: Prediction | Recommendation, out: str | os.PathLike[str], overwrite: bool, figures: bool
) -> None:
    files = PREDICTION_FILES if isinstance(found, Prediction) else RECOMMENDATION_FILES
    with OutputFolder(out, files, overwrite).writing() as folder:
        for name in (name for name in files.always if name.endswith(".csv")):
            write_csv(getattr(found, name.removesuffix(".csv")), folder / name)
        write_answer(found.text, found.summary, folder)
        if figures:
            from irlx.figures.prediction import draw_prediction
            from irlx.figures.recommendation import draw_recommendation

            draw: Any = draw_prediction if isinstance(found, Prediction) else draw_recommendation
            draw(found, folder / files.sometimes[0])
