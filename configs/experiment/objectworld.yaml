# The field's usual protocol, on a small grid: a few short episodes by the optimal agent, and features.
env: objectworld
env.side: 8
env.density: 0.15
reward: features
gamma: 0.9
demo.eta: inf
demo.length: 8
demo.episodes: [2, 8, 32]
prior: normal
method.confidence: [1, 8]
method.penalised: true  # an optimal agent gives the likelihood of maxent no finite maximum
metrics: [evd, transfer, log_score, starc]
blocks:
  - {method: [lp, mwal, cloning, hmc, maxent]}
  - {method: birl, method.samples: 100000, method.burn_in: 20000}
