format_version: 1
experiment: tuned
settings:
  agent: softmax
  demo.agent: softmax
  demo.epsilon: 0.2
  demo.eta: [1.0, 4.0, 16.0]
  demo.length: 500
  demo.per_state: null
  demo.present_bias: 1.0
  env: [random_mdp, random_maze]
  env.n_states: [16, 25]
  eta_prior: [gamma, fixed]
  eta_prior.scale: 1.0
  eta_prior.shape: 1.0
  eta_prior.value: [0.25, 1.0, 8.0, 0.0625, 4.0, 2.0, 16.0, 0.015625, 0.125, 0.5]
  gamma: 0.95
  label: tuned
  present_bias: 1.0
  prior: beta
  prior.a: 1.0
  prior.b: 1.0
  reward: [state_action, state]
  true_reward: [beta, sparse]
  true_reward.a: 1.0
  true_reward.b: 1.0
  true_reward.density: 0.2
  method:
    demonstrator: {}
    mh:
      acceptance: correct
      burn_in: [2000, 12800, 19800, 23400, 14400, 13800, 13200, 18800, 6800, 8400,
        10800, 22000, 14000, 15400, 9000]
      chains: 1
      samples: [10000, 64000, 99000, 117000, 72000, 69000, 66000, 94000, 34000, 42000,
        54000, 110000, 70000, 77000, 45000]
    gmh:
      acceptance: correct
      burn_in: [2000, 2200, 5200, 5600, 6600, 6400, 6800, 7200, 6200, 6000]
      chains: 1
      samples: [10000, 11000, 26000, 28000, 33000, 32000, 34000, 36000, 31000, 30000]
    lp:
      penalty: [0.0, 0.1, 0.03, 0.3, 0.01, 1.0]
    birl:
      burn_in: [2000, 9200, 10200, 11200, 8000, 5400, 5600, 19600, 17600, 17000, 8200,
        7600, 8600, 15800, 7800]
      chains: 1
      confidence: [1.0, 4.0, 2.0, 8.0, 16.0, 0.5]
      likelihood: normalised
      samples: [10000, 46000, 51000, 56000, 40000, 27000, 28000, 98000, 88000, 85000,
        41000, 38000, 43000, 79000, 39000]
      start: lp
      step: [0.1, 0.25]
    mwal:
      policy: greedy
      rounds: [500, 1, 16300, 6100, 50]
    cloning: {}
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
    maxent: {}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
