name: hmc
samples: 400  # the fewest steps a chain, warm-up included
burn_in: 150
chains: 4
max_samples: 20000  # the budget of steps a chain for reaching convergence; 0 stops at `samples`
