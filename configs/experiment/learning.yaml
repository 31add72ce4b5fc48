# A Q-learner's log, fitted as a learner's and as a finished planner's.
env: random_maze
reward: state
demo.agent: learner
demo.eta: 2
demo.length: [250, 500, 1000, 2000, 4000]
metrics: [starc]
blocks:
  - {method: [demonstrator, cloning]}
  - {method: hmc, agent: [learner, softmax]}
