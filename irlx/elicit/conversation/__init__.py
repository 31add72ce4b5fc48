"""A conversation that finds out what someone wants."""
