"""An outside package that adds to irlx."""
