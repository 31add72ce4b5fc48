"""What to ask next, and a posterior that keeps up with the answers."""
