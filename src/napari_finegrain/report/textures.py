"""How maps are told apart without colour: classes are outlined, doubt is hatched, and the plan is framed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..core import sources
from ..core.arrays import Array
from ..core.sources import Source

Texture = Literal["outline", "frame", "stripes", "dots", "grid", "none"]

_PERIOD = 10  # pixels
_WIDTHS = {"outline": 2, "frame": 4}  # pixels
_LEAST_SIDE = 600  # pixels, on which lines are drawn
_LEAST_SCALE = 4  # of those pixels along an LI pixel


class Key(NamedTuple):
    name: str
    colour: str
    texture: Texture = "outline"


Legend = Mapping[int, Key]


@dataclass(frozen=True, eq=False)
class LabelMap:
    source: Source
    legend: Legend
    scale: int = 1  # of its pixels along an LI pixel

    def on(self, shape: tuple[int, int], scale: int) -> Source:
        """Return the map on the grid that is `scale` times as fine as the LI grid of this shape."""
        if scale == self.scale:
            return self.source
        map_shape = shape[0] * self.scale, shape[1] * self.scale
        return sources.coarse(self.source, map_shape, scale // self.scale)


def line_scale(shape: tuple[int, int], hi_scale: int) -> int:
    """Return a multiple of HI's scale that is fine enough for thin lines around LI pixels."""
    wanted = max(_LEAST_SCALE, _LEAST_SIDE // max(shape))
    return hi_scale * max(1, round(wanted / hi_scale))


def textured(values: Array, legend: Legend, top: int = 0, left: int = 0) -> Array:
    drawn = _edges(values, 1)
    for texture in {key.texture for key in legend.values()}:
        with_texture = [value for value, key in legend.items() if key.texture == texture]
        where = np.isin(values, with_texture, kind="sort")
        if texture == "none":
            drawn &= ~where
        elif texture in _WIDTHS:
            drawn |= where & _edges(values, _WIDTHS[texture])
        else:
            drawn |= where & pattern(texture, values.shape, top, left)
    return np.asarray(values * drawn)


def pattern(texture: Texture, shape: tuple[int, ...], top: int = 0, left: int = 0) -> Array:
    row, col = np.ogrid[top : top + _PERIOD, left : left + _PERIOD]
    tiles = {
        "stripes": (row + col) % _PERIOD < 3,
        "dots": (row % _PERIOD < 4) & (col % _PERIOD < 4),
        "grid": (row % _PERIOD < 2) | (col % _PERIOD < 2),
    }
    tile = tiles.get(texture, np.zeros((_PERIOD, _PERIOD), bool))
    repeats = [size // _PERIOD + 1 for size in shape]
    return np.tile(tile, repeats)[: shape[0], : shape[1]]


def _edges(values: Array, width: int) -> Array:
    edges = np.zeros(values.shape, bool)
    for turned_edges, turned_values in ((edges, values), (edges.T, values.T)):
        differs = turned_values[width:] != turned_values[:-width]
        turned_edges[width:] |= differs
        turned_edges[:-width] |= differs
    return edges


def ring(down: Array, across: Array, radius: float, width: float) -> Array:
    """Return a ring at these distances from its centre: 2 along its middle, and 1 on either side of that."""
    gap = np.abs(np.hypot(down[:, None], across) - radius)
    return np.asarray((gap < width) + (gap < width / 2).astype(np.uint8))
