name: normal
loc: 0.0
scale: 1.0
