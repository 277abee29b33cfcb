"""The checks that a survey or a re-scan is sound, and their calibration."""
