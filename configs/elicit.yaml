# The keys of `irlx elicit`. They mean what they do in fit.yaml.
gamma: null
reward: null
agent: null
prior: null
eta_prior: null
reference: null
env: null
seed: 0
