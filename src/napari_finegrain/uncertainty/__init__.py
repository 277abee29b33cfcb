"""Distances, entropy, thresholds, categories and the alarm."""
