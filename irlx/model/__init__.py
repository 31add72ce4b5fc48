"""The statistical model: reward families, priors, agents and demonstrations."""
