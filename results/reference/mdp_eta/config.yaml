format_version: 1
experiment: mdp_eta
settings:
  agent: softmax
  demo.agent: softmax
  demo.epsilon: 0.2
  demo.eta: [0.5, 1.0, 2.0, 4.0, 8.0, 16.0]
  demo.length: 500
  demo.per_state: null
  demo.present_bias: 1.0
  env: random_mdp
  env.n_states: 16
  eta_prior: gamma
  eta_prior.scale: 1.0
  eta_prior.shape: 1.0
  gamma: 0.95
  present_bias: 1.0
  prior: beta
  prior.a: 1.0
  prior.b: 1.0
  reward: [state_action, state]
  true_reward: beta
  true_reward.a: 1.0
  true_reward.b: 1.0
  method:
    demonstrator: {}
    mh: {acceptance: correct, burn_in: 2000, chains: 1, samples: 10000}
    gmh: {acceptance: correct, burn_in: 2000, chains: 1, samples: 10000}
    lp: {penalty: 0.0}
    birl: {burn_in: 2000, chains: 1, confidence: 1.0, likelihood: normalised, samples: 10000,
      step: 0.1}
    mwal: {rounds: 500}
    cloning: {}
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
