"""irlx beside its peers, in one run on one thread."""
