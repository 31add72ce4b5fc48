"""Agents that are still learning."""
