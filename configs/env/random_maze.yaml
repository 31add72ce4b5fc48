name: random_maze
n_states: 25
