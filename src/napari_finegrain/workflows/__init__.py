"""Whole jobs, as the dock and the command line both call them."""
