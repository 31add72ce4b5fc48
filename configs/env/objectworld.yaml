name: objectworld
side: 32
density: 0.05  # of objects
colours: 2
noise: 0.3
