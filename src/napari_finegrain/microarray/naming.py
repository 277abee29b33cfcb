"""Laying the lab's map on the cores that were found. A wrong name gives one patient another's result, so a
map that fits in more than one way is refused."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import signal

from ..core.arrays import Array
from ..core.errors import FinegrainError
from .lab_map import MappedCore

Corner = Literal["top-left", "top-right", "bottom-left", "bottom-right"]
CORNERS: tuple[Corner, ...] = get_args(Corner)

_MOST_STRAYS = 0.1  # of the cores found; specks and orientation markers are on no map


class MapOrientation(NamedTuple):
    corner: Corner  # where the map's first cell lies
    is_turned: bool = False  # whether the map's rows run down the image

    def cells(self, cells: Array) -> Array:
        """The image's rows and columns as the map would count them, from 0."""
        own = cells * (-1 if "bottom" in self.corner else 1, -1 if "right" in self.corner else 1)
        return np.asarray((own - own.min(axis=0))[:, :: -1 if self.is_turned else 1])

    @property
    def words(self) -> str:
        return self.corner + (" with its rows running down" if self.is_turned else "")


def grid_names(cells: Array, layout: MapOrientation) -> list[str]:
    return [f"{_letters(row)}{col + 1}" for row, col in layout.cells(cells).tolist()]


def fit_map(
    cells: Array, mapped: Sequence[MappedCore], layout: MapOrientation | None
) -> tuple[MapOrientation, list[int]]:
    """For each core on the slide, its position in `mapped`, or -1."""
    layouts = [layout] if layout else [MapOrientation(*each) for each in product(CORNERS, (False, True))]
    fits = dict(reversed([(taken, own) for own in layouts for taken in _placings(own.cells(cells), mapped)]))
    strays = min(taken.count(-1) for taken in fits)
    if strays > max(1, _MOST_STRAYS * len(cells)):
        rows, cols = np.ptp(cells, axis=0) + 1
        raise FinegrainError(
            f"The map does not fit the slide: at best, {strays} of the {len(cells)} cores found lie where it "
            f"has none. They span {rows} rows and {cols} columns. Check that the map is this slide's"
            + (", and the corner." if layout else ".")
        )
    # One speck and one lost core can make the wrong way fit better by one.
    lead = 1 if not strays and len(cells) == len(mapped) else 2
    rivals = {taken: own for taken, own in fits.items() if taken.count(-1) < strays + lead}
    if len(ways := dict.fromkeys(own.words for own in sorted(rivals.values()))) > 1:
        raise FinegrainError(
            f"The map fits the slide in more than one way: its first cell may lie {', or '.join(ways)}. "
            "Say where it lies in the image (--corner, and --turned if its rows run down)."
        )
    if len(rivals) > 1:
        raise FinegrainError(
            "The map fits the slide in more than one way, because the slide lacks all or nearly all of a row "
            "or column. Delete that one from a copy of the map."
        )
    ((taken, layout),) = rivals.items()
    return layout, list(taken)


def _placings(cells: Array, mapped: Sequence[MappedCore]) -> Iterator[tuple[int, ...]]:
    """The best few shifts. The slide's empty rows and columns may be lanes between blocks, or lost cores."""
    closed = np.stack([np.unique(own, return_inverse=True)[1] for own in cells.T], axis=1)
    maps = np.array([core.cell for core in mapped]), np.array([core.spaced_cell for core in mapped])
    for rows, cols, places in product((cells, closed), (cells, closed), maps):
        own = np.stack([rows[:, 0], cols[:, 1]], axis=1)
        at = {tuple(cell): k for k, cell in enumerate(places.tolist())}
        overlaps = signal.correlate(_filled(places), _filled(own))
        for shift in np.argwhere(overlaps >= max(1, overlaps.max() - 1)) - own.max(axis=0):
            yield tuple(at.get(tuple(cell), -1) for cell in (own + shift).tolist())


def _filled(cells: Array) -> Array:
    grid = np.zeros(cells.max(axis=0) + 1, int)
    grid[tuple(cells.T)] = 1
    return grid


def _letters(row: int) -> str:
    return (_letters(row // 26 - 1) if row >= 26 else "") + chr(ord("A") + row % 26)
