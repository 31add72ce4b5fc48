name: random_mdp
n_states: 16
