"""From annotated cores to a model."""
