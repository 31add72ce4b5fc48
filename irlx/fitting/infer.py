"""`fit`: from tables or arrays to an answer."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from threadpoolctl import threadpool_limits

from irlx.data.coding import Coding
from irlx.data.labels import as_list
from irlx.data.mdp import MDP
from irlx.data.memory import Memory
from irlx.data.unroll import check_endings, unrolled_study
from irlx.envs.scenario import TabularFamily
from irlx.errors import InputError
from irlx.files.elicited import Elicited
from irlx.files.inputs import Tables, read_study, refuse_beside_choices
from irlx.files.model_file import ModelSource
from irlx.files.naming import Named
from irlx.files.table import Source, Sources
from irlx.fitting.assemble import assemble
from irlx.fitting.choose_gamma import choose_gamma
from irlx.fitting.choose_variation import MOST_TYPES, check_served, choose_variation
from irlx.fitting.prepare import Recipe, estimate, refuse_ignored
from irlx.fitting.progress import progress_bar
from irlx.fitting.relative import Reference
from irlx.fitting.result import Fit
from irlx.fitting.written.keys import with_model_file
from irlx.fitting.written.learner import check_learner, refuse_beside_learner
from irlx.fitting.written.scales import with_default_scales
from irlx.fitting.written.terms import resolve
from irlx.mdp.planner import check_gamma
from irlx.methods import METHODS, Method, refusal_of
from irlx.model.agents import AGENTS
from irlx.model.agents.epsilon_greedy import EpsilonGreedy
from irlx.model.config import PARTS, Spec, build, build_model, fields_of
from irlx.model.demands import DESTINATIONS, HORIZON, ROUTES, TASKS, UNDISCOUNTED
from irlx.model.discounting import Discount
from irlx.model.geometry.surface import can_share_network
from irlx.model.outline import Outline
from irlx.model.population import Kind
from irlx.model.rewards import Family
from irlx.model.specification import FEATURE_MODEL, ITEM_MODEL, TABULAR_MODEL, Specification, as_model
from irlx.model.types import Per
from irlx.model.written.declared import ModelFile
from irlx.settings import Settings

HMC_UP_TO = 1000  # rewards by pair


class Seeded(Settings):
    seed: int = Field(0, ge=0)


class _Scalars(Seeded):
    gamma: float | Literal["infer"] | None
    horizon: int | None = Field(ge=1)
    memory: Memory
    types: int = Field(ge=1, le=MOST_TYPES)
    types_per: Per | None
    reward: Family | None
    population: Kind | None
    threads: int | None = Field(ge=1)


def fit(
    transitions: Source | MDP | None = None,
    demos: Sources | None = None,
    *,
    counts: ArrayLike | None = None,
    features: Source | NDArray[Any] | None = None,
    choices: Sources | None = None,
    comparisons: Sources | None = None,
    paths: Sources | None = None,
    options: Source | None = None,
    answers: str | os.PathLike[str] | None = None,
    subjects: Source | None = None,
    model: ModelSource | None = None,
    set: Mapping[str, float] | None = None,
    holdout: Source | None = None,
    terminal: Iterable[str | int] = (),
    independent: bool = False,
    columns: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
    missing: Iterable[str | float] = (),
    not_missing: Iterable[str | float] = (),
    constants: bool = False,
    category: Iterable[str] = (),
    base: Mapping[str, str | int] | None = None,
    covariate: Iterable[str] = (),
    opt_out: str | int | None = None,
    drop_incomplete: bool = False,
    gamma: float | Literal["infer"] | None = None,
    horizon: int | None = None,
    reward: TabularFamily | Literal["features"] | None = None,
    method: Spec = None,
    agent: Spec = None,
    prior: Spec = None,
    eta_prior: Spec = None,
    present_bias: float | Literal["infer"] | None = None,
    discount: Discount | None = None,
    sophisticated: bool | None = None,
    lapse: float | Literal["infer"] | None = None,
    memory: Memory | None = None,
    types: int | None = None,
    types_per: Per | None = None,
    population: Kind | None = None,
    reference: str | int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Fit:
    """Infer the reward behind demonstrations.

    Bad input raises InputError, and a fit that did not converge issues a ConvergenceWarning.
    Each table is a DataFrame, or the path of a CSV, Parquet, Excel, Stata or SPSS file. `demos`, `choices`,
    `comparisons`
    and `paths` may be lists of those, which are stacked.

    Args:
        transitions: `state, action, next_state, probability` and perhaps `terminated` or `task`; or an MDP from
            `from_arrays` or `from_gym`; or None, to estimate them from `demos`.
        demos: `state, action` in time order, and perhaps `episode`, `subject`, `task`, `destination`, `count`
            or `chosen`. With no transitions, also `next_state` and `terminated`.
        counts: in place of `demos`, how often each action was chosen, as counts[state, action].
        features: `state`, perhaps `action` and `task`, and a column for each feature; or an array indexed
            [state, feature] or [state, action, feature]. The reward is then linear in them.
        choices: in place of all the above, one-step choices: `state, action, chosen`, perhaps `subject`, `available`
            or `count`, and a column for each feature. `rank` or `count` may stand for `chosen`. Or a row for each
            occasion, with the `chosen` label and columns such as `price.bus`.
        comparisons: `better, worse` or `first, second, winner`, and perhaps `subject` or `count`. Alone, they are of
            plain items. With `paths`, they go beside `demos` or in their place.
        options: `option`, and a column for each feature of those items.
        answers: in place of all those, a folder of `irlx elicit`. Its settings hold unless they are given here.
        paths: `episode, state, action` and perhaps `task`: the paths that `comparisons` names by their episodes.
        subjects: `subject`, and a column for each covariate. Text makes groups, and numbers make slopes. They
            shift a population's mean, and predict any types.
        model: a model file, the name of a ready model, or a dict like such a file: a `utility`, a `bias`,
            `parameters` with their priors and what they vary by, a `report`, and any of the keys from `gamma` on.
        set: parameters to fix, as in {"rho": 1}.
        holdout: further demonstrations or choices, to score the fit on.
        terminal: the states of a transitions table at which episodes end.
        independent: the rows of `demos` and `holdout` are separate decisions, not paths.
        columns: your names for our columns, as in {"state": "chid"}, in every table that has them.
        ignore: columns to leave out of every table.
        missing: codes for a missing value, as in [-99, "None"], or "age=99" for one column.
        not_missing: real values that look like such codes.
        constants: give each option of `choices` a constant.
        category: columns of numbers that are codes for categories.
        base: the level that the others are compared with, as in {"brand": "dannon", "action": "bus"}.
        covariate: columns of `choices` that describe the person. They shift a population's mean or, with none, give
            each constant a slope.
        opt_out: the label of choosing none, which gets a constant and features of 0.
        drop_incomplete: leave out the subjects, or the occasions of `choices`, that lack a value.
        gamma: the agent's discount: from 0 to 0.999999, 1 where episodes end, or "infer". By default it is
            inferred with `features`, 0.95 without them, 0 with `choices`, and 1 with
            destinations, a `total` or a hyperbolic discount.
        horizon: the most decisions in an episode, which the agent knows.
        reward: without features, "state_action" (the default) or "state".
        method, agent, prior, eta_prior: a name, a dict such as {"name": "hmc", "chains": 8}, or a built one.
            The method is "hmc" by default, and "forest" for over 1,000 rewards by pair where that can serve.
            A setting that the method would ignore is refused. With agent="learner", `demos` may have a `block`, and
            the outcomes that the model's utility names.
        present_bias: the agent's extra discount on all of the future, or "infer". By default 1.
        discount: "exponential" by default; or "hyperbolic", with a rate `k` that is inferred.
        sophisticated: whether an agent with that discount, or with present bias, foresees its later self.
        lapse: the chance that the agent picks any option at random, or "infer". By default 0.
        memory: "none" by default; "state" or "action", if the agent's state includes the previous one.
        types: how many hidden types there are, each with a reward of its own. By default 1.
        types_per: "subject" (the default with a `subject` column), "episode" (otherwise) or "step".
        population: with a `subject` column, "normal" (the default), "correlated", "pooled" or "separate".
            With types the default is "pooled", and a population lies inside each type.
        reference: a feature to report the weights as ratios to, or a state to report rewards as differences from.
        threads: chains run at once; all cores by default. It changes no result.
        progress: show it on standard error.
    """
    return _fit(*with_model_file(_with_answers(locals())))


def _with_answers(given: dict[str, Any]) -> dict[str, Any]:
    if given["answers"] is None:
        return given
    found = Elicited.read(given["answers"], given["model"] is None)
    if given["model"] is not None:
        found.keys.pop("columns", None)
    if fields_of(AGENTS, given["agent"]).get("name") == "learner":
        raise InputError("agent=learner cannot go with --answers: a question has no outcome to learn from.")
    keys = {key: x for key, x in found.keys.items() if given[key] is None and key != "columns"}
    columns = {**found.keys.get("columns", {}), **(given["columns"] or {})}
    return given | keys | {"answers": found, "columns": columns}


def _fit(arguments: dict[str, Any], file: ModelFile | None) -> Fit:
    checked = _Scalars.parse({key: arguments[key] for key in _Scalars.model_fields})
    arguments |= {"named": False, "learns": False, "myopic": False, "coding": None}
    items = Tables(*(arguments[key] for key in Tables._fields)).has_items
    asked: Elicited | None = arguments["answers"]
    one_step = arguments["choices"] is not None or items or bool(asked and asked.one_step)
    bias = arguments["present_bias"]
    reference = arguments["reference"]
    if one_step:
        refuse_beside_choices(
            {f"gamma={arguments['gamma']}": checked.gamma or None, "horizon": checked.horizon}
            | {
                "present_bias": None if bias == 1 else bias,
                "memory": None if checked.memory == "none" else checked.memory,
                "discount=hyperbolic": arguments["discount"] == "hyperbolic" or None,
                "a `total`": file and file.total,
            },
            items,
        )
    if isinstance(checked.gamma, float):
        check_gamma(checked.gamma)
    formula = bool(file and file.utility is not None)
    if formula and checked.reward:
        raise InputError(f"reward={checked.reward} would be ignored: the model has a utility. Leave it out.")
    described = any(arguments[key] is not None for key in ("features", "choices", "options"))
    family = family_of(checked.reward, described or formula or bool(asked and asked.study.features))
    if items and (checked.reward == "state" or (formula and arguments["options"] is None)):
        raise InputError(
            "Each plain item has a utility of its own. For any other kind, give their features with --options."
        )
    fields = fields_of(METHODS, arguments["method"])
    named = build(METHODS, fields) if "name" in fields else None  # a mistake need not wait for the files
    model = build_model(
        arguments, FEATURE_MODEL if family == "features" else ITEM_MODEL if items else TABULAR_MODEL
    )
    explicit = [key for key in (*PARTS, "present_bias") if arguments[key] and arguments[key] != 1]
    explicit += [response.name for response in model.responses] + ["discount"] * bool(model.discounting)
    if arguments["sophisticated"] and not model.discounting:
        raise InputError(
            "sophisticated would be ignored: it needs discount=hyperbolic or a present_bias. Leave it out."
        )
    if model.responses and isinstance(model.agent, EpsilonGreedy):
        raise InputError("lapse cannot go with agent=epsilon_greedy, whose epsilon is a lapse. Leave it out.")
    if model.learns:
        refuse_beside_learner(arguments, model)
    arguments |= dict(checked) | {"named": checked.types > 1 or model.learns}
    arguments |= {"learns": model.learns, "myopic": checked.gamma == 0, "coding": _coding(arguments, named)}
    tables, own_prior = Tables(*(arguments[key] for key in Tables._fields)), "prior" in explicit
    with (
        progress_bar(str(fields.get("name", "fit")), arguments["progress"]) as show,
        threadpool_limits(1, "blas"),
    ):
        study = read_study(
            tables,
            report := partial(show, 0, 1),
            naming := tables.naming(file and Named.of(file, file.varied_by, file.columns)),
        )
        unused = [key for key in explicit if key in ("agent", "present_bias", "discount")] + ["bias"] * bool(
            file and file.bias
        )
        if unused and not len(study.decisions.pair):
            raise InputError(
                f"{unused[0]} would be ignored: it describes choices, and there are only comparisons. Leave it out."
            )
        varying = (checked.population, checked.types, checked.types_per, named)
        given = 0.0 if one_step else checked.gamma
        greedy = isinstance(model.agent, EpsilonGreedy) and (not named or named.any_formula)
        if not file and (
            model.discounting or model.learns or (greedy and any(choose_variation(*varying, study)))
        ):
            # Only a written model lets their own parameters vary.
            file = ModelFile(str(model.discounting or f"agent={model.agent.name}"), None, None, {}, {}, {})
        rule = None
        if file:
            gamma, model = choose_gamma(given, study, checked.horizon, model, None, "pooled", file)
            written, variation, notes = resolve(file, study, family, model, gamma, own_prior, varying, naming)
            study, model = replace(study, notes=(*study.notes, *notes)), as_model(written, model.agent)
            if model.learns:
                check_learner(file, written, study)
            rule = written.rule(study.mdp, study.features)
        else:
            variation = choose_variation(*varying, study)
            gamma, model = choose_gamma(given, study, checked.horizon, model, named, variation.kind)
        may_share = not (study.comparisons or model.learns) and can_share_network(model, variation.classes)
        study = unrolled_study(
            study, checked.horizon, may_share and (not named or ROUTES in named.meets), rule
        )
        check_endings(study.mdp, 0.0 if model.learns else gamma)
        if model.written and (discounting := model.written.discounting):
            discounting.planner(study.mdp.planner(gamma), model.written.fixed("gamma") is None)
        basis, evidence = Specification(family, gamma, model, variation).parts_of(study)
        task = basis.family, study.mdp.dynamics.size, basis.n_weights
        demands = _demands(study.mdp, gamma)
        outline = Outline(model, *task, evidence, variation.population, demands, variation.types, gamma > 0)
        chosen = named or build(METHODS, {"name": _default_method(outline)} | fields)
        check_served(chosen, outline, study, gamma, checked.population)
        refuse_ignored(chosen, outline, explicit)
        yardstick = (
            None if reference is None else Reference.find(str(reference), study, family, model.written)
        )
        if (
            model.written
            and (written := with_default_scales(model.written, study, gamma, model, variation, report))
            != model.written
        ):
            basis, _ = Specification(
                family, gamma, model := as_model(written, model.agent), variation
            ).parts_of(study)
        scale = asked.scale if asked else None
        recipe = Recipe(
            family, gamma, model, variation, chosen, own_prior, checked.seed, scale, given is not None
        )
        setup, estimated = estimate(study, recipe, checked.threads, show, basis)
        found = assemble(study, recipe, setup, estimated, yardstick, show)
    found.warn_if_unconverged(4)
    return found


def _coding(arguments: dict[str, Any], method: Method | None) -> Coding:
    if not isinstance(bases := arguments["base"] or {}, Mapping):
        raise InputError('base must be a dict such as {"brand": "dannon"}.')
    categories, covariates = (
        tuple(str(x).strip() for x in as_list(arguments[key])) for key in ("category", "covariate")
    )
    opt_out = None if arguments["opt_out"] is None else str(arguments["opt_out"]).strip()
    pooled = (
        arguments["population"] == "pooled"
        or (method and not method.any_population)
        or "weight" in (arguments["columns"] or ())
    )
    return Coding(
        bool(arguments["constants"]),
        categories,
        {str(column): str(level) for column, level in bases.items()},
        covariates,
        opt_out,
        bool(arguments["drop_incomplete"]),
        bool(covariates and pooled and arguments["types"] == 1),
    )


def _demands(mdp: MDP, gamma: float) -> tuple[str, ...]:
    asked = {TASKS: mdp.tasks, DESTINATIONS: "destination" in mdp.context, HORIZON: mdp.horizon}
    asked |= {UNDISCOUNTED: gamma == 1, ROUTES: bool(mdp.routes)}
    return tuple(demand for demand, holds in asked.items() if holds)


def _default_method(outline: Outline) -> str:
    """Both sample the same posterior, but with many rewards by pair `hmc` can take hours and `forest` seconds."""
    many = outline.n_weights > HMC_UP_TO and not outline.population
    return "forest" if many and not refusal_of(METHODS.build("forest"), outline) else "hmc"


def family_of(reward: Family | None, has_features: bool) -> Family:
    if has_features and reward not in (None, "features"):
        raise InputError(
            f"reward={reward} asks for a table of rewards, but features were given. Drop one of them."
        )
    if reward == "features" and not has_features:
        raise InputError("reward=features needs --features.")
    return "features" if has_features else reward or "state_action"
