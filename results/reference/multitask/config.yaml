format_version: 1
experiment: multitask
settings:
  agent: softmax
  demo.agent: softmax
  demo.epsilon: 0.2
  demo.eta: 2.0
  demo.length: 30
  demo.per_state: null
  demo.present_bias: 1.0
  demo.spread: [0.5, 0.0, 0.8, 1.0]
  demo.subjects: [2, 5, 10, 20]
  env: random_maze
  env.n_states: 16
  eta_prior: fixed
  eta_prior.value: 2.0
  gamma: 0.95
  population: [normal, pooled, separate]
  present_bias: 1.0
  prior: normal
  prior.loc: 0.0
  prior.scale: 1.0
  reward: state
  true_reward: normal
  true_reward.loc: 0.0
  true_reward.scale: [0.866, 1.0, 0.6, 0.001]
  method:
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
    demonstrator: {}
    cloning: {}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
