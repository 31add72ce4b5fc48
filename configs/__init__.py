"""Hydra config groups, installed as `irlx.configs`."""
