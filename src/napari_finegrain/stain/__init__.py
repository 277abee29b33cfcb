"""Stained sections: their alignment to a scan, and the stain that is computed from a scan."""
