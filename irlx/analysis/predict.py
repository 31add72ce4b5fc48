"""What the fitted agent would do in a world, and how that differs from the fitted one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis import market
from irlx.analysis.belief import ANY_SUBJECT, Belief
from irlx.analysis.changes import Changes, Situation, draws_for, start_of, worlds
from irlx.analysis.draws import LEVELS, batches, intervals, labelled, ranked
from irlx.analysis.learners import last_policies, usual_length
from irlx.analysis.together import Together
from irlx.analysis.trips import expected_flows
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.mdp import folded
from irlx.display import Printed
from irlx.errors import InputError
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values, one_draw
from irlx.mdp.routes.planner import RoutePlanner
from irlx.mdp.visits import HORIZON
from irlx.model.agents import SoftBellman
from irlx.model.types import SHARES

MOST_DRAWS, FEWEST_DRAWS, ROUGH_BELOW, MARKET_DRAWS = 2000, 40, 400, 500
PLANNED_TRANSITIONS, KEPT_VALUES = 200_000_000, 25_000_000  # over all draws
ENDLESS = HORIZON / 1000  # decisions in an episode, beyond which counts are only lower bounds
MARKET = (
    "The shares, the values and their changes are of the whole market of subjects, and so are their "
    "intervals. Those of "
    "policy.csv are for one subject, and include their differences. For one of the fit's subjects, pass --subject."
)
OWNERS = (
    "Each menu is before its own subject: {:,} of the fit's, and {:,} new ones. Changes are from the fitted "
    "menus before "
    "a new subject. For the market's shares, give menus with no `subject` column."
)


class Outcomes(NamedTuple):
    """(draw, ...) each."""

    policy: Floats  # (n,)
    states: Floats  # (S,) of the MDP as it was given
    actions: Floats  # (A,)
    values: Floats  # (2,) the expected discounted reward, without and with the soft agent's entropy


class Forecast(NamedTuple):
    """The tables of one world. Each ends in COLUMNS."""

    policy: pd.DataFrame  # state, action
    actions: pd.DataFrame  # action
    states: pd.DataFrame  # state


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Printed):
    """Tables that end in `mean, sd, q05, q95`. Printing it gives the answer in words."""

    policy: pd.DataFrame  # state, action: the chance that the agent chooses it
    actions: pd.DataFrame  # action: its expected count in an episode, or its long-run share
    states: pd.DataFrame  # state: likewise
    changes: pd.DataFrame  # quantity: each action's figure and the value, less those of the fitted world
    summary: dict[str, Any]
    fitted: Forecast  # the first three tables in the fitted world
    text: str = ""

    def folded(self) -> "Prediction":
        """With each state's task, destination and step written into its label."""
        fitted = Forecast(*map(folded, self.fitted))
        return replace(self, policy=folded(self.policy), states=folded(self.states), fitted=fitted)


def _acting(
    belief: Belief, world: Situation, together: Together | None, values: Values, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For each of `values`: the policies, the visits to the pairs of the planner's network, and the two values.

    With no model of choice, the agent follows the optimal policy.
    """
    for known, own in world.problem.by_planner(values):
        planner, each = known.planner, belief.variation.each_type(own)
        rewards = world.basis.reward(each["weights"])
        if world.learner:
            run = known.dynamics, world.start, usual_length(belief.study), each["weights"], rng
            log_policies = np.log(last_policies(world.learner, *run) + 1e-300)
        elif belief.model:
            log_policies = known.log_policy(**each)
        else:
            with np.errstate(divide="ignore"):
                log_policies = np.log(planner.greedy_policy(known.basis.reward(each["weights"])))
        eta = np.broadcast_to(known.parameters.values(**each).get("eta", 1.0), rewards.shape[:-1])
        if not np.isfinite(rewards).all():
            raise InputError("The model's utility is not finite in this world, for some of the fit's draws.")
        if np.isnan(log_policies).any():
            raise InputError(
                "At gamma 1, values in this world are infinite for some of the fit's draws: a loop pays, or costs too "
                "little. Make a smaller change."
            )
        gammas = world.problem.discounts(each)
        for i, (log_policy, reward) in enumerate(zip(log_policies, rewards, strict=True)):
            policy, one = np.exp(log_policy), {name: x[i] for name, x in own.items()}
            if together:
                paid = np.stack([reward, reward - np.where(policy > 0, log_policy, 0) / eta[i, ..., None]])
                yield (
                    policy.ravel(),
                    *together(
                        planner,
                        one,
                        policy.ravel(),
                        paid.reshape(2, -1),
                        None if gammas is None else gammas[i].ravel(),
                    ),
                )
            else:
                assert isinstance(planner, RoutePlanner)
                flows = [expected_flows(known, planner, x, world.start) for x in belief.variation.each(one)]
                taken, discounted, entropy = map(np.array, zip(*flows, strict=True))
                worth, shares = np.sum(discounted * reward, axis=1), one.get(SHARES, np.ones(1))
                yield policy.ravel(), shares @ taken, shares @ np.c_[worth, worth + entropy / eta[i]]


def _outcomes(
    belief: Belief, world: Situation, together: Together | None, draws: Values, progress: Progress
) -> Outcomes:
    mdp, network, k = world.mdp, world.problem.planner.network, belief.variation.classes.count
    state = network.state if mdp.routes else mdp.origin.state[network.state]
    sizes = k * mdp.dynamics.n_pairs, mdp.given.dynamics.n_states, len(mdp.actions), 2
    found = Outcomes(*(np.empty((len(draws["weights"]), size)) for size in sizes))
    parts = map(world.values, batches(draws, sizes[0], progress, "predicting"))
    rng = np.random.default_rng(belief.seed)  # a learner has the same luck in each world
    each = (one for part in parts for one in _acting(belief, world, together, part, rng))
    for row, (policy, taken, values) in enumerate(each):
        found.policy[row], found.values[row] = policy, values
        found.states[row] = np.bincount(state, taken, sizes[1])
        found.actions[row] = np.bincount(network.action + 1, taken, sizes[2] + 1)[1:]
    return found


def predictive_intervals(draws: Floats, centre: Floats | None) -> pd.DataFrame:
    """COLUMNS of `draws` (draw, m). The mean is `centre` (1, m), if there is one."""
    sd, low, high = np.full((3, draws.shape[1]), np.nan)
    with np.errstate(invalid="ignore"):
        if len(draws) > 1:  # these quantiles cover as they should, even from a few draws
            sd, (low, high) = draws.std(axis=0, ddof=1), ranked(draws, LEVELS * (len(draws) + 1) - 1)
        mean = draws.mean(axis=0) if centre is None else centre[0]
    return intervals(mean, sd, low, high)


class _Result:
    """A world's tables, and the draws of its few totals."""

    def __init__(
        self,
        belief: Belief,
        world: Situation,
        draws: Values,
        progress: Progress,
        found: Outcomes | None = None,
    ) -> None:
        mdp, variation, best = world.mdp, belief.variation, None
        together = None if mdp.routes else Together(world.problem.planner, variation.classes, world.start)
        found, visits = (
            found or _outcomes(belief, world, together, draws, progress),
            together and together.visits,
        )
        if not (belief.sampled or world.learner):
            best = _outcomes(belief, world, together, one_draw(belief.estimate), progress)
        policy, states, actions, self.values = map(predictive_intervals, found, best or [None] * 4)
        pairs = labelled(variation, mdp.pair_table(np.flatnonzero(mdp.dynamics.real)))
        rows = np.resize(mdp.dynamics.real, len(policy))
        self.tables = Forecast(
            pairs.join(policy[rows].reset_index(drop=True)),
            pd.DataFrame({"action": mdp.actions.names.to_numpy()}).join(actions),
            mdp.given.state_table(np.arange(len(states))).join(states),
        )
        self.episodic, self.trapped = (visits.episodic, bool(visits.traps.any())) if visits else (True, False)
        self.endless = float(np.mean(found.states.sum(axis=1, where=np.isfinite(found.states)) > ENDLESS))
        self._totals = [None if x is None else (x.actions, x.values) for x in (found, best)]

    def widen_to(self, totals: Floats) -> None:
        """Take the draws (draw, A + 2) of a whole market for those of one subject."""
        self.values = predictive_intervals(totals[:, -2:], None)
        actions = self.tables.actions[["action"]].join(predictive_intervals(totals[:, :-2], None))
        self.tables = self.tables._replace(actions=actions)

    def take_totals(self, totals: Floats) -> None:
        self._totals[0] = totals[:, :-2], totals[:, -2:]

    def totals(self, actions: pd.Index, at_estimate: bool) -> Floats | None:
        """(draw, A + 2) for `actions`, with 0 for those that this world lacks, and then the values."""
        if (totals := self._totals[at_estimate]) is None:
            return None
        place = pd.Index(self.tables.actions["action"]).get_indexer(actions)
        return np.c_[np.where(place >= 0, totals[0][:, place], 0), totals[1]]


def _of_owners(everyone: Belief, world: Situation, menus: Decisions, size: int) -> Outcomes:
    policy, flows = market.of_owners(everyone, world, menus, size)
    totals, states = market.totals(world, [flows]), world.start + world.mdp.dynamics.terminal
    return Outcomes(
        policy.reshape(len(policy), -1), np.tile(states, (len(policy), 1)), totals[:, :-2], totals[:, -2:]
    )


def _as_market(everyone: Belief, worlds: list[Situation], results: list[_Result], size: int) -> int:
    """A change is pooled over the subjects who are in both worlds. It gives their number."""
    each = [market.of_market(everyone, world, size) for world in worlds]
    shared = min(own.shape[1] for own in each)
    for result, own in zip(results, each, strict=True):
        result.widen_to(market.pooled(own))
        both = own[:, :shared] + own.mean(axis=(0, 1)) - own[:, :shared].mean(axis=(0, 1))
        result.take_totals(both.reshape(-1, own.shape[2]))
    return shared


def predict(everyone: Belief, subject: str | None, changes: Changes, progress: Progress) -> Prediction:
    belief = everyone.of_subject(subject)
    fitted, world, changed, notes, menus = worlds(belief, changes)
    changes.naming.check()
    size = np.max([each.mdp.dynamics.size for each in (fitted, world)], axis=0)
    cost = max(each.problem.planner.cost for each in (fitted, world))
    if (k := belief.variation.classes.count) > 1:  # each draw needs an MDP of its own
        size, cost = size * k, cost * k**2 + PLANNED_TRANSITIONS // ROUGH_BELOW // 2
    cost += 100 * k * usual_length(belief.study) if world.learner else 0
    affordable = min(PLANNED_TRANSITIONS // cost, KEPT_VALUES // (size[0] + size[1]))
    draws = draws_for(belief, world, int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS)))
    before = _Result(belief, fitted, draws, progress)
    known, owned, subjects = 0 if subject else market.known_owners(everyone, menus), None, 0
    if known and menus:
        owned = _of_owners(everyone, world, menus, len(draws["weights"]))
        belief = replace(
            belief, who="each menu's own subject", notes=(OWNERS.format(known, len(menus.subjects) - known),)
        )
    after = before if world is fitted else _Result(belief, world, draws, progress, owned)
    one_step = all(
        one.mdp.dynamics.is_one_step and not (one.mdp.context or one.learner) for one in (fitted, world)
    )
    if ANY_SUBJECT in belief.notes and one_step:
        both = slice(1 + (after is not before))
        subjects = _as_market(
            everyone, [fitted, world][both], [before, after][both], min(len(draws["weights"]), MARKET_DRAWS)
        )
        belief = replace(belief, who="the market", notes=(MARKET,))
    old, new = fitted.mdp.actions, world.mdp.actions
    # New tables may spell a label in another case.
    spelled = old.find(pd.Series(new.names))
    alike = pd.Index(np.where(spelled >= 0, old.take(spelled), new.names))
    gone = old.names.difference(alike, sort=False)

    def difference(at_estimate: bool) -> Any:
        now = after.totals(new.names.append(gone), at_estimate)
        then = before.totals(alike.append(gone), at_estimate)
        with np.errstate(invalid="ignore"):
            return None if now is None or then is None else now - then

    moved = difference(False)
    change = predictive_intervals(
        market.pooled(moved.reshape(-1, subjects, moved.shape[1])) if subjects else moved, difference(True)
    )
    if after.episodic != before.episodic:
        change.iloc[:-2] = np.nan
        notes.append(
            "Episodes end in one world and not in the other, so their actions' figures cannot be compared."
        )
    names = [*new.names, *gone]
    quantity = [f"action {name}" for name in names] if "value" in names else names
    soft = (
        belief.model
        and belief.model.is_logit
        and (isinstance(belief.model.agent, SoftBellman) or _is_static(belief))
    )
    parts = {"new": after.values, "fitted": before.values, "change": change[-2:]}
    values = {
        name: {key: part.iloc[j].to_dict() for key, part in parts.items()}
        for j, name in enumerate(["value", "surplus"][: 1 + bool(soft)])
    }
    summary = {
        "changed": changed,
        "measure": "count" if after.episodic else "share",
        "fitted_measure": "count" if before.episodic else "share",
        "start": start_of(belief, changes),
        "draws": len(draws["weights"]) if belief.uncertain else 0,
        **values,
        "notes": [*belief.notes, *notes, *_limits(belief, [before, after], len(draws["weights"]))],
        "agent": belief.who,
    }
    table = pd.DataFrame({"quantity": [*quantity, "value"]}).join(change)
    return Prediction(*after.tables, table, summary, before.tables)


def _is_static(belief: Belief) -> bool:
    """With no future, the softmax agent is the soft one."""
    return belief.gamma == 0 and not belief.study.learns


def _limits(belief: Belief, results: list[_Result], n_draws: int) -> list[str]:
    said = []
    if belief.model is None:
        said.append("This method has no model of choice, so the agent follows its estimate's optimal policy.")
    if belief.study.learns:
        said.append(
            f"This is a new learner, after {usual_length(belief.study):,} decisions in each world. The intervals "
            "include its luck on the way, and are of the policy that it ends with."
        )
    if not belief.uncertain:
        said.append("There are no intervals, as the fit has no uncertainty for some or all of its weights.")
    elif not (belief.sampled or belief.study.learns):
        said.append(
            "Each mean is the figure at the estimate. Intervals are from draws round it, by its covariance."
        )
    if 1 < n_draws < ROUGH_BELOW:
        said.append(f"The figures are rough: they rest on {n_draws} draws.")
    if any(result.trapped for result in results):
        said.append("Some episodes never end, so the counts in the states that trap them are infinite.")
    if endless := max(result.endless for result in results):
        said.append(
            f"In {endless:.1%} of the draws an episode lasts over {ENDLESS:,.0f} steps. Their counts are lower "
            "bounds and swamp the means, so read the intervals."
        )
    return said
