"""Bayesian inverse reinforcement learning in finite MDPs."""
