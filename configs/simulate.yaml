# The keys of `irlx simulate`.
defaults:
  - env: random_mdp
  - true_reward: beta
  - demo: default
  - _self_

reward: null  # state_action; features for env=coins
gamma: 0.95
seed: 0
