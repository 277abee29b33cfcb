"""Simulated infrared cores of breast tissue. Nothing here was measured."""
