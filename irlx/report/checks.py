"""The posterior predictive checks in words."""

from irlx.report.rows import Summary, Tables, span
from irlx.text import grid, number

REMEMBERING = {"types", "memory"}  # assumptions under which a model holds some of the past
MISFITS = {
    "choices": (
        "Choices in some states differ from the predictions",
        "See choices.png. Try more features, rewards by pair, another agent or another gamma.",
    ),
    "episode_length": (
        "Episodes last another time than predicted",
        "Check the transitions, where episodes end, and whether the log cuts them short. Try a cost for each step.",
    ),
    "episode_ending": (
        "Episodes end otherwise than predicted",
        "Check the transitions, and whether only some episodes were kept. Try a reward for each ending, or a "
        "higher gamma.",
    ),
    "history": (
        "Choices depend on history",
        "Try memory=state or memory=action or, for changing goals, types=2 types_per=step. Unlike subjects, and "
        "separate decisions read as a path without --independent, look the same.",
    ),
    "levels": (
        "A feature does not act as one slope",
        "If its numbers are codes, or its effect bends, give each value a weight: in --choices, with --category.",
    ),
    "dependence": (
        "Choices depend on the same agent's earlier ones",
        "The agent may be learning (try agent=learner), or have habits or changing goals, and then the intervals are "
        "too narrow. Unlike agents with no `subject` column, and rows that are not in time order, look the "
        "same.",
    ),
    "drift": (
        "Choices change over the course of the data",
        "The agent may be learning or tiring, so that no one reward and noise describe it. Fit the early and the late "
        "part separately. Rows that were sorted by anything but time may look the same.",
    ),
    "learning": (
        "Choices sharpen over the trials otherwise than predicted",
        "See learning.png. Try `initial`, `forgetting`, or an eta that varies by the trial. Check where blocks begin.",
    ),
    "staying": (
        "Choices follow wins and losses otherwise than predicted",
        "See learning.png. Try a bias on `repeated`, `rate_down`, `trace` or `planning`.",
    ),
    "habits": (
        "Choices repeat earlier ones otherwise than predicted",
        "Try a bias on `repeated` or `tries`, or `forgetting`.",
    ),
    "comparisons": (
        "The comparisons differ from the predictions",
        "Check that `better` and `worse` are not swapped, and that the same people chose. Try more features.",
    ),
    "subjects": (
        "Subjects differ otherwise than predicted",
        "Fit them with hmc and population=normal. If you did, try population=correlated, or covariates.",
    ),
}
OF_FORMULAS = {
    "choices": "See curve.png and choices.png. Try another utility, a bias, or lapse=infer.",
    "levels": "The utility does not follow that column as the choices do. See curve.png, and try another curve.",
    "subjects": "Let more parameters vary by subject, or try population=correlated, types or covariates.",
}
WITH_LAPSE = (
    "See choices.png. Try another utility, or a bias. If none does better, report this misfit, and whether your "
    "conclusions hold under each model."
)
OF_LEARNERS = {
    "choices": "See choices.png. Try a bias for an action, lapse=infer, or another utility.",
    "subjects": "Let more parameters vary by subject, such as eta or a bias on `repeated`, or try types.",
}


def misfits(summary: Summary) -> list[str]:
    """A sentence for each check that failed, with what might mend it."""
    said = []
    for check in summary["checks"]:
        if "sentence" in check and not check["passed"]:
            said.append(check["sentence"])
        elif not check["passed"]:
            symptom, remedy = MISFITS[check["name"]]
            if check["name"] == "history" and REMEMBERING & summary["assumptions"].keys():
                remedy = (
                    "More of the past matters than this model holds. Try more types, or memory with types."
                )
            if summary.get("learns"):
                remedy = OF_LEARNERS.get(check["name"], remedy)
            elif summary["reward"] == "formula":
                remedy = OF_FORMULAS.get(check["name"], remedy)
                symptom = symptom.replace(
                    "A feature does not act as one slope", "A column does not act as written"
                )
            remedy = WITH_LAPSE if "lapse=infer" in remedy and "lapse" in summary["assumptions"] else remedy
            figures = f"{number(check['observed'], '.3g')} in the data, {span(check, '.3g')} in replicates"
            said.append(f"{symptom} ({check['what']}: {figures}). {remedy}")
    return said


def checks_section(summary: Summary) -> list[str]:
    rows = [["", "", "data", "90% under the model", ""]]
    for one in summary["checks"]:
        verdict = "passed" if one["passed"] else "FAILED"
        rows.append([one["name"], one["what"], number(one["observed"], ".3g"), span(one, ".3g"), verdict])
    return grid("Checks: only a clear misfit fails", rows, 2) if summary["checks"] else []


def staying_section(tables: Tables) -> list[str]:
    """Of a learner."""
    if (table := tables.get("learning")) is None or not len(table := table[table["figure"] == "staying"]):
        return []
    rows = [
        [row["group"], f"{row['decisions']:,}", f"{row['share']:.3f}", span(row, ".3f")]
        for row in table.to_dict("records")
    ]
    return grid(
        "Staying with a state's last action", [["", "decisions", "data", "90% under the model"], *rows]
    )
