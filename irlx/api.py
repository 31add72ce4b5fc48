"""The parts of the Python API that join several layers."""

import os
from typing import Any

from irlx.analysis.predict import Prediction
from irlx.data.mdp import MDP
from irlx.envs.gym import Gym, gym_world
from irlx.errors import InputError
from irlx.files.output import FileSet, OutputFolder, write_answer, write_csv
from irlx.fitting.folder import FIT_FILES, write_fit
from irlx.fitting.result import Fit

PREDICTION_FILES = FileSet(
    ".irlx-predict.sha256",
    ("policy.csv", "actions.csv", "states.csv", "changes.csv", "answer.txt", "summary.json"),
    ("figures/prediction.png",),
)


def from_gym(env: Any, **options: Any) -> MDP:
    """A tabular Gymnasium environment: its ID with options such as `is_slippery`, or an instance."""
    if options and not isinstance(env, str):
        raise InputError("Options go with an environment's ID. An instance already has its own.")
    world = Gym.parse({"id": env, **options}, "env").world() if isinstance(env, str) else gym_world(env)
    return MDP.numbered(world.dynamics, world.grid)


def save(
    fit: Fit | Prediction, out: str | os.PathLike[str], *, overwrite: bool = False, figures: bool = True
) -> None:
    """Write the files of `irlx fit`, or of `irlx predict`, to the folder `out`: all of them, or none."""
    with OutputFolder(
        out, FIT_FILES if isinstance(fit, Fit) else PREDICTION_FILES, overwrite
    ).writing() as folder:
        if isinstance(fit, Fit):
            write_fit(fit, folder)
        else:
            for name in ("policy", "actions", "states", "changes"):
                write_csv(getattr(fit, name), folder / f"{name}.csv")
            write_answer(fit.text, fit.summary, folder)
        if figures:
            from irlx.figures.fit import draw_fit  # matplotlib is slow to import
            from irlx.figures.prediction import draw_prediction

            if isinstance(fit, Fit):
                draw_fit(fit, folder / "figures")
            else:
                draw_prediction(fit, folder / "figures/prediction.png")
