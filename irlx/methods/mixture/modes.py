"""Warm up chains that have the types summed out, so that they visit and weigh every mode that is known.

Particles come in groups. Each way of labelling the decisions that the search found gives one: there each type is one
agent with expected counts, whose own modes are found as that agent's are. Where the problem is small, tempering the
whole posterior gives another. Each group gets a proposal, and jumps among all those carry the particles to where the
mass is. The particles then start the chains, and stand witness against them.
"""

from itertools import permutations

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian.chain import TIME, HamiltonianChain, parts
from irlx.mcmc.hamiltonian.climb import climb
from irlx.mcmc.hamiltonian.fit_proposal import fit_proposal
from irlx.mcmc.hamiltonian.metric import diagonal_metric
from irlx.mcmc.hamiltonian.proposal import MixtureProposal
from irlx.mcmc.hamiltonian.tempering import evaluated, move_particles, particles_for, temper
from irlx.mcmc.hamiltonian.transitions import Moves
from irlx.mcmc.hamiltonian.tuning import LANDS, LocalTuner
from irlx.methods.mixture.summed import SummedChain
from irlx.model.density import PosteriorDensity
from irlx.model.types.hidden import Tally

TEMPER_UP_TO, TEMPER_FROM = 24, 300  # dimensions, and the particles that can be afforded
MIRROR_UP_TO = 4  # types: a proposal has a copy of its components for each order of them
ALIKE = 0.05  # the share of their counts in which two types may differ, and share one search


def joined(proposals: list[MixtureProposal], shares: Floats | list[float]) -> MixtureProposal:
    """Their mixture. The peaks are found anew, as each proposal has them up to a constant of its own."""
    share = np.concatenate([one.share * part for one, part in zip(proposals, shares, strict=True)])
    share /= np.sum(shares)
    centre, scale, directions, stretch = (
        np.ascontiguousarray(np.concatenate([getattr(one, name) for one in proposals]))
        for name in ("centre", "scale", "directions", "stretch")
    )
    log_peak = np.log(share) - np.log(scale).sum(axis=1) - np.log(stretch).sum(axis=1) / 2
    whiten = np.ascontiguousarray(np.hstack([one.whiten for one in proposals]))
    return MixtureProposal(share, centre, scale, directions, stretch, log_peak, whiten, proposals[0].degrees)


class ModesTuner(LocalTuner):
    chains: list[SummedChain]

    def __init__(self, chains: list[SummedChain], labellings: list[Tally], rng: np.random.Generator) -> None:
        super().__init__(chains, rng)
        self.whole, self.labels, self.labellings = chains[0].density, chains[0].labels, labellings
        problem, k = self.whole.problem, self.whole.types.count
        self.orders = np.array(list(permutations(range(k))) if k <= MIRROR_UP_TO else [range(k)])
        self.concave = problem.model.is_logit and not problem.planner.gamma  # given the labels
        self.searched: list[tuple[Floats, Floats]] = []  # counts, and points of that agent's posterior
        self.groups: list[Floats] = []
        self.step = self.d**-0.25
        self.tempers = self.d <= TEMPER_UP_TO and particles_for(self.whole) >= TEMPER_FROM

    def _agent(self, driver: Driver, counts: Floats, size: int) -> Floats:
        """Draws for one agent with these counts, roughly."""
        alike = (x for seen, x in self.searched if np.abs(seen - counts).sum() <= ALIKE * (counts.sum() + 1))
        if (x := next(alike, None)) is None:
            density = PosteriorDensity(self.whole.problem.with_counts(counts))
            chains = [HamiltonianChain(density, own) for own in self.rng.spawn(len(self.chains))]
            if (
                not (self.concave or density.expensive)
                and (found := temper(driver, chains, self.rng)) is not None
            ):
                x = parts(found, density.dimension).x
            else:
                x = _round_peak(chains[0], 4 * size)
            self.searched.append((counts, x))
        return x[self.rng.choice(len(x), size, replace=size > len(x))]

    def _scatter(self, driver: Driver, tally: Tally, size: int) -> Floats:
        """Points of the posterior given the labels, with their expected counts in place of drawn ones."""
        seen, width = self.whole.types.chances_prior + tally.seen, self.whole.width
        logits = np.log(self.rng.standard_gamma(seen, (size, *seen.shape)) + 1e-30)
        level = self.rng.normal(0, seen.shape[1] ** -0.5, (size, len(seen), 1))
        logits += level - logits.mean(-1, keepdims=True)
        own = [self._agent(driver, counts, size) for counts in tally.counts]
        if own[0].shape[1] > width:  # each has drawn the shared parameters too, so like is paired with like
            own = [x[np.argsort(x[:, width])] for x in own]
        effects = self.rng.normal(0, 0.3, (size, len(own) * len(self.whole.types.steps)))
        columns = *(x[:, :width] for x in own), own[0][:, width:], logits.reshape(size, -1), effects
        return self._ordered(driver, evaluated(driver, self.chains, np.hstack(columns)))

    def _in_order(self, points: Floats) -> tuple[Floats, Floats]:
        """Their x and gradients, with the types in order."""
        x, _, gradient, records = parts(points, self.d)
        places = self.whole.places(self.labels.order(self.whole.layout.named(records)))
        return np.take_along_axis(x, places, 1), np.take_along_axis(gradient, places, 1)

    def _ordered(self, driver: Driver, points: Floats) -> Floats:
        return evaluated(driver, self.chains, self._in_order(points)[0])

    def _proposal(self, points: Floats) -> MixtureProposal:
        return fit_proposal(*self._in_order(points), self.rng)

    def _mirrored(self, proposal: MixtureProposal) -> MixtureProposal:
        """The posterior is the same in every order of the types, and a chain may pass from one to another."""
        copies = [
            proposal._replace(
                centre=proposal.centre[:, at],
                scale=proposal.scale[:, at],
                directions=proposal.directions[..., at],
                whiten=proposal.whiten[np.r_[at, self.d]],
            )
            for at in self.whole.places(self.orders)
        ]
        return joined(copies, np.ones(len(copies)))

    def _spread(self, driver: Driver, points: Floats, proposal: MixtureProposal, jumps: bool) -> Floats:
        """The points, each after one transition."""
        points, proposal = points.copy(), self._mirrored(proposal)
        for chain in self.chains:
            chain.use(proposal, self.step)
        moves = Moves(1.0, 4 * jumps, TIME * 0.75, 8 if jumps else 16, 0.65, 0.0)
        move_particles(driver, self.chains, points, moves)
        steps, tuned = np.stack([(chain.state.step, chain.state.tuned) for chain in self.chains], axis=1)
        self.step = float(np.exp(np.average(np.log(steps), weights=tuned + 1e-9)))
        return points

    def _gather(self, driver: Driver) -> None:
        """Add to the groups. Those given labels are too narrow, so trajectories first spread them."""
        if self.tempers and (found := temper(driver, self.chains, self.rng)) is not None:
            self.groups.append(self._ordered(driver, found))
        if self.tries:  # the chains may have found what no search did
            visited = np.concatenate([chain.history for chain in self.chains] * 2)
            self.groups.append(self._ordered(driver, visited))
            return
        size = max(particles_for(self.whole) // (1 + len(self.labellings)), 10 * self.d)
        for done, tally in enumerate(self.labellings):
            points = self._scatter(driver, tally, size)
            driver.context.progress(done, len(self.labellings), "weighing the optima")
            once = self._spread(driver, points, self._proposal(points), jumps=False)
            twice = self._spread(driver, once, self._proposal(once), jumps=False)
            self.groups.append(np.concatenate([once, twice]))

    def _jump_types(self) -> None:
        k, width = self.whole.types.count, self.whole.width
        x, _, gradient, _ = parts(np.concatenate(self.groups), self.d)
        own = [slice(j * width, (j + 1) * width) for j in range(k)]
        # A type that explains little roams its prior, and would stick in any tail that the components do not reach.
        wide = [
            fit_proposal(sd * (z := self.rng.normal(size=(50, width))), -z / sd, self.rng) for sd in (2, 10)
        ]
        fitted = [fit_proposal(x[:, at], gradient[:, at], self.rng) for at in own]
        proposal = joined([*fitted, *wide], [*[0.9 / k] * k, 0.06, 0.04])
        for chain in self.chains:
            chain.jump_types(proposal, min(k * k, 16))

    def _weigh(self, driver: Driver) -> tuple[Floats, MixtureProposal, float]:
        """Points of the posterior, a proposal of it that also keeps every group in reach, and how often jumps land."""
        every = joined([self._proposal(group) for group in self.groups], np.ones(len(self.groups)))
        size = max(particles_for(self.whole), 10 * self.d) // len(self.groups) + 1
        points = np.concatenate([group[self.rng.choice(len(group), size)] for group in self.groups])
        proposal, moved = every, []
        for _ in range(3):
            moved.append(points := self._spread(driver, points, proposal, jumps=True))
            lands = float(np.mean([chain.landing_rate for chain in self.chains]))
            proposal = joined([self._proposal(np.concatenate(moved[-2:])), every], [2, 1])
        return points, self._mirrored(proposal), lands

    def _tune(self, driver: Driver, steps: int) -> Floats:
        self._gather(driver)
        if not self.concave or any(tally.counts.sum(axis=1).min() < 1 for tally in self.labellings):
            self._jump_types()
        found, proposal, lands = self._weigh(driver)
        if not self.tries:
            self._start_apart(self._ordered(driver, found))
        if lands > LANDS:
            self._tune_jumps(driver, steps, proposal, lands)
        else:
            scale = (1 + np.mean(parts(found, self.d).gradient ** 2, axis=0)) ** -0.5
            for chain in self.chains:
                chain.use(diagonal_metric(scale), 0.3)
            self._tune_metric(driver, steps, fresh=False)
        return self.chains[0].in_order(parts(found, self.d).record)

    def _tune_jumps(self, driver: Driver, steps: int, proposal: MixtureProposal, lands: float) -> None:
        """A component's step is its mean over chains and copies, drawn to that of all where it was seldom used."""
        self._try_jumps(proposal, self.step, lands)
        driver.run(steps)
        shape = len(self.chains) * len(self.orders), -1
        logs = np.log([chain.state.step for chain in self.chains]).reshape(shape)
        tuned = np.reshape([chain.state.tuned for chain in self.chains], shape)
        pooled = (np.sum(tuned * logs, axis=0) + 4 * np.log(self.step)) / (tuned.sum(axis=0) + 4)
        for chain in self.chains:
            chain.state.step[:] = np.tile(np.exp(pooled), len(self.orders))


def _round_peak(chain: HamiltonianChain, size: int) -> Floats:
    """(size, d) draws from the normal approximation at a peak."""
    metric, d = climb(chain), chain.density.dimension
    root = metric.directions[0] * np.sqrt(metric.stretch[0])[:, None] * metric.scale[0]
    return chain.point[:d] + chain.rng.normal(size=(size, d)) @ root
