agent: softmax  # or soft_bellman, epsilon_greedy, learner
eta: 4.0  # inf is the optimal agent
epsilon: 0.2  # takes the place of eta for epsilon_greedy
rate: 0.3  # of a learner
update: q_learning  # or sarsa
present_bias: 1.0
utility: linear  # or log, of the total of env=coins
discount: exponential  # or hyperbolic
k: 0.5  # its rate
sophisticated: false
length: 500
episodes: 1  # each of that length
per_state: null  # if set, that many decisions in every state replace the trajectory
subjects: 1  # each makes that many decisions
spread: 0.0  # the sd of each subject's true rewards round the shared ones
