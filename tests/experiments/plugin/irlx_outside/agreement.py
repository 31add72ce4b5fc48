from irlx.experiments.metrics import Metric


class Agreement(Metric):
    name, title, higher_is_better = "agreement", "Share of $tates with a best action", True

    def score(self, truth, inferred):
        best = truth.planner.fresh().greedy_policy(truth.reward) > 0
        return float(inferred.policy @ best / truth.world.dynamics.n_states)
