"""Warm a population's chains up after a search for modes, and judge whether they have weighed those that it found."""

import numpy as np
from scipy.special import softmax

from irlx.arrays import Floats
from irlx.mcmc.driver import Driver, windows
from irlx.mcmc.hamiltonian.fit_proposal import fit_proposal
from irlx.mcmc.verdict import LANDS
from irlx.methods.hierarchy.chain import PopulationChain
from irlx.methods.hierarchy.jumps import Jumper, Part, Proposal
from irlx.methods.hierarchy.mixtures import PARTS
from irlx.methods.hierarchy.search import MOST_MODES, POINTS, Search
from irlx.methods.hierarchy.warm_up import WarmUp

WINDOWS = (0.3, 0.4, 0.3)  # shares of the warm-up; the proposal is refitted after each but the last
VARIANCE = 0.5  # that is wanted of the estimate of a log marginal likelihood
MOST_POINTS, MOST_JUMPS = 128, 6  # in a step; the points are for each subject, over all of its jumps
FUTILE = 0.02  # the share of jumps that land, below which we spend little on them
FEW_ENTRIES = 10
HEAVY, DOUBTFUL = 2.5, 6.0  # nats below the heaviest mode: if jumps land, and if they seldom do
TOO_MANY = f"The search found more modes than the {MOST_MODES} that the chains can weigh."
UNWEIGHED = (
    "The posterior has {} modes. The chains seldom or never entered {} of them that may hold a fair share of it, so "
    "the figures may leave those out."
)


class ModesWarmUp(WarmUp):
    """With one mode it is the plain warm-up, from the ends of the search's runs."""

    def __init__(self, chains: list[PopulationChain], rng: np.random.Generator) -> None:
        super().__init__(chains)
        self.search, self.rng = Search(chains, rng), rng
        self.draws: list[tuple[Floats, Floats]] = []  # x and the gradient there, of every window with jumps

    def __call__(self, driver: Driver, steps: int) -> None:
        search, chains = self.search, self.chains
        places = [(chain.x, chain.sampler.state.v, chain.tuning()) for chain in chains]
        search.extend(driver)
        ends = list(search.modes)
        if len(ends) == 1:
            ends += [run for run in search.ends[::-1] if run is not ends[0] and search.joined(run, ends[0])]
        if len(search.modes) > 1 or not self.tries:
            places = [(run.x, run.v, run.tuning) for run in ends] * len(chains)
        for chain, place in zip(chains, places, strict=False):
            chain.resume(*place)
        (self._with_jumps if len(search.modes) > 1 else super().__call__)(driver, steps)

    def _with_jumps(self, driver: Driver, steps: int) -> None:
        chains, modes = self.chains, self.search.modes
        for index, chain in enumerate(chains):
            chain.tunings, chain.mode = [run.tuning.copy(tuned=8) for run in modes], index % len(modes)
            chain.adopt(chain.tunings[chain.mode])
        lands = 0.4
        for index, length in enumerate(windows(steps, WINDOWS)):
            self._offer_jumps(lands)
            driver.run(length)
            self._add_sweeps(length)
            if index < len(WINDOWS) - 1:
                self.draws += [draw for chain in chains for draw in chain.path[length // 4 * (not index) :]]
            lands = float(np.mean([chain.landing_rate for chain in chains]))
            lands = lands if index == len(WINDOWS) - 1 else max(lands, FUTILE)
        self._offer_jumps(lands)
        for own in zip(*(chain.tunings for chain in chains), strict=True):
            self._fix_steps([tuning.steps for tuning in own], [tuning.subjects for tuning in own])
        self._finish()

    def _proposal(self) -> Proposal:
        """A part for each mode as the search left it, and more for one that the chains have since explored."""
        modes, d = self.search.modes, len(self.chains[0].x)
        shares = softmax([run.mass for run in modes]) + 0.5 / len(modes)
        parts = [Part(j, shares[j], run.tuning.centre, run.shape) for j, run in enumerate(modes)]
        if not self.draws:
            return Proposal(parts)
        first, (x, gradient) = Proposal(parts), map(np.array, zip(*self.draws, strict=True))
        owner = np.array([first.locate(point)[1].argmax() for point in x])
        for j in np.flatnonzero(np.bincount(owner) > 20 + 10 * d).tolist():
            proposal = fit_proposal(x[owner == j], gradient[owner == j], self.rng)
            roots = proposal.scale[..., None] * proposal.directions.mT * np.sqrt(proposal.stretch)[:, None]
            each = zip(
                3 * np.mean(owner == j) * proposal.share, proposal.centre, roots @ roots.mT, strict=True
            )
            parts += [Part(j, share, centre, shape + 1e-6 * modes[j].shape) for share, centre, shape in each]
        return Proposal(parts)

    def _offer_jumps(self, lands: float) -> None:
        """Enough that about one lands in each step, if that share of them does."""
        search, proposal = self.search, self._proposal()
        needed = POINTS * max(run.noise for run in search.modes) ** 2 / VARIANCE
        size = int(min(PARTS * np.ceil(max(needed, PARTS) * 2**self.tries / PARTS), MOST_POINTS // 2))
        count = int(np.clip(round(0.8 / max(lands, FUTILE)), 2, min(MOST_JUMPS, MOST_POINTS // size)))
        size, count = (PARTS, 1) if lands < FUTILE else (size, count)
        spare = (run for run in search.spare if not any(search.joined(run, mode) for mode in search.modes))
        surrogates = [run.tuning.surrogate for run in (*search.modes, *spare)]
        for chain in self.chains:
            chain.jumper = Jumper(chain.shared, proposal, chain.mixtures(surrogates, size), count)
            chain.path, chain.divergences = [], 0

    def objections(self) -> list[str]:
        modes, jumpers = self.search.modes, [chain.jumper for chain in self.chains if chain.jumper]
        said = [] if self.search.whole else [TOO_MANY]
        if jumpers:
            margin = HEAVY if min(chain.landing_rate for chain in self.chains) >= LANDS else DOUBTFUL
            heavy = np.array([run.mass + run.noise >= modes[0].mass - margin for run in modes])
            seldom = heavy & (sum(jumper.entries for jumper in jumpers) < FEW_ENTRIES)
            if heavy.sum() > 1 and seldom.any():
                said.append(UNWEIGHED.format(len(modes), seldom.sum()))
        return said
