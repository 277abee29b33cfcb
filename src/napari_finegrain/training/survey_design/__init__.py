"""Choosing the survey's bands and pixel size."""
