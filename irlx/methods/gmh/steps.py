"""G-MH's steps under a Beta prior, in one kernel: a return to Python at each move would cost more than the move."""

from irlx.arrays import Floats
from irlx.compiled.jit import inline, kernel
from irlx.compiled.lanes import LANES
from irlx.methods.gmh.beta_proposals import Proposer, propose_beta, tabulate
from irlx.methods.mh.ledger import MOVES, TRIED, Ledger
from irlx.methods.mh.screen import Screen, consider
from irlx.model.likelihood import Likelihood

SHORT_STAY = 4  # steps: a chain that moves sooner would waste most of a screened batch


@inline
def batch_width(ledger: Ledger) -> int:
    return 1 if ledger.counts[TRIED] + 1 < SHORT_STAY * (ledger.counts[MOVES] + 1) else LANES


@kernel
def take_steps(
    choices: Likelihood, screen: Screen, ledger: Ledger, proposer: Proposer, weights: Floats, zeros: Floats
) -> None:
    """Fill the ledger. `weights` (k * LANES,) is scratch, and `zeros` (LANES,) stands for the log prior."""
    tabulated = -1
    while ledger.counts[TRIED] < ledger.log_u.size:
        if tabulated != ledger.counts[MOVES]:
            tabulated = ledger.counts[MOVES]
            tabulate(proposer, ledger.records[tabulated])
        width = batch_width(ledger)
        batch = weights[: width * choices.n_weights]
        propose_beta(proposer, batch)  # lines 11 and 2
        consider(choices, screen, ledger, batch, zeros[:width], True)  # lines 3 to 10
