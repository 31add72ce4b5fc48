"""Choose each method's best settings at each point of `experiment=tuned`, and write that experiment's file.

The seeds here are not those that the experiment scores. A point's budget is the CPU time of the dearest default method
there, and the chains of `mh`, `gmh` and `birl` are lengthened to fill it. The lowest mean loss wins.
`hmc` is not tuned.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer
import yaml

from irlx.experiments.results import Results
from irlx.experiments.summary import Entry, group, summarise

FIRST_SEED, TIMED_SEEDS, STEPS = 1000, 5, 10_000
DEFAULTS = ["demonstrator", "mh", "gmh", "lp", "birl", "mwal", "cloning", "hmc", "maxent"]
WORLDS = {"env": ["random_mdp", "random_maze"], "reward": ["state_action", "state"]}
DESIGNS: list[dict[str, Any]] = [
    {"true_reward": "beta", "demo.eta": [1, 4, 16]},
    {"true_reward": "sparse", "true_reward.density": 0.2, "demo.eta": 4},  # not the prior's
]
POINT = ("env", "reward", "true_reward", "true_reward.density", "demo.eta")
TUNED: tuple[str, ...] = ("eta_prior", "eta_prior.value", "method.samples", "method.burn_in")
TUNED += (
    "method.confidence",
    "method.step",
    "method.penalty",
    "method.rounds",
    "method.start",
    "method.policy",
)
HEADER = f"""# Each method with its defaults, and with the settings that were best on seeds from {FIRST_SEED} on.
# `make tune` writes this file.
"""
Block = dict[str, Any]


def run(name: str, blocks: list[Block], seeds: int, jobs: int | None) -> dict[str, list[Entry]]:
    """The entries of each point, by its keys as JSON."""
    with TemporaryDirectory() as scratch:
        out = Path(scratch)
        (folder := out / "experiment").mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"blocks": blocks}))
        keys = [
            f"experiment={name}",
            f"seeds={seeds}",
            f"first_seed={FIRST_SEED}",
            *([f"--jobs={jobs}"] if jobs else []),
        ]
        command = [sys.executable, "-m", "irlx", "run", *keys, f"--config-dir={out}", f"--out={out / name}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        entries = summarise(Results.read(out / name))
    return group(
        entries, lambda entry: json.dumps({k: entry.settings[k] for k in POINT if k in entry.settings})
    )


def candidates(eta: float, seconds: dict[str, float]) -> Iterator[Block]:
    """`seconds` are those of the defaults."""

    def filling(method: str) -> Block:
        steps = int(round(STEPS * max(seconds.values()) / seconds[method], -3))
        return {"method": method, "method.samples": steps, "method.burn_in": steps // 5}

    for method in ("mh", "gmh"):
        yield from ({"method": method}, filling(method))
        yield filling(method) | {"eta_prior": "fixed", "eta_prior.value": [eta / 64, eta / 16, eta / 4, eta]}
    yield filling("birl") | {
        "method.confidence": [eta * 2.0**k for k in range(-3, 3)],
        "method.step": [0.1, 0.25],
        "method.start": ["random", "lp"],
    }
    yield {"method": "birl"}
    yield {"method": "maxent"}
    yield {"method": "lp", "method.penalty": [0, 0.01, 0.03, 0.1, 0.3, 1, 3]}
    yield {
        "method": "mwal",
        "method.policy": ["mixed", "greedy"],
        "method.rounds": [1, 5, 50, 500, int(round(500 * max(seconds.values()) / seconds["mwal"], -2))],
    }
    yield {
        "method": "maxent",
        "eta_prior": "fixed",
        "eta_prior.value": [eta * 2.0**k for k in range(-3, 5)],
    }


def main(
    seeds: int = 30,
    jobs: int | None = None,
    file: Path = Path("configs/experiment/tuned.yaml"),
) -> None:
    plain = [WORLDS | design | {"method": DEFAULTS} for design in DESIGNS]
    grid = [
        json.loads(point) | block
        for point, own in run("timing", plain, TIMED_SEEDS, jobs).items()
        for block in candidates(own[0].settings["demo.eta"], {entry.method: entry.seconds for entry in own})
    ]
    tuned = []
    for point, own in run("grid", grid, seeds, jobs).items():
        for method, rivals in group(own, lambda entry: entry.method).items():
            best = min(rivals, key=lambda entry: entry.mean).settings
            settings = {
                key: best[key]
                for key in TUNED
                if key in best and best[key] not in ("gamma", "random", "mixed")
            }
            tuned.append(json.loads(point) | {"method": method, "label": "tuned"} | settings)
    lines = (
        yaml.safe_dump(block, default_flow_style=True, sort_keys=False, width=999) for block in plain + tuned
    )
    file.write_text(HEADER + "blocks:\n" + "".join(f"  - {line}" for line in lines))
    print(f"Wrote {file}")


if __name__ == "__main__":
    typer.run(main)
