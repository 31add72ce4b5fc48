# The delta rule (Rescorla and Wagner 1972), for a bandit whose trials each paid a `reward`.
agent: learner
gamma: 0
utility: reward / typical(reward)
parameters:
  rate: logitnormal(0, 1.5)
  eta: lognormal(1, 1)
