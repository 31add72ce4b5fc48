"""Markov chains over the model's parameters, and their diagnostics."""
