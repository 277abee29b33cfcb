"""A model's re-scan networks: one interface, and the two designs behind it."""
