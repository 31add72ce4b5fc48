name: entropy
questions: 40
kind: action  # or comparison
