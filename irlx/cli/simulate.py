"""`irlx simulate`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Exit, Option

from irlx.errors import InputError

FILES = ("transitions.csv", "true_rewards.csv")
DATA = ("features", "demos", "comparisons", "paths")  # each has an option of `irlx fit`
TRUTHS = ("weights", "subjects", "types", "parameters")
FIT_KEYS = {"seed": "seed", "demo.episodes": "episodes", "demo.length": "length", "demo.subjects": "subjects"}


class Simulation(NamedTuple):
    make: Callable[[], dict[str, Any]]  # the tables
    keys: dict[str, Any]  # that fit them
    coming: dict[str, object]  # whether each optional table may be among them


def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    fit: Annotated[
        Path | None, Option("--fit", metavar="FIT", help="Simulate one draw from this saved fit.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier simulation in DIR.")] = False,
) -> None:
    """Write files for `irlx fit`: transitions, demonstrations and the true rewards.

    Keys: env (random_mdp, random_maze, gridworld, objectworld or gym), env.n_states, env.id, reward,
    true_reward, gamma, demo.eta, demo.length, demo.episodes, demo.per_state, demo.agent, demo.subjects,
    demo.spread, seed. With --fit: seed, demo.episodes, demo.length and, for new subjects, demo.subjects.
    For example:

    \b
      irlx simulate env=random_maze reward=state demo.length=2000 --out maze
    """
    from irlx.files.output import FileSet, OutputFolder, write_csv
    from irlx.fitting.folder import load

    fitted = fit and load(fit)
    make, keys, coming = _of_fit(fitted, settings or []) if fitted else _of_scenario(settings or [])
    files = FileSet(
        ".irlx-simulate.sha256",
        FILES,
        (*(f"{name}.csv" for name in DATA), "covariates.csv", *(f"true_{name}.csv" for name in TRUTHS)),
    )
    (output := OutputFolder(out, files, overwrite)).check(
        also=[f"{name}.csv" for name in coming if coming[name]]
    )
    with output.writing() as folder:
        tables = make()
        for name, table in tables.items():
            write_csv(table, folder / f"{name}.csv")
    if failed := fitted and fitted.converged is False:
        print("NOT CONVERGED: the fit did not converge, so these are not from its posterior.")
    usual = {
        "agent": "softmax",
        "present_bias": 1,
        "method": "hmc",
        "reward": "features",
        "population": "normal",
    }
    command = ["irlx", "fit", *(f"{key}={value}" for key, value in keys.items() if value != usual.get(key))]
    command += [f"--{name}={out / name}.csv" for name in ("transitions", *DATA) if name in tables]
    command += [f"--subjects={out / 'covariates.csv'}"] if "covariates" in tables else []
    sizes = (
        f"{tables[name]['count'].sum() if 'count' in tables[name] else len(tables[name]):,} {what}"
        for name, what in (("demos", "decisions"), ("comparisons", "comparisons"))
        if name in tables
    )
    print(
        f"Wrote {', '.join(f'{name}.csv' for name in tables)} to {out}, with {' and '.join(sizes)}. To fit them:"
    )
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
    keys = {"gamma": scenario.gamma, "reward": scenario.reward, "agent": demo.agent}
    keys |= {"present_bias": demo.present_bias, "method": "mh" if demo.agent == "epsilon_greedy" else "hmc"}
    coming = {"demos": True, "features": scenario.reward == "features", "true_subjects": demo.subjects > 1}
    return Simulation(lambda: simulate(scenario, seed), keys, dict(coming))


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
    keys |= {"types": belief.types.count, "types_per": belief.types.per} if belief.types else {}
    if belief.model:
        keys |= {"agent": used["agent"]["name"], "present_bias": used["present_bias"]}
    if len(fit.study.decisions.subjects) > 1:
        keys["population"] = fit.summary["population"]
    study = fit.study
    coming = {
        "demos": len(study.decisions.pair),
        "covariates": study.covariates,
        "true_parameters": belief.model,
    }
    coming |= {"features": study.features, "true_weights": study.features, "true_types": belief.types}
    coming |= {
        "comparisons": study.comparisons,
        "paths": study.comparisons,
        "true_subjects": belief.population,
    }
    return Simulation(lambda: model_tables(belief) | simulate(belief, sampling), keys, coming)
