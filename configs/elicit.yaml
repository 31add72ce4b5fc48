# The keys of `irlx elicit`. They mean what they do in fit.yaml.
gamma: null  # needed with --features; 0.95 for tabular rewards
bend: null  # with --options, false keeps tastes linear in the features
reward: null
agent: null
prior: null
eta_prior: null
reference: null
env: null
seed: 0
