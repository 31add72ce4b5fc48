name: value
questions: 40
kind: action  # or comparison
