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
        """Return the image's rows and columns as the map would count them, from 0."""
        row_sign = -1 if "bottom" in self.corner else 1
        col_sign = -1 if "right" in self.corner else 1
        flipped = cells * (row_sign, col_sign)
        from_zero = np.asarray(flipped - flipped.min(axis=0))
        return from_zero[:, ::-1] if self.is_turned else from_zero

    @property
    def words(self) -> str:
        return self.corner + (" with its rows running down" if self.is_turned else "")


def grid_names(cells: Array, orientation: MapOrientation) -> list[str]:
    return [f"{_letters(row)}{col + 1}" for row, col in orientation.cells(cells).tolist()]


def fit_map(
    cells: Array, mapped: Sequence[MappedCore], orientation: MapOrientation | None
) -> tuple[MapOrientation, list[int]]:
    """Return the orientation that fits and, for each core on the slide, its position in `mapped` or -1."""
    if orientation:
        candidates = [orientation]
    else:
        candidates = [MapOrientation(corner, is_turned) for corner in CORNERS for is_turned in (False, True)]
    # Orientations that name every core alike are one fit, which goes by the first of them.
    fits: dict[tuple[int, ...], MapOrientation] = {}
    for candidate in candidates:
        for placing in _placings(candidate.cells(cells), mapped):
            fits.setdefault(placing, candidate)
    strays = min(placing.count(-1) for placing in fits)
    if strays > max(1, _MOST_STRAYS * len(cells)):
        rows, cols = np.ptp(cells, axis=0) + 1
        raise FinegrainError(
            f"The map does not fit the slide: at best, {strays} of the {len(cells)} cores found lie where it "
            f"has none. They span {rows} rows and {cols} columns. Check that the map is this slide's"
            + (", and the corner." if orientation else ".")
        )
    # One speck and one lost core can make the wrong way fit better by one.
    lead = 1 if not strays and len(cells) == len(mapped) else 2
    rivals = {placing: fit for placing, fit in fits.items() if placing.count(-1) < strays + lead}
    ways = dict.fromkeys(rival.words for rival in sorted(rivals.values()))
    if len(ways) > 1:
        raise FinegrainError(
            f"The map fits the slide in more than one way: its first cell may lie {', or '.join(ways)}. "
            "Say where it lies in the image (--corner, and --turned if its rows run down)."
        )
    if len(rivals) > 1:
        raise FinegrainError(
            "The map fits the slide in more than one way, because the slide lacks all or nearly all of a row "
            "or column. Delete that one from a copy of the map."
        )
    placing, orientation = rivals.popitem()
    return orientation, list(placing)


def _placings(cells: Array, mapped: Sequence[MappedCore]) -> Iterator[tuple[int, ...]]:
    """Yield each core's position in `mapped`, or -1, under the best few shifts of the map.

    The slide's empty rows and columns may be lanes between blocks or lost cores, so both readings are tried.
    """
    without_lanes = np.stack([np.unique(numbers, return_inverse=True)[1] for numbers in cells.T], axis=1)
    readings = cells, without_lanes
    maps = np.array([core.cell for core in mapped]), np.array([core.spaced_cell for core in mapped])
    for row_reading, col_reading, map_cells in product(readings, readings, maps):
        slide_cells = np.stack([row_reading[:, 0], col_reading[:, 1]], axis=1)
        positions = {tuple(cell): position for position, cell in enumerate(map_cells.tolist())}
        overlaps = signal.correlate(_filled(map_cells), _filled(slide_cells))
        is_among_best = overlaps >= max(1, overlaps.max() - 1)
        for shift in np.argwhere(is_among_best) - slide_cells.max(axis=0):
            yield tuple(positions.get(tuple(cell), -1) for cell in (slide_cells + shift).tolist())


def _filled(cells: Array) -> Array:
    grid = np.zeros(cells.max(axis=0) + 1, int)
    grid[tuple(cells.T)] = 1
    return grid


def _letters(row: int) -> str:
    prefix = _letters(row // 26 - 1) if row >= 26 else ""
    return prefix + chr(ord("A") + row % 26)
