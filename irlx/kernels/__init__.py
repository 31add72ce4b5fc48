"""Compiled inner loops. They take their code and constants from this folder alone (see `jit`)."""
