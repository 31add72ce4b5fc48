# The keys of `irlx simulate`.
defaults:
  - env: random_mdp
  - true_reward: beta
  - demo: default
  - _self_

reward: state_action
gamma: 0.95
seed: 0
