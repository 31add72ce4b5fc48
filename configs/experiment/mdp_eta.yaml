# Loss against the demonstrator's inverse temperature, in random MDPs. The methods are run.yaml's.
env: random_mdp
env.n_states: 16
reward: [state_action, state]
demo.eta: [0.5, 1, 2, 4, 8, 16]
demo.length: 500
