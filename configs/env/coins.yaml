name: coins
n_states: 16  # squares
horizon: 8
prize: 10  # of a risky square; a safe one gives 1
chance: 0.15  # of that prize
