format_version: 1
experiment: elicitation
settings:
  agent: softmax
  ask: [random, entropy, information, value]
  ask.kind: [action, comparison]
  ask.questions: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18,
    19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38,
    39, 40]
  demo.agent: softmax
  demo.epsilon: 0.2
  demo.eta: 4.0
  demo.length: 0
  demo.per_state: null
  demo.present_bias: 1.0
  env: random_maze
  env.n_states: 25
  eta_prior: gamma
  eta_prior.scale: 1.0
  eta_prior.shape: 1.0
  gamma: 0.95
  present_bias: 1.0
  prior: beta
  prior.a: 1.0
  prior.b: 1.0
  reward: state
  true_reward: beta
  true_reward.a: 1.0
  true_reward.b: 1.0
  method:
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
