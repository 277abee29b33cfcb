"""Thresholds, scores and intervals, from held-out patients."""
