"""Fits, predictions and comparisons in words."""
