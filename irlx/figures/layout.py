"""Which setting goes on the x axis, and which become panels. No swept setting is ever averaged away."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from irlx.errors import InputError, suggestion
from irlx.experiments.case import ASK, EPISODES, LABEL, POPULATION, QUESTIONS, SPREAD, SUBJECTS
from irlx.experiments.summary import Entry, group, is_number, shared_settings, show

SECONDS = "seconds"
COLUMNS = {"eta": "demo.eta", "length": "demo.length", "n_states": "env.n_states"}
# What is true, and what is assumed.
MATRICES = (
    ("demo.agent", "agent"),
    ("true_reward", "prior"),
    ("demo.utility", "utility"),
    ("demo.discount", "discount"),
)
PANEL_ROWS = 3  # on one page
MAX_PAGES = 30
AXIS_NAMES = {
    "demo.eta": "Demonstrator's inverse temperature η",
    "demo.length": "Demonstration length T",
    "env.n_states": "Number of states |S|",
    SUBJECTS: "Number of subjects",
    EPISODES: "Episodes demonstrated",
    QUESTIONS: "Questions answered",
    SPREAD: "Spread of the subjects' true rewards",
    "gamma": "Discount γ",  # noqa: RUF001
    "method.samples": "Steps a chain",
    "demo.agent": "True behaviour",
    "agent": "Assumed behaviour",
    "demo.utility": "True utility",
    "utility": "Assumed utility",
    "demo.discount": "True discount",
    "discount": "Assumed discount",
    SECONDS: "Mean CPU seconds a trial",
}
_FAMILIES = {
    "state_action": "A reward for each state and action",
    "state": "A reward for each state",
    "features": "Fitted as linear in the features",
}

Page = list[list[tuple[str, list[Entry]]]]  # rows of panels, each with its title


def swept(entries: list[Entry]) -> dict[str, set[Any]]:
    """The values of each key that varies among `entries`."""
    values: dict[str, set[Any]] = {}
    for entry in entries:
        for key, value in entry.point + entry.variant:
            values.setdefault(key, set()).add(value)
    return {key: found for key, found in values.items() if len(found) > 1}


def _numeric(entries: list[Entry]) -> list[str]:
    """The swept keys whose values are all numbers, the finest grid first."""
    grids = Counter({key: len(found) for key, found in swept(entries).items() if all(map(is_number, found))})
    if "method.samples" in grids:
        del grids["method.burn_in"]
    return [key for key, _ in grids.most_common()]


def effort_key(entries: list[Entry]) -> str | None:
    """The method's setting along which a line of loss against CPU time runs."""
    return next((key for key in _numeric(entries) if key.startswith("method.")), None)


def choose_axes(entries: list[Entry], asked: str | None) -> tuple[str, ...]:
    """The key of the x axis, or the row and column keys of a matrix."""
    if asked is not None:
        keys = {key for entry in entries for key in entry.settings}
        known = {SECONDS, *keys, *(column for column, key in COLUMNS.items() if key in keys)}
        if asked not in known:
            raise InputError(f"--x {asked}: no such column or config key. {suggestion(asked, known)}")
        return (COLUMNS.get(asked, asked),)
    if numeric := _numeric(entries):
        return (SECONDS if numeric[0] == "method.samples" else numeric[0],)
    lines = "reward", POPULATION, ASK, LABEL
    named = [key for key in swept(entries) if key not in lines and not key.startswith("method.")]
    return next((pair for pair in MATRICES if set(pair) <= set(named)), (named[0] if named else "method",))


def arms(entries: list[Entry], asked: str | None) -> list[tuple[str | None, list[Entry]]]:
    """Each figure's x and entries. A cross has one for each arm: subjects and spread, or utility and discount."""
    if asked is None and {"utility", "discount"} <= set(swept(entries)):
        held = ("discount", "exponential"), ("utility", "linear")
        each = [[x for x in entries if x.settings[k] == x.settings.get(f"demo.{k}", v) == v] for k, v in held]
        if {*each[0], *each[1]} == set(entries):
            return [(None, own) for own in each]
    keys = (SUBJECTS, SPREAD)
    if not set(keys) <= set(swept(entries)) or asked not in (None, *keys):
        return [(asked, entries)]
    along = {}
    for x, other in (keys, keys[::-1]):
        lines = Counter(at for at, _ in {(entry.settings[other], entry.settings[x]) for entry in entries})
        along[x] = [entry for entry in entries if lines[entry.settings[other]] > 1]
    if {*along[SUBJECTS], *along[SPREAD]} != set(entries):  # a point would be in neither
        return [(asked, entries)]
    return [(x, along[x] or entries) for x in keys if asked == x or (along[x] and not asked)]


def tied(entries: list[Entry], axes: tuple[str, ...]) -> dict[str, list[Any]]:
    """The swept numbers that the x axis fixes, with their values along it. They need no panels."""
    x, numeric = axes[0], [key for key in _numeric(entries) if all(key in dict(e.point) for e in entries)]
    if x not in numeric:
        return {}
    steps = {k: sorted({(e.settings[x], e.settings[k]) for e in entries}) for k in numeric if k != x}
    return {key: list(dict(pairs).values()) for key, pairs in steps.items() if len(dict(pairs)) == len(pairs)}


def pages(entries: list[Entry], axes: tuple[str, ...]) -> Iterator[Page]:
    """A column for each reward family, and a row for each combination of the other swept settings."""
    hidden = ("reward", *axes, *tied(entries, axes))

    def title(entry: Entry) -> str:
        family = "" if "reward" in axes else _FAMILIES.get(entry.settings["reward"], entry.settings["reward"])
        return f"{family}\n{entry.point.without(*hidden)}".strip()

    alike = group(entries, lambda entry: entry.point.without(*hidden))
    rows = [list(group(row, title).items()) for row in alike.values()]
    if len(rows) > PANEL_ROWS * MAX_PAGES:
        cause = f"{len(rows):,} combinations, and the limit is {PANEL_ROWS * MAX_PAGES}"
        raise InputError(
            f"The other swept settings have {cause}. Use `irlx report`, or read results.parquet."
        )
    return (rows[first : first + PANEL_ROWS] for first in range(0, len(rows), PANEL_ROWS))


def fixed_settings(entries: list[Entry]) -> str:
    """The main settings that all the entries share."""
    first, shared = entries[0].settings, shared_settings(entries)
    noise = {"demo.epsilon": "ε = {}"} if first["demo.agent"] == "epsilon_greedy" else {"demo.eta": "η = {}"}
    per_state = first["demo.per_state"]
    size = {"demo.per_state": "{} decisions a state"} if per_state else {"demo.length": "T = {}"}
    names = {"env": "{}", "env.id": "{}", "env.n_states": "{} states", "demo.agent": "{} demonstrator"}
    names |= noise | size | {EPISODES: "{} episodes", SUBJECTS: "{} subjects", SPREAD: "spread {}"}
    if shared.get("demo.eta") == "inf":
        names.pop("demo.eta", None)
        names["demo.agent"] = "optimal demonstrator"
    names |= {"gamma": "γ = {}"}  # noqa: RUF001
    return ", ".join(name.format(show(shared[key])) for key, name in names.items() if key in shared)
