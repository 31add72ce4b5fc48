name: information
questions: 40
kind: action  # or comparison
