name: lp
penalty: 0.0  # on the L1 norm of the reward
