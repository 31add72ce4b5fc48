name: mh
samples: 10000  # steps a chain, burn-in included
burn_in: 2000
chains: 1
acceptance: correct  # or printed, which also divides by the prior density
