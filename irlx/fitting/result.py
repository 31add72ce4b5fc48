"""What a fit returns, and what can be asked of it."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irlx.analysis.belief import Belief
from irlx.analysis.changes import Changes
from irlx.analysis.policies import Policies
from irlx.analysis.predict import Prediction, predict
from irlx.analysis.recommend import Recommendation, recommend
from irlx.analysis.simulate import Sampling, simulate
from irlx.arrays import Floats
from irlx.data.mdp import MDP, folded
from irlx.data.study import Study
from irlx.display import Printed
from irlx.elicit.acquisition.questions import Kind
from irlx.elicit.ask import Request, ask
from irlx.errors import ConvergenceWarning, InputError
from irlx.files.naming import Named, Naming
from irlx.files.output import plain
from irlx.files.table import Source
from irlx.fitting.progress import progress_bar
from irlx.model.specification import Specification, from_format_2
from irlx.report.doubts import doubts
from irlx.report.prediction import forecast_text
from irlx.report.recommendation import recommendation_text

OF_TABLES = {"parameters", "population"}  # draws that are the rows of those tables
FORMAT_VERSION = 3  # of the files that a fit is saved as


def _table(name: str, doc: str) -> Any:
    """A property of a Fit: that table, or None."""
    return property(lambda fit: fit.tables.get(name), doc=doc)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printed):
    """The tables of a fit, in the user's labels and units. Printing it gives the answer in words."""

    tables: dict[str, pd.DataFrame]  # by the names of their files
    summary: dict[str, Any]  # plain values, fit for strict JSON
    draws: dict[str, Floats]  # each (chain, draw, ...); empty unless the method samples
    text: str
    stored: Study | None  # None for a folder of format 1, or with no data
    arrays: dict[str, Floats]  # any of `covariance`, `holdout` with a score for each row, and `shift.NAME`
    folder: str | None = None  # that it was loaded from

    rewards = _table("rewards", "state, action, mean, sd, q05, q95.")
    weights = _table("weights", "With features: feature, mean, sd, q05, q95, identified.")
    parameters = _table(
        "parameters", "parameter, mean, sd, q05, q95, identified. In a population, the typical subject's."
    )
    policy = _table("policy", "state, action, probability, p_optimal, visits, predicted.")
    population = _table("population", "With subjects: feature, term (`spread` or an effect), and so on.")
    subjects = _table("subjects", "With subjects: subject, feature, mean, sd, q05, q95.")
    groups = _table("groups", "With groups of subjects: their mean weights, and any ratios.")
    types = _table("types", "With types: each subject, episode or step, with type and probability.")
    shares = _table("shares", "With types: type, term (such as `share` or `duration`), and so on.")
    trials = _table(
        "trials", "Of a learner: each decision's utility, value, prediction_error and probability."
    )
    ranking = _table(
        "ranking", "Of plain items: each one's utility less their mean, its rank, and intervals."
    )
    transitions = _table("transitions", "If estimated: state, action, next_state, probability, observed.")
    relative = _table("relative", "With `reference`: weights as ratios to it, or rewards as differences.")
    centred = _table("centred", "If a shift is unidentified, with no `reference`: rewards less their mean.")

    @property
    def covariance(self) -> pd.DataFrame | None:
        """From `maxent`: of the weights or the rewards, labelled by feature, by state or by `state,action`.

        Of a written model, it is of the means and the effects on their links' scales.
        """
        if "covariance" not in self.arrays:
            return None
        if shared := self.summary.get("covariance"):
            return pd.DataFrame(
                self.arrays["covariance"], pd.Index(shared["labels"], name=shared["of"]), shared["labels"]
            )
        if self.summary.get("written") and (written := self.belief.written):
            owners = (written.parameters[term.parameter].name for term in written.terms)
            labels = [
                ": ".join([name, *term.columns]) for name, term in zip(owners, written.terms, strict=True)
            ]
            units = written.units * written.link_units(np.array(self.summary["estimate"]))
            return pd.DataFrame(
                self.arrays["covariance"] * np.outer(units, units), pd.Index(labels, name="parameter"), labels
            )
        if self.weights is not None:
            names = self.weights["feature"]
        elif self.summary["reward"] == "state":
            names = folded(self.rewards)["state"]
        else:
            names = (folded(self.rewards)["state"] + "," + self.rewards["action"]).rename("pair")
        return pd.DataFrame(self.arrays["covariance"], pd.Index(names), list(names))

    @property
    def converged(self) -> bool | None:
        """None for a method with nothing to converge."""
        return self.summary["converged"]

    @property
    def failed_checks(self) -> list[str]:
        return [check["name"] for check in self.summary["checks"] if not check["passed"]]

    @property
    def has_data(self) -> bool:
        """False once it has been saved without them."""
        return self.summary.get("has_data", True)

    @property
    def study(self) -> Study:
        if not self.has_data:
            raise InputError(
                f"{self.folder} was saved without its data, so it holds the estimates alone. Use the whole fit."
            )
        if self.stored is None:
            raise InputError(
                f"{self.folder} is a fit of format 1, which holds neither the transitions nor the data. "
                "Fit again with this version of irlx."
            )
        return self.stored

    @cached_property
    def belief(self) -> Belief:
        study, summary, table = self.study, self.summary, self.tables.get("weights", self.rewards)
        if table["mean"].isna().any() and not summary.get("written"):
            raise InputError(
                f"method={summary['method']} estimates no reward, so it predicts nothing. Use method=hmc."
            )
        stored = Specification.load(summary.get("model") or from_format_2(summary), study)
        family, gamma, model, variation = stored.family, stored.gamma, stored.model, stored.variation
        if summary.get("written"):
            estimate = {"weights": np.array(summary["estimate"], float)}
        else:
            estimate = {b.name: np.asarray(summary[b.name]) for b in (model.behaviour if model else ())}
            estimate |= {"nu": np.asarray(summary["nu"])} if summary.get("nu") else {}
            estimate["weights"] = variation.stacked(
                table["mean"].to_numpy().reshape(len(variation.labels), -1)
            )
        pooled = {name: x.reshape(-1, *x.shape[2:]) for name, x in self.draws.items()}
        pooled = {"weights" if name == "rewards" else name: x for name, x in pooled.items()}
        pooled = {
            name: x
            for name, x in pooled.items()
            if name not in ("log_likelihood", *self.tables.keys() & OF_TABLES)
        }
        errors = summary["errors"] or {}
        df = np.array(errors.get("weight_df") or errors["df"], float) if errors.get("df") else None
        covariance, seed = self.arrays.get("covariance"), summary["seed"]
        shifts = {key.removeprefix("shift."): x for key, x in self.arrays.items() if key.startswith("shift.")}
        return Belief(family, gamma, model, variation, study, estimate, pooled, covariance, df, seed, shifts)

    def warn_if_unconverged(self, depth: int = 3) -> None:
        if self.converged is False:
            name = self.folder or self.summary["method"]
            message = f"{name} did not converge: do not rely on this fit. Print it for the reason."
            warnings.warn(message, ConvergenceWarning, stacklevel=depth)

    def predict(
        self,
        transitions: Source | MDP | None = None,
        *,
        features: Source | NDArray[Any] | None = None,
        choices: Source | None = None,
        subject: str | int | None = None,
        set: Mapping[Any, float] | None = None,
        start: Source | None = None,
        terminal: Iterable[str | int] = (),
        columns: Mapping[str, str] | None = None,
        ignore: Iterable[str] = (),
        missing: Iterable[str | float] = (),
        not_missing: Iterable[str | float] = (),
        progress: bool = False,
    ) -> Prediction:
        """What the fitted agent would do, with intervals, and the change from the fitted world.

        Args:
            transitions: in place of the fit's. States and actions are matched by their labels.
            features: in place of the fit's, with the same columns.
            choices: new menus with their features, in place of both, as `irlx.fit` takes them.
            subject: one of the fit's. By default a new one, drawn from the population, or each one that
            `choices` names.
            set: new values of weights, as in {"price": -2}. Tabular rewards are named by a state, or by
                (state, action).
            start: the table `state, probability`, with any `task` and `destination`. By default, where the
                demonstrations began.
            terminal: the states of the new table at which episodes end. By default, the fit's.
            columns, ignore, missing, not_missing: as for `irlx.fit`, for these tables.
            progress: show it on standard error.
        """
        naming = self._naming(columns, ignore, missing, not_missing)
        changes = self._checked(Changes(transitions, features, set or {}, start, terminal, naming, choices))
        with progress_bar("predict", progress) as show:
            found = predict(self.belief, None if subject is None else str(subject), changes, show)
        found = replace(
            found, summary=self._with_caveats(found.summary, changes, "the real agent may act otherwise")
        )
        return replace(found, text=forecast_text(found))

    def recommend(
        self,
        transitions: Source | MDP | None = None,
        *,
        policy: Policies | None = None,
        caution: float | None = None,
        features: Source | NDArray[Any] | None = None,
        choices: Source | None = None,
        subject: str | int | None = None,
        set: Mapping[Any, float] | None = None,
        start: Source | None = None,
        terminal: Iterable[str | int] = (),
        columns: Mapping[str, str] | None = None,
        ignore: Iterable[str] = (),
        missing: Iterable[str | float] = (),
        not_missing: Iterable[str | float] = (),
        progress: bool = False,
    ) -> Recommendation:
        """The best policy for what the agent wants, scored beside the demonstrated one and any of yours.

        Args:
            policy: a table `state, action`, perhaps with `probability`; or a list of them, or a dict that names them.
            caution: a level such as 0.95, to minimise the mean regret in the draws beyond it, and not in all.

        The other arguments are those of `predict`.
        """
        if not (caution is None or (isinstance(caution, Real) and 0 < caution < 1)):
            raise InputError(
                f"--caution {caution}: give a level above 0 and below 1, such as 0.95 for the worst 5%."
            )
        naming = self._naming(columns, ignore, missing, not_missing)
        changes = self._checked(Changes(transitions, features, set or {}, start, terminal, naming, choices))
        with progress_bar("recommend", progress) as show:
            found = recommend(
                self.belief, None if subject is None else str(subject), changes, policy, caution, show
            )
        if self.failed_checks:  # as in the fit's own answer
            found.policies["regret_bound"] = np.nan
        so = "its reward may be wrong. These figures assume the model, and no regret bound is given"
        found = replace(found, summary=self._with_caveats(found.summary, changes, so))
        return replace(found, text=recommendation_text(found))

    def _naming(self, columns: Mapping[str, str] | None, ignore: Iterable[str], *codes: Any) -> Naming:
        """For new tables, which are read as the fit's were."""
        written, (missing, not_missing) = self.belief.written, codes
        named = Named.of(written, written.varied_by) if written else None
        naming = Naming(columns, ignore, "", missing, not_missing, named, self.study.coding)
        naming.options = list(self.study.mdp.actions.names)
        return naming

    def _checked(self, changes: Changes) -> Changes:
        if not isinstance(changes.weights, Mapping):
            raise InputError('set must be a dict such as {"price": -2}.')
        if changes.transitions is not None:
            self._needs_gamma("other transitions")
        return changes

    def _with_caveats(self, summary: dict[str, Any], changes: Changes, if_misfit: str) -> dict[str, Any]:
        if self._without_gamma:
            summary["notes"].append("No gamma was given, so the value is that of the first step alone.")
        self.warn_if_unconverged(4)
        inherited = {"method": self.summary["method"], "converged": self.converged}
        return plain(
            summary | inherited | {"warnings": doubts(self.summary, self.tables, changes, if_misfit)}
        )

    @property
    def _without_gamma(self) -> bool:
        """Whether nobody stated gamma, and the choices did not depend on it."""
        return self.summary.get("gamma_identified") is False and not self.summary["gamma"]

    def _needs_gamma(self, what: str) -> None:
        if self._without_gamma:
            raise InputError(
                f"This fit needed no gamma, but {what} may. Fit again with the agent's, as in gamma=0.95."
            )

    def ask(
        self, kind: Kind | None = None, number: int = 5, *, subject: str | int | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The best next questions, no two alike: `state, score`, or `first, second, score`.

        A score is the expected gain in the paper's loss. `pd.DataFrame(table.attrs["paths"])` holds the paths that
        `first` and `second` name, and `table.attrs["text"]` says it all in words.

        Args:
            kind: "action" or "comparison". By default "action", unless the fit has only comparisons.
            number: of questions, at most.
            subject: one of the fit's. By default a new one, drawn from the population.
            seed: another makes up other paths.
        """
        if self.study.learns:
            raise InputError(
                "ask needs an agent with one policy. A learner's answer would depend on what it had learnt by then."
            )
        asking = Request.parse({"kind": kind, "number": number, "seed": seed})
        if asking.kind == "comparison" and not self.study.comparisons:
            self._needs_gamma("comparisons of paths")
        table = ask(self.belief.of_subject(None if subject is None else str(subject)).of_one_type(), asking)
        if self.converged is False:
            table.attrs["text"] = f"NOT CONVERGED: do not rely on this fit.\n\n{table.attrs['text']}"
        self.warn_if_unconverged()
        return table

    def simulate(
        self,
        *,
        seed: int = 0,
        episodes: int | None = None,
        length: int | None = None,
        subjects: int | None = None,
    ) -> pd.DataFrame:
        """Demonstrations by one draw from the posterior, which `seed` picks.

        By default they have the starts, subjects and lengths of the data. `episodes` draws that many from those
        starts, and `length` is the most decisions in each. `subjects` draws that many new ones, with the design of
        the fit's.
        """
        if not len(self.study.decisions.pair):
            raise InputError(
                "This fit has no demonstrations to copy. For new comparisons, run irlx simulate --fit."
            )
        sizes = {"episodes": episodes, "length": length, "subjects": subjects}
        tables = simulate(self.belief, Sampling.parse({"seed": seed} | sizes))
        self.warn_if_unconverged()
        return tables["demos"]

    # The modules behind these three build on this class.

    def recover(self, runs: int = 20, **options: Any) -> Any:
        """How well each parameter comes back from data like these. The `options` are those of `irlx.recover`."""
        return import_module("irlx").recover(self, runs=runs, **options)

    def plot(self) -> dict[str, Any]:
        """The Matplotlib figures that `irlx.save` would write, by name. In a notebook they show by themselves."""
        return import_module("irlx.figures.fit").figures_of(self)

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """An `xarray.DataTree` with the groups `posterior`, `sample_stats` and, pointwise, `log_likelihood`."""
        return import_module("irlx.fitting.labelled").to_arviz(self, log_likelihood)
