name: mwal
rounds: 500
policy: mixed  # or greedy, the best for the last weights
