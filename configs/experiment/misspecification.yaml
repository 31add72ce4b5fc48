# The demonstrator's true behaviour against the behaviour that inference assumes.
env: random_mdp
reward: [state_action, state]
demo.agent: [softmax, soft_bellman, epsilon_greedy]
blocks:
  - method: [demonstrator, cloning]  # they assume nothing
  - method: mh
    agent: [softmax, soft_bellman, epsilon_greedy]
  - method: hmc
    agent: [softmax, soft_bellman]
