name: learner
update: q_learning  # or sarsa
