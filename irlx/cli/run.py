"""`irlx run`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irlx.cli.completion import complete_setting
from irlx.cores import usable_cores
from irlx.errors import InputError

MAX_JOBS = 1024
SETTINGS = "Hydra overrides. Commas and range(start,stop,step) sweep a key."


def run(
    settings: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help=SETTINGS, autocompletion=complete_setting)
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The results folder.  [default: results/<experiment>]")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, max=MAX_JOBS, metavar="N", help="Worker processes.  [default: all cores]")
    ] = None,
    config_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Your own configs, such as DIR/experiment/NAME.yaml.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and show the sweep; write nothing.")] = False,
    recompute: Annotated[
        bool,
        Option(
            "--recompute", help="Set aside rows from other code or another problem, and compute them again."
        ),
    ] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
) -> None:
    """Run methods on simulated demonstrations. The same command resumes.

    \b
    irlx run experiment=mdp_eta
    irlx run env=random_maze demo.eta=1,2,4 method=mh,gmh seeds=20 --out results/try
    """
    import yaml

    from irlx.cli.expand import expand
    from irlx.experiments import cluster, pool
    from irlx.experiments.report import closing_table, failure_list
    from irlx.experiments.sweep import count_pending, distinct_settings, run_sweep, tell

    if scheduler is not None and jobs is not None:
        raise InputError("--jobs counts local workers, so it cannot go with --scheduler.")
    sweep = expand(settings or [], config_dir)
    folder = out or Path("results", sweep.experiment or "default")
    if dry_run:
        todo, cases, seeds = count_pending(sweep, folder, recompute), len(sweep.cases), len(sweep.seeds)
        print(yaml.safe_dump(distinct_settings(sweep.configs), default_flow_style=None, sort_keys=False))
        size = f"{cases * seeds:,} rows: {cases:,} for each of {seeds:,} seeds."
        print(f"{size} {todo:,} to compute in {folder}.")
        return

    def start_workers(rows: int) -> AbstractContextManager[Any]:
        if scheduler is not None:
            return cluster.Cluster(scheduler, tell)
        return pool.LocalPool(min(rows, jobs or usable_cores()))

    results = run_sweep(sweep, folder, start_workers, recompute)
    print(closing_table(results, sweep.configs))
    for warning in results.warnings():
        tell(warning)
    failures = results.failures
    failures = failures[failures.config.isin(sweep.configs) & failures.seed.isin(sweep.seeds)]
    if len(failures):
        tell(failure_list(failures, folder))
        raise Exit(1)
