# The hybrid of model-free and model-based learning in the two-step task (Daw et al. 2011), whose steps pay a `coin`.
agent: {name: learner, update: sarsa}
gamma: 1
utility: coin / typical(coin)
bias: stickiness * repeated * first_step
parameters:
  rate: logitnormal(0, 1.5)
  trace: logitnormal(0, 1.5)
  planning: logitnormal(0, 1.5)
  eta: lognormal(1, 1)
  stickiness: normal(0, 1)
