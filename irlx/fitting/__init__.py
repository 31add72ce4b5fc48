"""Fit a user's own data, and say what the answer does and does not show."""
