"""The likelihood of a tiny problem with any of `scripts.features`, in dense NumPy. It shares no numerics with irlx.

`Values` have the names and shapes of one of `Fit.draws`, with `weights` for tabular rewards too.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats
from scripts.features import Case

Values = dict[str, Floats]
STATES, ACTIONS, COLUMNS = ("a", "b", "c", "d", "end"), ("near", "far", "quit"), ("time", "prize")
DESTINATIONS = (0, 3)
TOTALS = 5  # that four steps can reach
S, A = len(STATES), len(ACTIONS)


class Episode(NamedTuple):
    subject: int
    task: int
    destination: int  # its place in DESTINATIONS, or 0 if there are none
    states: list[int]  # with the arrival, so one more than the actions
    actions: list[int]


class Comparison(NamedTuple):
    subject: int
    better: Episode
    worse: Episode
    tie: bool = False


@dataclass(frozen=True, eq=False)
class Oracle:
    """It plans over nodes: a state, with memory the action that led there, and any total of the prizes above 0."""

    case: Case
    p: Floats  # (task, S, A, S) with zeros for an action that is unavailable
    features: Floats  # (task, 1 + A, S, A, columns) by the previous action, of which the first is none
    design: Floats  # (subjects, c) the covariates less their means

    @property
    def places(self) -> int:
        """The nodes with one total."""
        return S * (1 + A * ("memory" in self.case.keys))

    def node(self, state: int, previous: int = -1, total: int = 0) -> int:
        return state + S * (previous + 1) * ("memory" in self.case.keys) + self.places * total

    def after(self, task: int, node: int, action: int, onto: int) -> int:
        total, place = divmod(node, self.places)
        total += self.case.has_total and self.features[task, place // S, place % S, action, 1] > 0
        return self.node(onto, action, min(total, TOTALS - 1))

    def nodes(self, episode: Episode) -> list[int]:
        found = episode.states[:1]
        for action, onto in zip(episode.actions, episode.states[1:], strict=True):
            found.append(self.after(episode.task, found[-1], action, onto))
        return found

    @cached_property
    def moves(self) -> Floats:
        """(task, node, A, node)"""
        size = self.places * (TOTALS if self.case.has_total else 1)
        moves = np.zeros((len(self.p), size, A, size))
        for task, node, action, onto in product(range(len(self.p)), range(size), range(A), range(S)):
            moves[task, node, action, self.after(task, node, action, onto)] = self.p[
                task, node % S, action, onto
            ]
        return moves

    @cached_property
    def labels(self) -> list[tuple[str, ...]]:
        """Of each weight: its column; or the previous action, the state and the action, with "" for none."""
        if "reward" not in self.case.keys:
            return [(column,) for column in COLUMNS]
        by_pair, offered = self.case.keys["reward"] == "state_action", self.moves.sum(axis=(0, 3)) > 0
        reached = self.moves.any(axis=(0, 1, 2)) | (np.arange(len(offered)) < S - 1)
        return [
            (("", *ACTIONS)[node // S], STATES[node % S], action)
            for node in np.flatnonzero(reached[: self.places])
            for action in (np.array(ACTIONS)[offered[node]].tolist() if by_pair else [""])
        ]

    @cached_property
    def basis(self) -> Floats:
        """(task, node, A + 1, k) the reward of each action, and then that of ending in the node."""
        basis = np.zeros((*self.moves.shape[:2], A + 1, len(self.labels)))
        if "reward" not in self.case.keys:
            basis[:, :, :A] = self.features.reshape(len(basis), -1, A, len(COLUMNS))[
                :, np.arange(basis.shape[1]) % self.places
            ]
            return basis
        for j, (previous, state, action) in enumerate(self.labels):
            node = self.node(STATES.index(state), ("", *ACTIONS).index(previous) - 1)
            basis[:, node, ACTIONS.index(action) if action else slice(None), j] = 1
        return basis

    @cached_property
    def available(self) -> Bools:
        """(task, destination, step, node, A). With no horizon there is one step, which stands for all."""
        horizon = self.case.keys.get("horizon")
        if not self.case.destinations:
            return np.tile((self.moves.sum(axis=3) > 0)[:, None, None], (1, 1, horizon or 1, 1, 1))
        there = np.arange(self.moves.shape[1]) % S == np.array(DESTINATIONS)[:, None]
        in_time, steps = np.tile(there, (len(self.p), 1, 1)), []
        for _ in range(horizon or S):
            steps.append((np.einsum("txay,tdy->tdxa", self.moves, in_time) > 0) & ~there[..., None])
            in_time = there | steps[-1].any(axis=-1)
        return np.stack(steps[::-1][: horizon or 1], axis=2)

    def gamma(self, values: Values) -> float:
        usual = 0.0 if self.case.decisions == "choices" else 1.0
        return float(values.get("gamma", self.case.keys.get("gamma", usual)))

    def paid(self, theta: Floats) -> Floats:
        """(m, task, node, A + 1) times eta. For the written model, `theta` (m, 3) is a, b and eta."""
        if "model" not in self.case.keys or "reward" in self.case.keys:
            return np.einsum("txak,mk->mtxa", self.basis, theta)
        (a, b, eta), (time, prize) = theta.T[..., None, None, None], np.moveaxis(self.basis, -1, 0)
        if self.case.has_total:
            before = 1 + np.arange(time.shape[1])[:, None] // self.places
            return eta * (a * time + b * np.log((before + (prize > 0)) / before))
        return eta * (a * time ** (1 / (1 + np.exp(-b))) + b * prize)

    def futures(self, theta: Floats, gamma: float) -> Floats:
        """(m, task, destination, step, node, A) the expected value after each action, for rewards `theta` (m, k).

        It is NaN where values are infinite.
        """
        soft = self.case.keys.get("agent") == "soft_bellman" or self.case.keys.get("method") == "maxent"
        paid = self.paid(theta)[:, :, None]
        reward, last = paid[..., :A], paid[..., A]

        def ahead(value: Floats) -> Floats:
            return np.einsum("txay,mtdy->mtdxa", self.moves, value)

        def backup(value: Floats, available: Bools) -> tuple[Floats, Floats]:
            """The new values, and the policy that attains them."""
            q = np.where(available, reward + gamma * ahead(value), -1e300)
            top, live = q.max(axis=-1, keepdims=True), available.any(axis=-1)
            odds = np.exp(q - top) if soft else np.eye(A)[q.argmax(axis=-1)]
            total = odds.sum(axis=-1, keepdims=True)
            return np.where(live, (top + np.log(total))[..., 0], last), odds / total * available

        value: Floats
        value, steps = last + np.zeros(self.available[:, :, 0, :, 0].shape), []
        if "horizon" in self.case.keys:
            for step in reversed(range(self.available.shape[2])):
                steps.append(ahead(value))
                value = backup(value, self.available[:, :, step])[0]
            return np.stack(steps[::-1], axis=3)
        # Policy iteration. The uniform policy always ends, and so do better ones unless values are infinite.
        available, identity = self.available[:, :, 0], np.eye(value.shape[-1])
        policy = available / np.maximum(available.sum(axis=-1, keepdims=True), 1) * np.ones_like(reward)
        endless = np.zeros(len(theta), bool)
        for _ in range(200):
            system = identity - gamma * np.einsum("mtdxa,txay->mtdxy", policy, self.moves)
            endless |= (np.abs(np.linalg.det(system)) < 1e-14).any(axis=(1, 2))
            system[endless] = identity
            earned = np.sum(policy * (reward - soft * np.log(policy + 1e-300)), axis=-1)
            value = np.linalg.solve(system, np.where(available.any(axis=-1), earned, last)[..., None])[..., 0]
            better, policy = backup(value, available)
            if np.allclose(better[~endless], value[~endless], 1e-12, 1e-12):
                break
        value[endless | ~np.isclose(better, value, 1e-9, 1e-9).all(axis=(1, 2, 3))] = np.nan
        return ahead(value)[:, :, :, None]

    def lagged(self, theta: Floats, gamma: float, bias: float, k: Floats) -> Floats:
        """Like `futures` times the bias and gamma, under the hyperbolic rates `k` (m,)."""
        soft = self.case.keys.get("agent") == "soft_bellman" or self.case.keys.get("method") == "maxent"
        paid, steps = self.paid(theta)[:, :, None], self.available.shape[2]
        reward, last = paid[..., :A], paid[..., A] + np.zeros(self.available[:, :, 0, :, 0].shape)
        lags = steps if "horizon" in self.case.keys else 250
        weight = gamma ** np.arange(lags + 1)[:, None] / (1 + np.arange(lags + 1)[:, None] * k)
        weight = (weight * np.r_[1, [bias] * lags][:, None])[..., None, None, None, None]

        def ahead(value: Floats) -> Floats:
            return np.einsum("txay,...tdy->...tdxa", self.moves, value)

        def choose(q: Floats, step: int) -> tuple[Floats, Floats]:
            """The policy, and what it earns at once."""
            available = self.available[:, :, min(step, steps - 1)]
            q = np.where(available, q, -1e300)
            odds = np.exp(q - q.max(axis=-1, keepdims=True)) if soft else np.eye(A)[q.argmax(axis=-1)]
            policy = odds / odds.sum(axis=-1, keepdims=True) * available
            earned = np.sum(policy * (reward - soft * np.log(policy + 1e-300)), axis=-1)
            return policy, np.where(available.any(axis=-1), earned, last)

        found, stream = [], last[None]  # the expected reward at each lag
        for step in reversed(range(steps)):
            if self.case.keys.get("sophisticated"):
                found.append(np.sum(weight[1 : 1 + len(stream)] * ahead(stream), axis=0))
                policy, earned = choose(reward + found[-1], step)
                stream = np.concatenate([earned[None], np.sum(policy * ahead(stream), axis=-1)])
                continue
            value = weight[lags - step, ..., 0] * last  # in the units of lag 0
            for lag in range(lags - step - 1, 0, -1):
                policy, earned = choose(reward + ahead(value) / (weight[lag] + 1e-300), step + lag)
                value = weight[lag, ..., 0] * earned + np.sum(policy * ahead(value), axis=-1)
            found.append(ahead(value))
        return np.stack(found[::-1], axis=3)

    def rates(self, values: Values) -> Floats:
        """(subjects or 1, types) of a hyperbolic discount. Their logarithms vary as the weights do."""
        own = {"weights": np.log(values["k"]).reshape(-1, 1)}
        if "subject_k" in values:
            own |= {"subject_weights": np.log(values["subject_k"])[:, None]}
            own |= {name: values[name] for name in values.keys() & {"subject_type"}}
        return np.exp(self._of_each(own)[..., 0])

    def _of_each(self, values: Values) -> Floats:
        weights = np.atleast_2d(values["weights"])
        if "subject_weights" not in values:
            return weights[None]
        known = values.get("subject_type")
        offsets = weights - (weights.mean(axis=0) if known is None else weights[known.astype(int), None])
        return values["subject_weights"][:, None] + offsets

    def thetas(self, values: Values) -> Floats:
        """(subjects or 1, types, k) weights times eta."""
        weights, eta = self._of_each(values), np.reshape(values.get("eta", 1.0), (1, -1, 1))
        eta = values["subject_eta"][:, None, None] if "subject_eta" in values else eta
        if "model" not in self.case.keys or "reward" in self.case.keys:
            return eta * weights
        return np.concatenate([weights, eta + 0 * weights[..., :1]], axis=-1)

    def policies(self, values: Values) -> Floats:
        """(subjects, types, task, destination, step, node, A)"""
        thetas, gamma, lapse = self.thetas(values), self.gamma(values), values.get("lapse", 0.0)
        theta = thetas.reshape(-1, thetas.shape[-1])
        now = self.paid(theta)[:, :, None, None, :, :A]
        bias = values.get("present_bias", 1.0)
        if "discount" in self.case.keys:
            felt = now + self.lagged(
                theta, gamma, float(bias), np.broadcast_to(self.rates(values), thetas.shape[:2]).ravel()
            )
        else:
            felt = now + bias * gamma * self.futures(theta, gamma)
        felt, options = (
            np.where(self.available, felt, -1e300),
            np.maximum(self.available.sum(axis=-1, keepdims=True), 1),
        )
        odds = np.exp(felt - felt.max(axis=-1, keepdims=True))
        if self.case.is_greedy:
            epsilon = np.reshape(values.get("subject_epsilon", values["epsilon"]), (-1, 1, 1, 1, 1, 1))
            best = (odds > 1 - 1e-9) * self.available
            odds = (
                (1 - epsilon) * best / np.maximum(best.sum(axis=-1, keepdims=True), 1) + epsilon / options
            ) * self.available + 1e-300
        if "bias" in self.case.keys.get("model", ()):
            odds[..., ACTIONS.index("near")] *= np.exp(0.3 * theta[:, 1, None, None, None, None])
        policy = ((1 - lapse) * odds / odds.sum(axis=-1, keepdims=True) + lapse / options) * self.available
        policy = policy.reshape(*thetas.shape[:2], *policy.shape[1:])
        return np.broadcast_to(policy, (len(self.design), *policy.shape[1:]))

    def type_chances(self, values: Values, subject: int) -> tuple[Floats, Floats]:
        """(types,) of the first type, and (types, types) of each next one."""
        if (size := self.case.types) == 1:
            return np.ones(1), np.ones((1, 1))
        if "subject_type" in values:
            return np.eye(size)[int(values["subject_type"][subject])], np.eye(size)
        tilt = np.exp(self.design[subject] @ values["share_effects"]) if self.case.covariates else 1.0
        rows = np.vstack([values["shares"], values.get("switching", np.eye(size))]) * tilt
        rows /= rows.sum(axis=1, keepdims=True)
        return rows[0], rows[1:]

    def chances(self, policies: Floats, episode: Episode) -> Floats:
        """(decisions, types) of each action that was taken."""
        own, nodes = policies[episode.subject, :, episode.task, episode.destination], self.nodes(episode)
        return np.array([own[:, t % own.shape[1], nodes[t], a] for t, a in enumerate(episode.actions)])

    def wins(self, values: Values, comparison: Comparison) -> Floats:
        """(types,) the chance of this answer."""
        gamma, thetas, lapse = self.gamma(values), self.thetas(values), values.get("lapse", 0.0)
        paid = self.paid(thetas[comparison.subject % len(thetas)])
        better, worse = (
            paid[:, path.task, self.nodes(path), [*path.actions, A]] @ gamma ** np.arange(len(path.states))
            for path in comparison[1:3]
        )
        odds = values.get("eta_ratio", 1.0) * (better - worse)
        each = np.array([odds / 2, -odds / 2, 0 * odds + np.log(values.get("nu", 1e-300))])
        meant = np.exp(each[2 * comparison.tie] - np.logaddexp.reduce(each))
        return (1 - lapse) * meant + lapse / (2 + self.case.ties)

    def chain_of(self, number: int, item: Episode | Comparison) -> tuple[str, int]:
        """Items with the same label have one type, or one Markov chain of types."""
        occasion = self.case.decisions == "choices" and isinstance(item, Episode)
        if self.case.types_per == "subject" or (self.case.types_per == "step" and occasion):
            return "subject", item.subject
        return "item", number

    def terms(self, values: Values, items: list[Episode | Comparison]) -> Floats:
        """The log chance of each decision or answer given those before it, by a forward pass over the types."""
        policies, terms = self.policies(values), []
        chances = [self.type_chances(values, subject) for subject in range(len(self.design))]
        beliefs: dict[tuple[str, int], Floats] = {}
        for number, item in enumerate(items):
            first, switching = chances[item.subject]
            belief = beliefs.get(chain := self.chain_of(number, item), first)
            for chance in (
                self.chances(policies, item) if isinstance(item, Episode) else [self.wins(values, item)]
            ):
                terms.append(belief @ chance)
                belief = (belief * chance / terms[-1]) @ switching
            beliefs[chain] = belief
        return np.log(terms)

    def log_likelihood(self, values: Values, items: list[Episode | Comparison]) -> float:
        return float(self.terms(values, items).sum())
