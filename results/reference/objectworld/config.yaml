format_version: 1
experiment: objectworld
metrics:
  evd: {title: Expected value difference, higher_is_better: false}
  log_score: {title: 'Log score, in nats a decision', higher_is_better: true}
  starc: {title: STARC distance to the true reward, higher_is_better: false}
  transfer: {title: L1 value loss in a new world, higher_is_better: false}
settings:
  agent: softmax
  demo.agent: softmax
  demo.episodes: [2, 8, 32]
  demo.epsilon: 0.2
  demo.eta: inf
  demo.length: 8
  demo.per_state: null
  demo.present_bias: 1.0
  env: objectworld
  env.colours: 2
  env.density: 0.15
  env.noise: 0.3
  env.side: 8
  eta_prior: gamma
  eta_prior.scale: 1.0
  eta_prior.shape: 1.0
  gamma: 0.9
  present_bias: 1.0
  prior: normal
  prior.loc: 0.0
  prior.scale: 1.0
  reward: features
  true_reward: beta
  true_reward.a: 1.0
  true_reward.b: 1.0
  method:
    lp: {penalty: 0.0}
    mwal: {rounds: 500}
    cloning: {}
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
    maxent: {penalised: true}
    birl:
      burn_in: 20000
      chains: 1
      confidence: [1.0, 8.0]
      likelihood: normalised
      samples: 100000
      step: 0.1
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
