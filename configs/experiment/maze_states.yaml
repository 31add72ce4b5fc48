# Loss against the number of states, in random mazes. The methods are run.yaml's.
env: random_maze
env.n_states: [9, 16, 25, 49, 100]
reward: [state_action, state]
demo.eta: 4
demo.length: 500
