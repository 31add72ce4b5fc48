"""How loops are compiled, and vector primitives. Nothing here knows of MDPs."""
