# Loss against the demonstrator's inverse temperature, in random mazes. The methods are run.yaml's.
env: random_maze
env.n_states: 25
reward: [state_action, state]
demo.eta: [0.5, 1, 2, 4, 8, 16]
demo.length: 500
