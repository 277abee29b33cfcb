"""Training each of a model's networks."""
