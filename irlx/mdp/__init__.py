"""Finite MDPs: dynamics, exact planning and policy evaluation."""
