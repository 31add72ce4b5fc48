# The keys of `irlx run`. An experiment file changes them, and the command line changes both.
defaults:
  - env: random_mdp
  - true_reward: beta
  - demo: default
  - prior: beta
  - eta_prior: gamma
  - agent: softmax
  - ask: none
  - _self_

experiment: null
method: [demonstrator, mh, gmh, lp, birl, mwal, cloning, hmc]
reward: null  # state_action; or state; or features, where the environment has them, as env=coins must
gamma: 0.95
present_bias: 1.0  # what inference assumes: a number, or infer
utility: linear  # likewise: or log, of the total of env=coins
discount: exponential  # or hyperbolic, whose k is inferred
sophisticated: false
population: normal  # how several subjects are fitted; or correlated, pooled, separate
metrics: null  # columns beside the loss: evd, transfer, log_score, starc, elpd
label: null  # a name for the method's settings, in figures and reports
seeds: 100
first_seed: 0
