# Loss against the number of states, in random MDPs. The methods are run.yaml's.
env: random_mdp
env.n_states: [8, 16, 32, 64, 128]
reward: [state_action, state]
demo.eta: 4
demo.length: 500
