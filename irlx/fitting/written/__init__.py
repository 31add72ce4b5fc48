"""From a model file and a study to a written model, and from its draws to what a fit says of it."""
