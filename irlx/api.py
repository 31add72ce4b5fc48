"""The parts of the Python API that join several layers."""

import json
import os
from typing import Any

import numpy as np

from irlx.envs.gym import Gym, gym_world
from irlx.errors import InputError
from irlx.files.marks import files_of_fit
from irlx.files.mdp import MDP
from irlx.files.output import FileSet, OutputFolder, write_csv
from irlx.fitting.result import Fit

FIT_FILES = FileSet(
    ".irlx-fit.sha256",
    always=("rewards.csv", "policy.csv", "answer.txt", "summary.json"),
    sometimes=(
        *(f"figures/{name}.png" for name in ("intervals", "choices", "traces", "map")),
        *("weights.csv", "draws.npz"),
    ),
    recognise=files_of_fit,
)


def from_gym(env: Any, **options: Any) -> MDP:
    """A tabular Gymnasium environment: its ID with options such as `is_slippery`, or an instance."""
    if options and not isinstance(env, str):
        raise InputError("Options go with an environment's ID. An instance already has its own.")
    world = Gym.parse({"id": env, **options}, "env").world() if isinstance(env, str) else gym_world(env)
    return MDP.numbered(world.dynamics, world.grid)


def save(fit: Fit, out: str | os.PathLike[str], *, overwrite: bool = False, figures: bool = True) -> None:
    """Write the files of `irlx fit` to the folder `out`: all of them, or none."""
    with OutputFolder(out, FIT_FILES, overwrite).writing() as folder:
        for name, table in (("rewards", fit.rewards), ("weights", fit.weights), ("policy", fit.policy)):
            if table is not None:
                write_csv(table, folder / f"{name}.csv")
        if fit.draws:
            np.savez(folder / "draws.npz", **fit.draws)  # type: ignore[arg-type]
        (folder / "answer.txt").write_text(f"{fit}\n", encoding="utf-8")
        (folder / "summary.json").write_text(json.dumps(fit.summary, indent=2, allow_nan=False) + "\n")
        if figures:
            from irlx.figures.fit import draw_fit  # matplotlib is slow to import

            draw_fit(fit, folder / "figures")
