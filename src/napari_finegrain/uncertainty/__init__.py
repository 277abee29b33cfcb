"""The papers' scores, thresholds and blind rule, as formulas."""
