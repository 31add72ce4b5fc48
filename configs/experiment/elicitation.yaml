# Loss against the number of questions, for each rule that chooses them. There is no demonstration.
env: random_maze
env.n_states: 25
reward: state
demo.eta: 4
demo.length: 0
method: hmc
ask: [random, entropy, information, value]
ask.kind: [action, comparison]
ask.questions: range(0,41)
