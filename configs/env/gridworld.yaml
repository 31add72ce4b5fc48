name: gridworld
side: 32
block: 4  # the side of each square of cells that is one feature
noise: 0.3
