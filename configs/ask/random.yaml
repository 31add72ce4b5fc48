name: random
questions: 40
kind: action  # or comparison
