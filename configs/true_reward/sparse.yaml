name: sparse
density: 0.1  # the chance of a reward of 1; the rest are 0
