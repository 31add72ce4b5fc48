format_version: 1
experiment: preferences
metrics:
  elpd: {title: 'Log score of decisions left out, in nats', higher_is_better: true}
  evd: {title: Expected value difference, higher_is_better: false}
  log_score: {title: 'Log score, in nats a decision', higher_is_better: true}
settings:
  agent: softmax
  demo.agent: softmax
  demo.discount: [exponential, hyperbolic]
  demo.epsilon: 0.2
  demo.eta: 16.0
  demo.k: 2.0
  demo.length: 600
  demo.per_state: null
  demo.present_bias: 1.0
  demo.sophisticated: [false, true]
  demo.utility: [linear, log]
  discount: [exponential, hyperbolic]
  env: coins
  env.chance: 0.15
  env.horizon: 6
  env.n_states: 12
  env.prize: 10
  eta_prior: gamma
  eta_prior.scale: 8.0
  eta_prior.shape: 1.0
  gamma: 1.0
  present_bias: 1.0
  prior: beta
  prior.a: 1.0
  prior.b: 1.0
  reward: features
  sophisticated: [false, true]
  true_reward: beta
  true_reward.a: 1.0
  true_reward.b: 1.0
  utility: [linear, log]
  method:
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
