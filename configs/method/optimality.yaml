name: optimality
strength: 30.0  # lambda: how sure we are that the policy is nearly optimal
samples: 400  # steps a chain, burn-in included
burn_in: 150
chains: 4
max_samples: 20000
