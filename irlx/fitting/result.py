"""What a fit returns, and what can be asked of it."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from irlx.analysis.belief import Belief
from irlx.analysis.changes import Changes
from irlx.analysis.predict import Prediction, predict
from irlx.analysis.simulate import Sampling, simulate
from irlx.arrays import Floats
from irlx.data.mdp import MDP, folded
from irlx.data.study import Study
from irlx.elicit.acquisition.questions import Kind
from irlx.elicit.ask import Request, ask
from irlx.errors import ConvergenceWarning, InputError
from irlx.files.naming import Naming
from irlx.files.output import plain
from irlx.files.table import Source
from irlx.fitting.progress import progress_bar
from irlx.model.specification import Specification, from_format_2
from irlx.report.prediction import forecast_text
from irlx.text import listed, short

FORMAT_VERSION = 3  # of the files that a fit is saved as
ANY_SUBJECT = (
    "Each mean is the average over subjects. Each interval is for one subject, so it includes their differences. "
    "For one of the fit's subjects, pass --subject."
)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The tables of a fit, in the user's labels and units. Printing it gives the answer in words."""

    tables: dict[str, pd.DataFrame]  # by the names of their files
    summary: dict[str, Any]  # plain values, fit for strict JSON
    draws: dict[str, Floats]  # each (chain, draw, ...); empty unless the method samples
    text: str
    stored: Study | None  # None for a folder of format 1
    arrays: dict[str, Floats]  # any of `covariance`, `holdout` with a score for each row, and `shift.NAME`
    folder: str | None = None  # that it was loaded from

    @property
    def rewards(self) -> pd.DataFrame:
        """state, action, mean, sd, q05, q95."""
        return self.tables["rewards"]

    @property
    def weights(self) -> pd.DataFrame | None:
        """With features: feature, mean, sd, q05, q95, identified."""
        return self.tables.get("weights")

    @property
    def policy(self) -> pd.DataFrame:
        """state, action, probability, p_optimal, visits, predicted."""
        return self.tables["policy"]

    @property
    def population(self) -> pd.DataFrame | None:
        """With subjects: feature, term, mean, sd, q05, q95. A term is `spread`, or a covariate's effect."""
        return self.tables.get("population")

    @property
    def subjects(self) -> pd.DataFrame | None:
        """With subjects: subject, feature, mean, sd, q05, q95."""
        return self.tables.get("subjects")

    @property
    def groups(self) -> pd.DataFrame | None:
        """With groups of subjects: each group's mean weights, and with `reference` their ratios."""
        return self.tables.get("groups")

    @property
    def types(self) -> pd.DataFrame | None:
        """With types: each subject, episode or step, with type and probability."""
        return self.tables.get("types")

    @property
    def shares(self) -> pd.DataFrame | None:
        """With types: type, term, mean, sd, q05, q95. For steps, the terms include `duration`."""
        return self.tables.get("shares")

    @property
    def transitions(self) -> pd.DataFrame | None:
        """If they were estimated: state, action, next_state, probability, observed."""
        return self.tables.get("transitions")

    @property
    def relative(self) -> pd.DataFrame | None:
        """With `reference`: the weights as ratios to it, or the rewards as differences from it."""
        return self.tables.get("relative")

    @property
    def centred(self) -> pd.DataFrame | None:
        """Where a shift is not identified and there is no `reference`: the rewards less their mean."""
        return self.tables.get("centred")

    @property
    def covariance(self) -> pd.DataFrame | None:
        """From `maxent`: of the weights or the rewards, labelled by feature, by state or by `state,action`."""
        if "covariance" not in self.arrays:
            return None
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

    def __repr__(self) -> str:
        return self.text

    @property
    def study(self) -> Study:
        if self.stored is None:
            raise InputError(
                f"{self.folder} is a fit of format 1, which holds neither the transitions nor the data. "
                "Fit again with this version of irlx."
            )
        return self.stored

    @cached_property
    def belief(self) -> Belief:
        study, summary, table = self.study, self.summary, self.tables.get("weights", self.rewards)
        if table["mean"].isna().any():
            raise InputError(
                f"method={summary['method']} estimates no reward, so it predicts nothing. Use method=hmc."
            )
        specification = Specification.load(summary.get("model") or from_format_2(summary), study)
        shape = (-1,) if specification.variation.types is None else (specification.variation.types.count, -1)
        estimate = {"weights": table["mean"].to_numpy().reshape(shape)}
        for block in specification.model.behaviour if specification.model else ():
            estimate[block.name] = np.asarray(summary[block.name])
        pooled = {
            name: x.reshape(-1, *x.shape[2:]) for name, x in self.draws.items() if name != "log_likelihood"
        }
        pooled = {"weights" if name == "rewards" else name: x for name, x in pooled.items()}
        errors = summary["errors"] or {}
        df = np.array(errors.get("weight_df") or errors["df"], float) if errors.get("df") else None
        covariance = self.arrays.get("covariance")
        shifts = {
            name.removeprefix("shift."): x for name, x in self.arrays.items() if name.startswith("shift.")
        }
        return Belief(study, specification, estimate, pooled, covariance, df, summary["seed"], shifts)

    def warn_if_unconverged(self) -> None:
        if self.converged is False:
            name = self.folder or self.summary["method"]
            message = f"{name} did not converge: do not rely on this fit. Print it for the reason."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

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
            subject: one of the fit's. By default a new one, drawn from the population.
            set: new values of weights, as in {"price": -2}. Tabular rewards are named by a state, or by
                (state, action).
            start: the table `state, probability`, with any `task` and `destination`. By default, where the
                demonstrations began.
            terminal: the states of the new table at which episodes end. By default, the fit's.
            columns, ignore, missing, not_missing: as for `irlx.fit`, for these tables.
            progress: show a bar on standard error.
        """
        if not isinstance(set, Mapping | None):
            raise InputError('set must be a dict such as {"price": -2}.')
        if transitions is not None:
            self._needs_gamma("other transitions")
        naming = Naming(columns, ignore, missing=missing, not_missing=not_missing)
        changes = Changes(transitions, features, set or {}, start, terminal, naming, choices)
        name = None if subject is None else str(subject)
        with progress_bar("predict", progress) as show:
            found = predict(self.belief.of_subject(name), changes, show)
        inherited = {
            "method": self.summary["method"],
            "converged": self.converged,
            "warnings": self._doubts(changes),
        }
        agent = "the fitted agent" if name is None else f"subject {short(name)!r}"
        notes = found.summary["notes"]
        if self._without_gamma:
            notes = [*notes, "No gamma was given, so the value is that of the first step alone."]
        population, types = self.belief.variation
        if name is None and (population or self.study.covariates):
            agent = (
                "one of the subjects, at random,"
                if population and population.kind == "separate"
                else "a new subject"
            )
            notes = [ANY_SUBJECT, *notes]
        elif name is None and types:
            agent = "the types together"
        found = replace(found, summary=plain(found.summary | inherited | {"agent": agent, "notes": notes}))
        self.warn_if_unconverged()
        return replace(found, text=forecast_text(found))

    @property
    def _without_gamma(self) -> bool:
        """Whether nobody stated gamma, and the choices did not depend on it."""
        return self.summary.get("gamma_identified") is False and "gamma" not in self.summary["inferred"]

    def _needs_gamma(self, what: str) -> None:
        if self._without_gamma:
            raise InputError(
                f"This fit needed no gamma, but {what} may. Fit again with the agent's, as in gamma=0.95."
            )

    def _doubts(self, changes: Changes) -> list[str]:
        """What in this fit bears on a prediction."""
        said = list(self.summary["warnings"])
        if failed := [check["name"] for check in self.summary["checks"] if not check["passed"]]:
            said.append(
                f"The fit failed the checks of {listed(failed)}, so the real agent may act otherwise."
            )
        if (
            all(x is None for x in (changes.transitions, changes.features, changes.choices))
            and not changes.weights
        ):
            return said
        rests = "rests on the prior" if "prior" in self.summary["settings"] else "is arbitrary"
        if self.weights is not None:
            if unknown := [
                repr(short(name)) for name in self.weights["feature"][~self.weights["identified"]].unique()
            ]:
                said.append(
                    f"The data do not identify the weight of {listed(unknown)}. Whatever it decides here {rests}."
                )
        elif self.summary.get(
            "shaping", self.summary["reward"] == "state_action" and self.summary["gamma"] > 0
        ):
            said.append(
                "Rewards by pair are identified only up to shaping under the fitted transitions. The part of this "
                f"prediction that depends on the shaping {rests}. Features, or rewards by state, transfer better."
            )
        return said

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
        tables = simulate(
            self.belief,
            Sampling.parse({"seed": seed, "episodes": episodes, "length": length, "subjects": subjects}),
        )
        self.warn_if_unconverged()
        return tables["demos"]
