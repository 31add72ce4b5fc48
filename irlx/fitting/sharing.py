"""A fit without its data. Only the tables that are named here are kept, so a new one is private until it is."""

from dataclasses import replace

from irlx.fitting.result import Fit
from irlx.model.variation import shared_draws
from irlx.text import bullets, sections

ESTIMATES = ("weights", "parameters", "population", "groups", "shares", "ranking", "relative", "centred")
POLICY_COUNTS = ["visits", "observed"]
# The sections of an answer that quote the data.
OF_DATA = ("Notes", "Recommended policy", "Staying", "Where the data say nothing")
SAID = "This fit was saved without its data, the notes and figures of them, and each subject's estimates."


def without_data(fit: Fit) -> Fit:
    if not fit.has_data:
        return fit
    study, summary = fit.study, fit.summary
    tables = {name: table for name, table in fit.tables.items() if name in ESTIMATES}
    of_occasions = study.features and study.mdp.dynamics.is_one_step  # whose rewards would show their menus
    if not of_occasions:
        tables |= {"rewards": fit.rewards, "policy": fit.policy.drop(columns=POLICY_COUNTS, errors="ignore")}
    private = summary.get("notes_on_data", summary["notes"])
    summary = summary | {
        "has_data": False,
        "notes": [SAID, *(note for note in summary["notes"] if note not in private)],
        "notes_on_data": [],
        "covariates": study.covariates and study.covariates.terms,
    }
    status, *rest = ([part] for part in fit.text.split("\n\n") if not part.startswith(OF_DATA))
    text = sections(status, bullets("Notes", summary["notes"]), *rest)
    arrays = {}
    if (covariance := fit.covariance) is not None:  # whose labels and units may need the data
        arrays["covariance"] = covariance.to_numpy()
        summary["covariance"] = {"of": covariance.index.name, "labels": list(covariance)}
    return replace(
        fit,
        tables=tables,
        summary=summary,
        draws=shared_draws(fit.draws),
        text=text,
        stored=None,
        arrays=arrays,
    )
