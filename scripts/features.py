"""The features of a fit, each as a change to one tiny problem.

tests/model/test_pairs.py takes every pair of them, and `scripts.combinations` calibrates random combinations. A new
feature joins both by a line in FEATURES. If it changes the likelihood, `scripts.oracle` must learn it too.
A learner has an oracle of its own, and tests/model/test_learner_pairs.py gives it each of them.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

MODEL = {
    "utility": "a * time ** logistic(b) + b * prize",
    "bias": "0.3 * b * (action == 'near')",
    "parameters": {"a": "normal(0, 1)", "b": "normal(0, 1)"},
}
TOTAL = {
    "total": "prize > 0",
    "utility": "a * time + b * log(1 + total)",
    "parameters": {"a": "normal(0, 1)", "b": "normal(0, 1)"},
}
FEATURES: dict[str, dict[str, Any]] = {  # keys of `irlx.fit`, or fields of `Case`
    "rewards by pair": {"reward": "state_action"},
    "rewards by state": {"reward": "state"},
    "soft_bellman": {"agent": "soft_bellman"},
    "free eta": {"eta_prior": {"name": "gamma", "shape": 4.0, "scale": 0.25}},
    "own prior": {"prior": {"name": "student_t", "df": 5.0, "loc": -0.3, "scale": 0.8}},
    "present bias": {"present_bias": "infer"},
    "unknown gamma": {"gamma": "infer"},
    "gamma 1": {"gamma": 1.0},
    "destinations": {"destinations": True},
    "horizon": {"horizon": 4},
    "tasks": {"tasks": 2},
    "memory": {"memory": "action"},
    "logs": {"decisions": "logs"},
    "choices": {"decisions": "choices"},
    "normal population": {"population": "normal"},
    "correlated population": {"population": "correlated"},
    "separate subjects": {"population": "separate"},
    "covariates": {"covariates": True},
    "types per subject": {"types": 2, "types_per": "subject"},
    "types per episode": {"types": 2, "types_per": "episode"},
    "types per step": {"types": 2, "types_per": "step"},
    "comparisons": {"comparisons": True},
    "comparisons alone": {"comparisons": True, "decisions": None},
    "ties": {"comparisons": True, "ties": True},
    "holdout": {"holdout": True},
    "lapse": {"lapse": "infer"},
    "maxent": {"method": "maxent"},
    "written model": {"model": MODEL},
    "total": {"model": TOTAL, "horizon": 4},
    "hyperbolic": {"discount": "hyperbolic"},
    "sophisticated": {"discount": "hyperbolic", "sophisticated": True, "horizon": 4},
    "epsilon_greedy": {"agent": "epsilon_greedy"},
}


class Refusal(NamedTuple):
    feature: str
    others: tuple[str, ...]  # any of which it cannot go with
    reason: str
    says: str  # a pattern for the message


TYPES = ("types per subject", "types per episode", "types per step")
POPULATIONS = ("normal population", "correlated population", "separate subjects")
SHARED = ("unknown gamma", "present bias", "lapse")
DISCOUNTS = ("hyperbolic", "sophisticated")
REFUSALS = (
    Refusal(
        "choices",
        (
            "present bias",
            "unknown gamma",
            "gamma 1",
            "horizon",
            "memory",
            "comparisons",
            "ties",
            "total",
            *DISCOUNTS,
        ),
        "Nothing comes before or after a one-step choice, so there is no future and no path",
        "nothing follows a choice",
    ),
    Refusal(
        "choices",
        ("destinations", "tasks"),
        "Each occasion has its own menu and features, and a label of it bears on no choice",
        "never varies within an occasion",
    ),
    Refusal(
        "choices",
        ("rewards by pair", "rewards by state"),
        "The table's columns are features, and an occasion occurs only once",
        "asks for a table of rewards",
    ),
    Refusal(
        "separate subjects",
        (*TYPES, "covariates", "comparisons", "ties", *SHARED),
        "Separate subjects share nothing: no types, no mean, and no gamma, bias, lapse or eta_ratio",
        "population=separate",
    ),
    Refusal(
        "logs",
        ("destinations",),
        "Logs do not say which steps are possible, and so which can reach a place",
        "needs --transitions",
    ),
    Refusal(
        "comparisons alone",
        ("soft_bellman", "present bias", "destinations", "written model", "epsilon_greedy", *DISCOUNTS),
        "These describe how actions are chosen, and none are",
        "only comparisons|column 'destination'",
    ),
    Refusal(
        "comparisons alone", ("types per step",), "No step follows another, so no type switches", "2 steps"
    ),
    Refusal(
        "written model",
        ("rewards by pair", "rewards by state", "own prior"),
        "Its formula is the reward, and each of its parameters has a prior",
        "would be ignored",
    ),
    Refusal(
        "total",
        ("rewards by pair", "rewards by state", "own prior"),
        "Its formula is the reward, and each of its parameters has a prior",
        "would be ignored",
    ),
    Refusal(
        "hyperbolic",
        ("gamma 1", "unknown gamma", "destinations"),
        "With loops and a gamma that may be 1, the sum over the lags has no end",
        "would still matter",
    ),
    Refusal(
        "epsilon_greedy",
        ("free eta", "lapse", "maxent"),
        "Its epsilon takes the place of eta and is a lapse, and its likelihood is flat",
        "epsilon",
    ),
    Refusal(
        "maxent",
        ("free eta", "own prior"),
        "A maximum of the likelihood has no prior, and cannot tell eta from the weights' scale",
        "would be ignored",
    ),
    Refusal(
        "maxent",
        (*TYPES, *POPULATIONS, "covariates", "comparisons", "comparisons alone", "ties", *SHARED),
        "It is a specialist, for the weights of one agent's choices",
        "hmc",
    ),
)


@dataclass(frozen=True)
class Case:
    """By default, one agent's paths at gamma 0.9, with known transitions and two features of the reward."""

    keys: dict[str, Any] = field(default_factory=dict)  # of `irlx.fit`, besides its tables
    decisions: str | None = "demos"  # or "logs", which come with no transitions, or "choices"
    destinations: bool = False
    tasks: int = 1
    covariates: bool = False
    comparisons: bool = False
    ties: bool = False
    holdout: bool = False

    @classmethod
    def of(cls, names: Iterable[str], **keys: Any) -> "Case":
        """`keys` hold unless a feature sets them."""
        changes = keys | {key: value for name in names for key, value in FEATURES[name].items()}
        own = {key: changes.pop(key) for key in cls.__annotations__ if key in changes}
        has_default = own.get("destinations") or own.get("decisions") == "choices"
        return cls(({} if has_default else {"gamma": 0.9}) | changes, **own)

    @property
    def is_written(self) -> bool:
        """Whether the fit has a written model, though perhaps with no file."""
        several, learns = self.population or self.types > 1, self.keys.get("agent") == "learner"
        return bool({"model", "discount"} & self.keys.keys() or learns or (self.is_greedy and several))

    @property
    def is_greedy(self) -> bool:
        return self.keys.get("agent") == "epsilon_greedy"

    @property
    def has_total(self) -> bool:
        return "total" in self.keys.get("model", ())

    @property
    def types(self) -> int:
        return self.keys.get("types", 1)

    @property
    def types_per(self) -> str | None:
        return self.keys.get("types_per")

    @property
    def population(self) -> str | None:
        return self.keys.get("population", "normal" if self.covariates and self.types == 1 else None)

    @property
    def has_subjects(self) -> bool:
        chains = self.types_per == "step" and self.decisions == "choices"  # else there would be just one
        return bool(self.population or self.covariates or self.types_per == "subject" or chains)


def compatible(names: Iterable[str]) -> bool:
    """Features that set the same key are alternatives."""
    return not any(FEATURES[a].keys() & FEATURES[b].keys() for a, b in combinations(names, 2))


def refusal(names: Collection[str]) -> Refusal | None:
    return next((x for x in REFUSALS if x.feature in names and not set(x.others).isdisjoint(names)), None)


PAIRS = [pair for pair in combinations(FEATURES, 2) if compatible(pair)]
