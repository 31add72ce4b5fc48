"""Plan for many destinations on one network, which is stored once. Start at `planner`."""
