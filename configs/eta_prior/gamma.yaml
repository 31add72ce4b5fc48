name: gamma
shape: 1.0
scale: 1.0
