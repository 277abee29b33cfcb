"""Tissue microarrays: finding the cores in one scan, and giving each its name and patient."""
