"""From annotated cores to the parts of a model."""
