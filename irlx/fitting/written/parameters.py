"""Give each name of a model file its meaning in a study, and each parameter its prior."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

from irlx.data.features import position
from irlx.data.labels import key
from irlx.data.mdp import PREVIOUS, folded
from irlx.data.study import Study
from irlx.errors import InputError, suggestion
from irlx.fitting.written import learner
from irlx.model.assumptions import Model
from irlx.model.priors import Beta, Gamma, Normal, StudentT
from irlx.model.priors.half_t import DF
from irlx.model.priors.standard import NORMAL
from irlx.model.rewards import Family
from irlx.model.utility import tabular_keys, weight_rows
from irlx.model.written.basis import bias_keys
from irlx.model.written.columns import KEYS, TOTAL, Columns
from irlx.model.written.declared import LINKS, Declared, ModelFile, Prior
from irlx.model.written.formula import Formula, Step
from irlx.model.written.model import OF_AGENT, Parameter, Role
from irlx.text import listed, short

MOST_REWARDS = 1000
# On their links' scales, the usual priors are close to uniform, to Beta(1, 9) and to half-t(4).
UNIFORM = {"link": "logit", "loc": 0.0, "scale": 1.55, "df": 7.0}
USUAL: dict[str, dict[str, Any]] = {
    "gamma": UNIFORM,
    "present_bias": UNIFORM,
    "eta": {"link": "log", "loc": 0.0, "scale": 1.0},
}
USUAL |= {
    "lapse": {"link": "logit", "loc": -2.7, "scale": 1.3},
    "eta_ratio": {"link": "log", "loc": -0.4, "scale": 1.2},
    "nu": {"link": "log", "loc": -0.4, "scale": 1.2},
    "k": {"link": "log", "loc": -1.0, "scale": 2.0},
    "initial": {"link": "identity", "loc": 0.0, "scale": 1.0},
}
USUAL |= dict.fromkeys(("epsilon", "rate", "rate_down", "trace", "planning", "forgetting"), UNIFORM)
BOUNDS = {"eta": "above 0", "eta_ratio": "above 0", "gamma": "from 0 to 1", "lapse": "from 0 to below 1"}
BOUNDS |= {"k": "from 0 up", "nu": "above 0"} | dict.fromkeys(learner.DEFAULTS, "from 0 to 1")


def _like_beta(prior: Beta) -> dict[str, Any]:
    """With the moments of its logit."""
    loc, scale = np.subtract(*digamma([prior.a, prior.b])), polygamma(1, [prior.a, prior.b]).sum() ** 0.5
    return UNIFORM if prior == Beta() else UNIFORM | {"loc": float(loc), "scale": float(scale), "df": NORMAL}


def row_keys(file: ModelFile, study: Study, family: Family) -> tuple[str, ...]:
    """Of the rows that have a utility."""
    root, utility = study.mdp.root, file.formulas.get("utility")
    names = (
        name for place in ("utility", TOTAL) if place in file.formulas for name in file.formulas[place].names
    )
    named = {key(file.aliases.get(name, name)) for name in names}
    wanted = {"task"} if root.tasks else set()
    if study.features:
        wanted |= set(study.features.keys)
    elif utility:
        wanted |= {*(name for name in PREVIOUS if name in root.context), "state", "action"}
        wanted |= {"next_state"} if "nextstate" in named else set()
    else:
        wanted |= set(tabular_keys(root, family))
    for name in (name for name in ("action", "next_state") if key(name) in named and name not in wanted):
        raise InputError(f"{file.name}, utility: to name `{name}`, the features need that column.")
    return tuple(name for name in KEYS if name in wanted)


class Resolver:
    """`unread` are the columns that the tables have, and that no name matched."""

    def __init__(
        self, file: ModelFile, study: Study, family: Family, unread: Collection[str], model: Model
    ) -> None:
        self.file, self.study, self.family, self.formulas = file, study, family, file.formulas
        self.keys, self.unread = row_keys(file, study, family), unread
        root, self.typical, self.levels = study.mdp.root, dict[str, float](), dict[str, tuple[str, ...]]()
        self.columns = Columns(root, study.features, self.keys, file.aliases)
        self.of_bias = Columns(root, study.features, bias_keys(self.keys, study.mdp), file.aliases)
        self.extra: dict[str, Any] = {x.name: "infer" for x in model.behaviour if x.name not in OF_AGENT}
        if model.learns:
            self.columns = learner.with_experience(self.columns, study)
            self.of_bias = learner.with_experience(self.of_bias, study, habits=True)
            self.extra = {
                x: usual for x, usual in learner.DEFAULTS.items() if x != "rate_down" or x in file.parameters
            }
        self.extra |= {"nu": "infer"} if study.comparisons and study.comparisons.tie is not None else {}
        self.weights = self._weights()
        self.of_agent = [*self.extra, *OF_AGENT]
        self.declared = {self._spelled(name): one for name, one in file.parameters.items()}
        for place, formula in self.formulas.items():
            self._check(formula, place)
        if file.total:
            self._check_total()
        used = {
            name for place, one in self.formulas.items() if place in ("utility", "bias") for name in one.names
        }
        self.own = [name for name in self.declared if name not in (*self.weights, *self.of_agent)]
        for name in (name for name in self.own if name not in used):
            hint = suggestion(name, [*self.weights, *used, *self.of_agent[:-1]])
            raise self.error(
                f"parameters.{short(name)}",
                f"it is never used: no formula names it, and it is no weight. {hint}",
            )

    def error(self, place: str, cause: str) -> InputError:
        if self.file.name == "--set":
            return InputError(f"--set {place.removeprefix('parameters.')}: {cause}")
        return InputError(f"{self.file.name}, {place}: {cause}")

    def _spelled(self, name: str) -> str:
        return self.weights[j] if (j := position(name, self.weights)) >= 0 else name

    def lacking(self, name: str, place: str, what: str, also: Collection[str] = ()) -> InputError:
        if name in self.file.aliases:
            return InputError(f"No table has a column for --column {name}={self.file.aliases[name]}.")
        known = {*self.columns.names, *self.unread, *also}
        advice = f"If yours has another name, pass --column {name}=NAME."
        return self.error(place, f"{short(name)!r} is {what}. {suggestion(name, known)} {advice}")

    def expanded(self, name: str, columns: Columns) -> list[str]:
        """A column of numbers, or each level of text but the base."""
        if not (levels := columns.levels(name)):
            return [name]
        self.levels[name] = tuple(levels)
        return [f"{name}={level}" for level in levels[1:]]

    def _weights(self) -> list[str]:
        """With no utility, of each feature that `by` and `bias` do not name."""
        found = []
        for place, formula in self.formulas.items():
            columns = self.of_bias if place == "bias" else self.columns
            for name in formula.weighted:
                if name not in columns or place.startswith("report"):
                    raise self.lacking(name, place, "no column, which `linear` needs")
                found += self.expanded(name, columns)
        if self.file.utility is None and (features := self.study.features):
            others = [*self.file.varied_by, *(self.formulas["bias"].names if self.file.bias else ())]
            others = [key(self.file.aliases.get(name, name)) for name in others]
            if not (
                own := [
                    x
                    for x in features.names
                    if key(x) not in others and key(x.partition("=")[0]) not in others
                ]
            ):
                raise self.error(
                    "utility", "there is none, and `by` and `bias` name every feature. Write one."
                )
            found[:0] = own
        return list(dict.fromkeys(found))

    def _check(self, formula: Formula, place: str) -> None:
        reports, columns = place.startswith("report"), self.of_bias if place == "bias" else self.columns
        self.number(formula, place, columns)
        measured = _measured(formula)
        for name in formula.names:
            if self.file.total and name == TOTAL and place in ("utility", TOTAL):
                continue
            is_parameter = name in self.declared and name not in self.weights
            if reports and not (
                is_parameter or name in measured or name in self.of_agent or position(name, self.weights) >= 0
            ):
                hint = suggestion(name, [*self.declared, *self.weights, *self.of_agent])
                raise self.error(place, f"{short(name)!r} is no parameter. {hint}")
            if not reports and name in self.of_agent:
                acts = "multiplies the utility already" if name == "eta" else "is the agent's own parameter"
                raise self.error(
                    place, f"{name} {acts}. Leave it out of the formula, or give yours another name."
                )
            if not reports and is_parameter and name in columns:
                raise self.error(
                    place,
                    f"{short(name)!r} is both a parameter and a column. Rename the parameter or, to give the "
                    f"column a weight, write linear({name}).",
                )
            if not (reports or is_parameter or name in columns):
                if name in self.columns:
                    raise self.error(
                        place, f"{short(name)!r} depends on next_state, which no choice can know."
                    )
                raise self.lacking(name, place, "neither a column nor a declared parameter", self.declared)
        for name, label in (step.value for step in formula.steps if step.operation == "is"):
            if name not in columns or not columns.equals(name, label).any():
                known = name in columns and columns.levels(name)
                raise self.error(
                    place,
                    f"{name} is never {short(label)!r}." + (f" It has {listed(known)}." if known else ""),
                )

    def _check_total(self) -> None:
        total, utility = self.formulas[TOTAL], self.formulas.get("utility")
        if not (utility and TOTAL in utility.names):
            raise self.error(TOTAL, "it is never used: the utility does not name `total`.")
        if TOTAL in (*self.declared, *_measured(utility)):
            raise self.error(TOTAL, "it is the running total, so it is no parameter, and has no `typical`.")
        if total.weighted or _measured(total) or self.declared.keys() & set(total.names):
            raise self.error(
                TOTAL, "it must be a formula of columns alone. Parameters belong in the utility."
            )

    def number(self, formula: Formula, place: str, columns: Columns) -> Any:
        """Its value, with NaN for any parameter. It keeps each `typical`: the median size of what is not 0."""

        def leaf(step: Step, *operands: Any) -> Any:
            if step.operation == "name" and step.value in _measured(formula):
                if step.value not in columns:
                    raise self.lacking(step.value, place, "no column, which `typical` needs")
                return columns.number(step.value)
            if step.operation == "is" and step.value[0] in columns:
                return columns.equals(*step.value)
            if step.operation != "typical":
                return np.nan
            if not np.isfinite(sizes := np.abs(np.concatenate([np.ravel(x) for x in operands]))).all():
                raise self.error(place, f"typical({short(step.value, 60)}) is not finite.")
            return self.typical.setdefault(
                step.value, float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
            )

        return formula.evaluate(leaf) if _measured(formula) or place.startswith("parameters") else None

    def _constant(self, formula: Formula, place: str, least: float = -np.inf) -> float:
        value = self.number(formula, place, self.columns)
        if np.ndim(value) or not least < value < 1e100:
            wanted = "a number" + f" above {least:g}" * (least > -np.inf)
            raise self.error(
                place,
                f"each argument must be finite, and a scale or df above 0. Write {wanted}, or a formula "
                "of typical(COLUMN).",
            )
        return float(value)

    def parameter(self, name: str, role: Role, usual: dict[str, Any]) -> Parameter:
        """With the `usual` fields, where the file says nothing."""
        one, place = self.declared.get(name, Declared()), f"parameters.{short(name)}"
        fields: dict[str, Any] = {"df": NORMAL, "tails": NORMAL, "scale": 0.0} | usual
        if isinstance(one.prior, Prior):
            *df, loc, scale = one.prior.arguments
            fields = {
                "link": LINKS[one.prior.family],
                "loc": self._constant(loc, place),
                "range": one.range or (0, 1),
            }
            fields |= {
                "scale": self._constant(scale, place, 0),
                "df": self._constant(df[0], place, 0) if df else NORMAL,
            }
        elif one.prior is not None:
            fields = {
                "link": USUAL[name]["link"] if role == "agent" and one.value is None else "identity",
                "scale": 0.0,
            }
            fields["loc"] = Parameter(name=name, role="agent", loc=0, **fields).linked(one.prior)
        elif "loc" not in usual:
            raise self.error(place, "give it a prior, such as normal(0, 1), or a number that fixes it.")
        if not np.isfinite(fields["loc"]):
            raise self.error(place, "to vary, it must lie inside its range.")
        fields["spread"] = (
            self._constant(one.spread, f"{place}.spread", 0) if one.spread else fields["scale"] or 1.0
        )
        return Parameter(name=name, role=role, **fields)

    def _of_agent(self, name: str, value: float | None, model: Model) -> Parameter:
        """Its `value` is None if the keys say to infer it."""
        one, usual = self.declared.get(name, Declared()), USUAL[name] | {"default": True}
        if name == "eta" and isinstance(prior := model.eta_prior, Gamma):  # the moments of its logarithm
            usual |= {
                "loc": float(digamma(prior.shape) + np.log(prior.moments()[0] / prior.shape)),
                "scale": float(polygamma(1, prior.shape)) ** 0.5,
            }
        varies = one.by is not None and any(one.by)
        if name == "epsilon" and isinstance(noise := model.noise.prior, Beta):
            usual |= _like_beta(noise)
        # Eta may vary round its fixed value. The others have no link's value at 0 or 1.
        if value is not None and not one.inferred and (name == "eta" or not varies):
            usual = {"link": "log", "loc": np.log(value)} if varies else {"loc": value}
        found = self.parameter(name, "agent", usual)
        ends = found.natural(
            np.array([-np.inf, np.inf]) if found.scale or varies else np.array([found.loc] * 2)
        )
        open_ends, most = bool(found.scale or varies), np.inf if USUAL[name]["link"] == "log" else 1
        wrong = not open_ends and not BOUNDS.get(name, "").startswith("from 0") and ends[0] == 0
        if name != "initial" and (ends[0] < 0 or ends[1] > most or wrong or (name, ends[0]) == ("lapse", 1)):
            family = "lognormal" if most > 1 else "logitnormal"
            raise self.error(
                f"parameters.{name}",
                f"it must lie {BOUNDS.get(name, 'above 0, up to 1')}. Give it such a number, or a {family} prior.",
            )
        return found

    def parameters(self, model: Model, gamma: float, own_prior: bool) -> list[Parameter]:
        """`model` has what the keys say. Weights with the default prior get their scales later."""
        prior = model.prior
        usual: dict[str, Any] = {"loc": 0.0, "scale": 1.0, "df": DF, "tails": DF, "default": True}
        tabular = self.file.utility is None and not self.study.features
        if tabular and isinstance(prior, Beta):
            usual = _like_beta(prior) | {"tails": DF}
        elif own_prior or tabular:
            if not isinstance(prior, Normal | StudentT):
                raise InputError(
                    f"prior={prior.name} cannot go with {self.file.name}. Use normal or student_t, or give a weight "
                    "its own prior in a model file."
                )
            usual = {"loc": prior.loc, "scale": prior.scale, "df": getattr(prior, "df", NORMAL), "tails": DF}
        if (
            own_prior
            and not tabular
            and all(self.declared.get(name, Declared()).prior is not None for name in self.weights)
        ):
            raise InputError(
                "prior would be ignored: each parameter of this model has its own. Leave it out."
            )
        found = []
        if tabular:
            rows = folded(weight_rows(self.study, self.family))
            if len(rows) > MOST_REWARDS:
                raise InputError(
                    f"{self.file.name} can go with at most {MOST_REWARDS:,} tabular rewards, and there are "
                    f"{len(rows):,}. Give features, or write a utility."
                )
            names = (
                f"reward of {state} {action}".strip()
                for state, action in zip(rows["state"], rows["action"], strict=True)
            )
            found = [
                Parameter(
                    name=name,
                    role="reward",
                    spread=usual["scale"] if "link" in usual else prior.moments()[1],
                    **usual,
                )
                for name in names
            ]
        found += [self.parameter(name, "weight", usual) for name in self.weights]
        found += [self.parameter(name, "formula", {}) for name in self.own]
        lapse = next((one.value for one in model.responses), 0.0)
        both = self.study.comparisons and len(self.study.decisions.pair)
        eta = "infer" if isinstance(model.eta_prior, Gamma) else model.eta_prior.moments()[0]
        if model.noise.name != "eta":
            if "eta" in self.declared and self.declared["eta"].value is None and not self.study.comparisons:
                raise self.error(
                    "parameters.eta", f"agent={model.agent.name} has no eta. Fix it, with --set eta=1."
                )
            eta = 1.0
        given = *self.extra.values(), eta, model.present_bias, model.gamma or gamma, lapse
        if "eta_ratio" in self.declared and not both:
            raise self.error(
                "parameters.eta_ratio", "it is never used: it needs both choices and comparisons."
            )
        return found + [
            self._of_agent(name, None if x == "infer" else float(x), model)
            for name, x in zip(self.of_agent, (*given, "infer" if both else 1.0), strict=True)
        ]


def _measured(formula: Formula) -> set[str]:
    """The names inside `typical`."""
    inside: set[int] = set()
    for i, step in reversed(list(enumerate(formula.steps))):
        inside |= set(step.operands) if step.operation == "typical" or i in inside else set()
    return {step.value for i, step in enumerate(formula.steps) if i in inside and step.operation == "name"}
