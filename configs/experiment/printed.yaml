# The algorithms as their sources print them, beside the corrected defaults.
env: random_mdp
reward: [state_action, state]
demo.eta: [1, 4, 16]
blocks:
  - method: demonstrator
  - method: [mh, gmh]
    method.acceptance: [correct, printed]
  - method: birl
    method.likelihood: [normalised, printed]
