"""Plain values and helpers that every other part uses."""
