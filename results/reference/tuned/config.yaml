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
      burn_in: [2000, 12600, 21600, 23200, 16400, 14200, 14000, 16600, 18800, 9000,
        9400, 13200, 25600, 17200, 11000]
      chains: 1
      samples: [10000, 63000, 108000, 116000, 82000, 71000, 70000, 83000, 94000, 45000,
        47000, 66000, 128000, 86000, 55000]
    gmh:
      acceptance: correct
      burn_in: [2000, 3600, 9400, 9600, 10800, 7200, 8800, 2600, 7000, 9800, 10000,
        8000]
      chains: 1
      samples: [10000, 18000, 47000, 48000, 54000, 36000, 44000, 13000, 35000, 49000,
        50000, 40000]
    lp:
      penalty: [0.0, 0.1, 0.03, 0.3, 0.01, 1.0]
    birl:
      burn_in: [2000, 8200, 10000, 10800, 6400, 15400, 15200, 14000, 8800, 5800, 16000]
      chains: 1
      confidence: [1.0, 4.0, 8.0, 0.5, 2.0, 16.0]
      likelihood: normalised
      samples: [10000, 41000, 50000, 54000, 32000, 77000, 76000, 70000, 44000, 29000,
        80000]
      step: [0.1, 0.25]
    mwal:
      rounds: [500, 10000, 10600, 18100, 9600, 7700, 9100, 5, 9500, 12500, 5300, 10100,
        13400, 8500, 9700, 6100]
    cloning: {}
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
    maxent: {}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
