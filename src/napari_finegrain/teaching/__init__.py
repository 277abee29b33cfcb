"""Learning from a person's strokes in seconds: with no model at all, or on top of one."""
