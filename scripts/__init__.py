"""Checks and benchmarks that are run by hand or through make."""
