"""The cells of a simulated core: where the nuclei lie, and what shape each has."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.arrays import Array

_SPACING = 8  # HI pixels between neighbours, before jitter


@dataclass(frozen=True)
class CellType:
    share: float  # of the places that hold a nucleus
    radius: float  # HI pixels
    elongation: float
    variety: float  # in size


@dataclass(frozen=True, eq=False)
class Nuclei:
    centres: Array  # (2, count): rows and columns
    radii: Array
    elongations: Array
    angles: Array
    densities: Array

    def drawn(self, size: int, zoom: int = 1) -> Array:
        """Return a picture of the nuclei, from 0 to about 1, on the HI grid made `zoom` times as fine."""
        owners = np.full((size * zoom, size * zoom), -1, np.int32)
        if not len(self.radii):
            return np.zeros(owners.shape, np.float32)
        rows, cols = (self.centres * zoom).astype(int)
        owners[rows, cols] = range(len(self.radii))
        nearest_rows, nearest_cols = ndimage.distance_transform_edt(
            owners < 0, return_distances=False, return_indices=True
        )
        nearest = owners[nearest_rows, nearest_cols]
        down, across = (np.indices(owners.shape, np.float32) + 0.5) / zoom - self.centres[:, nearest]
        cos = np.cos(self.angles)[nearest]
        sin = np.sin(self.angles)[nearest]
        stretch = np.sqrt(self.elongations)[nearest]
        distance = np.hypot((cos * across + sin * down) / stretch, (cos * down - sin * across) * stretch)
        inside = (zoom * (self.radii[nearest] - distance) + 0.5).clip(0, 1)
        return np.asarray(inside * self.densities[nearest], np.float32)


def place_nuclei(kinds: Array, types: list[CellType], flow: Array, rng: np.random.Generator) -> Nuclei:
    """Return nuclei on a jittered lattice. Long ones follow the angles of `flow`.

    `kinds` holds each pixel's position in `types`.
    """
    size = len(kinds)
    lattice = np.mgrid[0:size:_SPACING, 0:size:_SPACING].astype(np.float32)
    lattice[1, ::2] += _SPACING / 2
    centres = lattice.reshape(2, -1) + rng.uniform(-2, 2, (2, lattice[0].size))
    is_inside = ((centres >= 0) & (centres < size - 1)).all(axis=0)
    centres = centres[:, is_inside].astype(np.float32)
    pixels = tuple(centres.astype(int))
    table = np.array([[cell.share, cell.radius, cell.elongation, cell.variety] for cell in types], np.float32)
    share, radius, elongation, variety = table[kinds[pixels]].T
    sizes, turns, densities = rng.standard_normal((3, len(share)), np.float32)
    present = rng.random(len(share)) < share
    return Nuclei(
        centres=centres[:, present],
        radii=(radius * np.exp(variety * sizes))[present],
        elongations=elongation[present],
        angles=(flow[pixels] + turns / elongation**2)[present],
        densities=(1 + variety * densities).clip(0.6, 1.3)[present],
    )
