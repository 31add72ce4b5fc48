name: forest
samples: 600  # the fewest steps a chain, warm-up included
burn_in: 200
chains: 4
max_samples: 20000  # the budget of steps a chain for reaching convergence; 0 stops at `samples`
sweeps: null  # a step; null is the square root of the number of states, kept between 4 and 16
