name: forest
samples: 600  # the fewest steps a chain, warm-up included
burn_in: 200
chains: 4
max_samples: 20000  # the budget of steps a chain for reaching convergence; 0 stops at `samples`
sweeps: null  # a step; null chooses 4 to 16 by the number of states, and up to 100 near gamma 1
