"""Accept or reject each of a batch of proposals in turn."""

import numpy as np

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.compiled.lanes import LANES, aligned
from irlx.methods.mh.ledger import TRIED, Ledger, bar, move
from irlx.methods.mh.screen import Screen, consider
from irlx.model.agents import Softmax
from irlx.model.likelihood import as_likelihood, evaluate
from irlx.model.problem import Problem


class PlainJudge:
    """Solves every proposal, and so serves any agent."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem.fresh()

    def consider(self, ledger: Ledger, weights: Floats, log_prior: Floats, stop_on_move: bool) -> None:
        """Take a step for each of `weights` (k, B), until the ledger is full or, if so asked, the chain moves."""
        began = ledger.counts[TRIED]
        size = min(len(log_prior), len(ledger.log_u) - began)
        proposals = np.vstack([weights[:, :size], ledger.others[:, began : began + size]]).T
        values = self.problem.log_likelihood(**self.problem.parameters.named(proposals))
        for i, value in enumerate(values.tolist()):
            ledger.counts[TRIED] += 1
            if value > bar(ledger, began + i, log_prior[i]):
                move(ledger, began + i, proposals[i], value, log_prior[i])
                if stop_on_move:
                    return


class ScreeningJudge:
    """Makes PlainJudge's decisions for the softmax agent, but rejects most proposals unsolved."""

    def __init__(self, problem: Problem) -> None:
        self.choices = as_likelihood(problem.fresh())._replace(basis=problem.basis.rows)
        self.exact = Closure(evaluate, self.choices)
        onward, size = self.choices.process.onward, problem.dynamics.size
        lengths = {"theta": size.pairs, "q": size.pairs, "v": size.states}
        lengths |= {"largest": 1, "ceiling": 1, "floor": 1}
        self.screen = Screen(
            exact=self.exact.handle,
            onward=onward.value.astype(np.float32),
            **{name: aligned((length * LANES,), np.float32) for name, length in lengths.items()},
            proposal=np.empty(problem.parameters.size),
            longest_sum=int(np.diff(onward.start).max() + np.diff(self.choices.basis.start).max()),
            decisions=float(problem.counts.sum()),
        )

    def consider(self, ledger: Ledger, weights: Floats, log_prior: Floats, stop_on_move: bool) -> None:
        consider(self.choices, self.screen, ledger, weights.ravel(), log_prior, stop_on_move)


def judge_for(problem: Problem) -> PlainJudge | ScreeningJudge:
    model = problem.model
    can_screen = type(model.agent) is Softmax and model.is_logit and not problem.other_evidence
    can_screen = can_screen and not model.gamma and problem.planner.gamma < 1
    return ScreeningJudge(problem) if can_screen else PlainJudge(problem)
