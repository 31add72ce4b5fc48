# Loss against the demonstration's length, in random MDPs. The methods are run.yaml's.
env: random_mdp
env.n_states: 16
reward: [state_action, state]
demo.eta: 4
demo.length: [30, 100, 300, 1000, 3000, 10000]
