name: epsilon_greedy
a: 1.0  # epsilon ~ Beta(a, b)
b: 1.0
