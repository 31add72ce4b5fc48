"""Sweeps of simulated trials: running them, keeping their rows, and summarising them."""
