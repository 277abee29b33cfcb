"""Keeping a bounded number of things, evenly spaced."""

import math
from typing import Protocol, Self


class _Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, key: slice, /) -> Self: ...


def thinned[Items: _Sliceable](items: Items, most: int) -> Items:
    """Return every so many of the items, so that at most `most` are left."""
    step = max(1, math.ceil(len(items) / most))
    return items[::step]
