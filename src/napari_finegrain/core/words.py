"""Counts in sentences."""


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 region" or "2 regions"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
