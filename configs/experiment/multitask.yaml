# Several subjects: the hierarchy against pooling, separate fits and cloning.
# The shared part shrinks as the spread grows, so that one subject's rewards are Normal(0, 1) throughout.
env: random_maze
env.n_states: 16
reward: state
true_reward: normal
true_reward.scale: 0.866
prior: normal
demo.eta: 2
eta_prior: fixed
eta_prior.value: 2
demo.length: 30
demo.subjects: 10
demo.spread: 0.5
method: hmc
population: [normal, pooled, separate]
blocks:
  - {demo.subjects: [2, 5, 10, 20]}
  - {demo.subjects: [2, 5, 10, 20], method: [demonstrator, cloning], population: separate}
  - {demo.spread: 0, true_reward.scale: 1}
  - {demo.spread: 0, true_reward.scale: 1, method: [demonstrator, cloning], population: separate}
  - {demo.spread: 0.8, true_reward.scale: 0.6}
  - {demo.spread: 0.8, true_reward.scale: 0.6, method: [demonstrator, cloning], population: separate}
  - {demo.spread: 1, true_reward.scale: 0.001}
  - {demo.spread: 1, true_reward.scale: 0.001, method: [demonstrator, cloning], population: separate}
