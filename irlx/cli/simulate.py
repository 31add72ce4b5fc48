"""`irlx simulate`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irlx.errors import InputError

FILES = ("transitions.csv", "true_rewards.csv")
DATA = ("features", "demos", "comparisons", "paths")  # each has an option of `irlx fit`
TRUTHS = ("weights", "subjects", "types", "parameters")
OPTIONAL = tuple(f"{name}.csv" for name in (*DATA, "covariates", *(f"true_{name}" for name in TRUTHS)))
OPTIONAL += ("model.yaml",)
COINS = """total: coins
utility: worth * {} + linear(mud)
parameters:
  worth: normal(0, 10)
"""
USUAL = {"agent": "softmax", "present_bias": 1, "method": "hmc", "reward": "features"}
USUAL |= {"discount": "exponential", "sophisticated": False, "agent.update": "q_learning"}
Simulation = tuple[dict[str, Any], dict[str, Any]]  # the tables, and the keys that fit them
FIT_KEYS = {"seed": "seed", "demo.episodes": "episodes", "demo.length": "length", "demo.subjects": "subjects"}


def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    fit: Annotated[
        Path | None, Option("--fit", metavar="FIT", help="Simulate one draw from this saved fit.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier simulation in DIR.")] = False,
) -> None:
    """Write files for `irlx fit`: transitions, demonstrations and the true rewards.

    Keys: env (random_mdp, random_maze, gridworld, objectworld, coins, gym or file), env.n_states, env.id,
    reward, true_reward, gamma, demo.eta, demo.length, demo.episodes, demo.per_state, demo.agent, demo.utility,
    demo.discount, demo.subjects, demo.spread, seed. With --fit: seed, demo.episodes, demo.length and, for new
    subjects, demo.subjects. For example:

    \b
      irlx simulate env=random_maze reward=state demo.length=2000 --out maze
    """
    from irlx.files.output import FileSet, OutputFolder, write_csv
    from irlx.fitting.folder import load

    fitted = fit and load(fit)
    output = OutputFolder(out, FileSet(".irlx-simulate.sha256", FILES, OPTIONAL), overwrite)
    output.check(also=[] if fitted else ["demos.csv"])
    with output.writing() as folder:
        tables, keys = _of_fit(fitted, settings or []) if fitted else _of_scenario(settings or [])
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")
        if model := keys.pop("model", None):
            (folder / "model.yaml").write_text(model)
    if failed := fitted and fitted.converged is False:
        print("NOT CONVERGED: the fit did not converge, so these are not from its posterior.")
    command = [
        "irlx",
        "fit",
        *(
            f"{key}={value}".replace("=True", "=true")
            for key, value in keys.items()
            if value != USUAL.get(key)
        ),
    ]
    command += [f"--{name}={out / name}.csv" for name in ("transitions", *DATA) if name in tables]
    command += [f"--model={out / 'model.yaml'}"] if model else []
    command += [f"--subjects={out / 'covariates.csv'}"] if "covariates" in tables else []
    sizes = (
        f"{tables[name]['count'].sum() if 'count' in tables[name] else len(tables[name]):,} {what}"
        for name, what in (("demos", "decisions"), ("comparisons", "comparisons"))
        if name in tables
    )
    names = ", ".join(f"{name}.csv" for name in tables)
    print(f"Wrote {names} to {out}, with {' and '.join(sizes)}. To fit them:")
    print(" ", shlex.join([*command, f"--out={out / 'fit'}"]))
    if failed:
        raise Exit(3)


def _of_scenario(settings: list[str]) -> Simulation:
    from irlx.cli.compose import compose
    from irlx.envs.scenario import Scenario
    from irlx.fitting.infer import Seeded
    from irlx.fitting.simulate import simulate

    config = compose("simulate", settings)
    scenario, seed = Scenario.from_config(config), Seeded.parse({"seed": config["seed"]}).seed
    demo = scenario.demo
    keys: dict[str, Any] = {"gamma": scenario.gamma, "reward": scenario.reward, "agent": demo.agent}
    keys |= {"present_bias": demo.present_bias} | (demo.discounting.model_dump() if demo.discounting else {})
    keys |= {"agent.update": demo.update}
    if scenario.env.has_total:
        keys["horizon"] = dict(scenario.env)["horizon"]
        keys["model"] = COINS.format("log(1 + total)" if demo.utility == "log" else "total")
    return simulate(scenario, seed), keys


def _of_fit(fit: Any, settings: list[str]) -> Simulation:
    from irlx.analysis.simulate import Sampling, model_tables, simulate
    from irlx.cli.compose import parse_overrides

    given = {}
    for key, values in parse_overrides(settings).items():
        if key not in FIT_KEYS or len(values) > 1:
            raise InputError(f"{key}: with --fit, the keys are {', '.join(FIT_KEYS)}, each with one value.")
        given[FIT_KEYS[key]] = values[0]
    belief, sampling, used = fit.belief, Sampling.parse(given), fit.summary["settings"]
    keys = {key: fit.summary[key] for key in ("gamma", "reward", "method")}
    keys |= {"gamma": "infer"} if "gamma" in fit.summary["inferred"] else {}
    keys |= {"horizon": horizon} if (horizon := fit.study.mdp.horizon) else {}
    keys |= {"memory": memory} if (memory := fit.study.mdp.memory) != "none" else {}
    keys |= belief.variation.keys
    if belief.written:  # its file has the rest
        keys = {
            key: x
            for key, x in keys.items()
            if key != "reward" and (key != "gamma" or belief.written.fixed(key) is not None)
        }
        keys |= {"agent": used["agent"]["name"]} | dict(belief.written.discounting or {})
        keys |= {"agent.update": used["agent"]["update"]} if belief.written.learns else {}
    elif belief.model:
        keys |= {"agent": used["agent"]["name"], "present_bias": used["present_bias"]}
        keys |= {response.name: response.value for response in belief.model.responses}
    if len(fit.study.decisions.subjects) < 2:
        del keys["population"]
    return model_tables(belief) | simulate(belief, sampling), keys
