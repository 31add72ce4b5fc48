# Loss against CPU time: every sampler over a grid of chain lengths.
env: random_mdp
reward: [state_action, state]
blocks:
  - {method: demonstrator}
  - {method: [mh, gmh, birl], method.samples: 300, method.burn_in: 60}
  - {method: [mh, gmh, birl], method.samples: 2000, method.burn_in: 400}
  - {method: [mh, gmh, birl], method.samples: 10000, method.burn_in: 2000}
  - {method: [mh, gmh, birl], method.samples: 100000, method.burn_in: 20000}
  # max_samples: 0 stops these chains at `samples`, converged or not.
  - {method: hmc, method.samples: 20, method.burn_in: 10, method.max_samples: 0}
  - {method: hmc, method.samples: 60, method.burn_in: 25, method.max_samples: 0}
  - {method: hmc, method.samples: 200, method.burn_in: 75, method.max_samples: 0}
  - {method: hmc, method.samples: 600, method.burn_in: 150, method.max_samples: 0}
  - {method: forest, reward: state_action, method.samples: 20, method.burn_in: 10, method.max_samples: 0}
  - {method: forest, reward: state_action, method.samples: 60, method.burn_in: 25, method.max_samples: 0}
  - {method: forest, reward: state_action, method.samples: 200, method.burn_in: 75, method.max_samples: 0}
  - {method: forest, reward: state_action, method.samples: 1000, method.burn_in: 200, method.max_samples: 0}
