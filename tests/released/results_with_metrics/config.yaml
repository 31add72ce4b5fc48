format_version: 1
experiment: null
metrics:
  evd: {title: Expected value difference, higher_is_better: false}
settings:
  agent: softmax
  demo.agent: softmax
  demo.epsilon: 0.2
  demo.eta: [1.0, 4.0]
  demo.length: 30
  demo.per_state: null
  demo.present_bias: 1.0
  env: random_mdp
  env.n_states: 4
  eta_prior: gamma
  eta_prior.scale: 1.0
  eta_prior.shape: 1.0
  gamma: 0.95
  present_bias: 1.0
  prior: beta
  prior.a: 1.0
  prior.b: 1.0
  reward: state_action
  true_reward: beta
  true_reward.a: 1.0
  true_reward.b: 1.0
  method:
    demonstrator: {}
    cloning: {}
  first_seed: 0
  seeds: 2
versions:
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
