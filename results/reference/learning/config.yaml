format_version: 1
experiment: learning
metrics:
  starc: {title: STARC distance to the true reward, higher_is_better: false}
settings:
  agent: [softmax, learner]
  agent.update: q_learning
  demo.agent: learner
  demo.epsilon: 0.2
  demo.eta: 2.0
  demo.length: [250, 500, 1000, 2000, 4000]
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
    demonstrator: {}
    cloning: {}
    hmc: {burn_in: 150, chains: 4, max_samples: 20000, samples: 400}
  first_seed: 0
  seeds: 100
versions:
- {irlx: 0.1.0, python: 3.11.2, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
- {irlx: 0.1.0, python: 3.11.7, numpy: 2.4.6, scipy: 1.17.1, numba: 0.68.1}
