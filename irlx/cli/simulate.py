"""`irlx simulate`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

FILES = ("transitions.csv", "true_rewards.csv", "demos.csv")


def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the three files.")],
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier simulation in DIR.")] = False,
) -> None:
    """Write example files for `irlx fit`: transitions, demonstrations and the true rewards.

    Keys: env (random_mdp, random_maze or gym), env.n_states, env.id, reward, true_reward, gamma, demo.eta,
    demo.length, demo.per_state, demo.agent, seed. For example:

    \b
      irlx simulate env=random_maze reward=state demo.length=2000 --out maze
    """
    from irlx.cli.compose import compose
    from irlx.envs.scenario import Scenario
    from irlx.files.output import FileSet, OutputFolder, write_csv
    from irlx.fitting.infer import Seeded
    from irlx.fitting.simulate import simulate

    config = compose("simulate", settings or [])
    scenario, seed = Scenario.from_config(config), Seeded.parse({"seed": config["seed"]}).seed
    with OutputFolder(out, FileSet(".irlx-simulate.sha256", FILES), overwrite).writing() as folder:
        tables = simulate(scenario, seed)
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")
    command = ["irlx", "fit", f"gamma={scenario.gamma}", f"reward={scenario.reward}"]
    demo = scenario.demo
    command += [f"agent={demo.agent}"] if demo.agent != "softmax" else []
    command += [f"present_bias={demo.present_bias}"] if demo.present_bias != 1 else []
    command += ["method=mh"] if demo.agent == "epsilon_greedy" else []
    command += [f"--transitions={out / FILES[0]}", f"--demos={out / FILES[2]}", f"--out={out / 'fit'}"]
    print(f"Wrote {', '.join(FILES)} to {out}, with {len(tables['demos']):,} decisions. To fit them:")
    print(f"  {shlex.join(command)}")
