name: birl
samples: 10000  # steps a chain, burn-in included
burn_in: 2000
chains: 1
step: 0.1  # of the reward grid
confidence: 1.0  # the assumed eta
likelihood: normalised  # or printed, which treats the normaliser as a constant
start: random  # or lp, the solution of the linear program
