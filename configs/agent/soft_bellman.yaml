name: soft_bellman
