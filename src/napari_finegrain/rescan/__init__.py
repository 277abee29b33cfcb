"""Rounds, what comes back from the instrument, its checks, and fusion."""
