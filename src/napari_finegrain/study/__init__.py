"""Many cores: batches and their tables."""
