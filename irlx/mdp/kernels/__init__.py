"""The planner's compiled loops, and the arrays that they read."""
