"""Summaries, plans, plots and pages, for people to read."""
