"""A scan: its bands, its geometry, its preprocessing, and the instrument that takes it."""
