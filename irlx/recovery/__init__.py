"""Parameter and model recovery: simulate from fits, and fit again."""
