"""Annotated cores, read, checked and cut up for training."""
