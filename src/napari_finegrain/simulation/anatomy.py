"""The layout of a simulated breast core: ducts, tumour nests and stroma, with regions planted in them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from .cells import CellType, Nuclei, place_nuclei


class Tissue(IntEnum):
    BENIGN = 1
    MALIGNANT = 2
    LOOSE = 3
    DENSE = 4
    DESMOPLASTIC = 5
    OTHER = 6


class Planted(IntEnum):
    NEEDS_BANDS = 1  # three classes that look alike in the LI bands
    NEEDS_PIXELS = 2  # three classes mingled within each LI pixel
    NEVER_RESOLVED = 3  # cautery: three classes that look alike in every band
    FOLD = 4
    FIBRE = 5


@dataclass(frozen=True, eq=False)
class Anatomy:
    labels: Array  # 0 is bare slide
    planted: Array
    grain: Array  # collagen fibres in stroma and granules elsewhere, about -1 to 1
    nuclei: Nuclei
    cell_types: Array  # each pixel's position in `_CELLS`


# These are bare slide, the six tissues, and cautery, which smears every nucleus alike.
_CELLS = [
    CellType(0, 1, 1, 0),
    CellType(1, 2.5, 1.25, 0.08),
    CellType(0.9, 3.1, 1.35, 0.2),
    CellType(0.13, 1.9, 1.8, 0.12),
    CellType(0.05, 1.7, 4, 0.12),
    CellType(0.24, 2.1, 3.5, 0.15),
    CellType(0.02, 1.3, 1.1, 0.2),
    CellType(0.6, 2.2, 5, 0.15),
]


def smooth_noise(size: int, width: float, rng: np.random.Generator) -> Array:
    """Return a square of noise with unit variance, and features about `width` pixels across."""
    coarse = max(1, int(width / 3))
    side = size // coarse + 2
    field = ndimage.gaussian_filter(rng.standard_normal((side, side)), width / coarse, mode="wrap")
    if coarse > 1:
        field = ndimage.zoom(field, coarse, order=1)
    field = field[:size, :size]
    return np.asarray((field - field.mean()) / field.std(), np.float32)


def draw_anatomy(size: int, plant: tuple[Planted, ...], rng: np.random.Generator) -> Anatomy:
    def noise(width: float) -> Array:
        return smooth_noise(size, width, rng)

    y, x = np.mgrid[:size, :size].astype(np.float32)
    y = y + 4 * noise(22)
    x = x + 4 * noise(22)
    labels = np.where(noise(45) > 0.5, Tissue.LOOSE, Tissue.DENSE).astype(np.uint8)

    # A duct is a ring of benign epithelium around its lumen, in a cuff of loose stroma.
    duct_count = max(2, size**2 // 45000)
    for _ in range(duct_count):
        row, col = rng.uniform(0, size, 2)
        radius = rng.uniform(24, 46)
        turn = rng.uniform(0, np.pi)
        along = np.cos(turn) * (x - col) + np.sin(turn) * (y - row)
        across = np.cos(turn + np.pi / 2) * (x - col) + np.sin(turn + np.pi / 2) * (y - row)
        distance = np.hypot(along / rng.uniform(1, 1.6), across)
        labels[(distance < radius + 16) & (labels == Tissue.DENSE)] = Tissue.LOOSE
        labels[distance < radius] = Tissue.BENIGN
        labels[distance < radius - 17] = Tissue.OTHER

    # Behind the tumour's front, the stroma is desmoplastic and holds malignant nests.
    front = noise(90) + rng.uniform(-0.3, 0.3)
    labels[(front > 0.35) & np.isin(labels, (Tissue.LOOSE, Tissue.DENSE))] = Tissue.DESMOPLASTIC
    nests = np.minimum(noise(15), 4 * (front - 0.5))
    labels[(nests > 0.05) & (labels == Tissue.DESMOPLASTIC)] = Tissue.MALIGNANT
    labels[(nests > 1.9) & (labels == Tissue.MALIGNANT)] = Tissue.OTHER

    planted = np.zeros((size, size), np.uint8)
    mixtures = {
        Planted.NEEDS_BANDS: (16.0, (Tissue.BENIGN, Tissue.MALIGNANT, Tissue.OTHER)),
        Planted.NEEDS_PIXELS: (1.8, (Tissue.MALIGNANT, Tissue.LOOSE, Tissue.DENSE)),
        Planted.NEVER_RESOLVED: (5.0, (Tissue.BENIGN, Tissue.MALIGNANT, Tissue.DESMOPLASTIC)),
    }
    base_angle = rng.uniform(0, 2 * np.pi)
    ragged = np.tanh(noise(14))
    for kind in plant:
        angle = base_angle + 2 * np.pi * kind / len(Planted)
        dy = y - size * (0.5 + 0.28 * np.sin(angle))
        dx = x - size * (0.5 + 0.28 * np.cos(angle))
        along = np.cos(angle) * dy - np.sin(angle) * dx
        across = np.sin(angle) * dy + np.cos(angle) * dx
        if kind in mixtures:
            width, members = mixtures[kind]
            where = np.hypot(dy, dx) < 0.115 * size * (1 + 0.2 * ragged)
            strongest = np.argmax([noise(width) for _ in members], axis=0)
            labels[where] = np.array(members)[strongest][where]
        elif kind == Planted.FOLD:
            where = np.hypot(along / 0.14, across / 0.035) < size
        else:
            where = (np.abs(across + along**2 / (0.4 * size)) < 15) & (np.abs(along) < 0.13 * size)
        planted[where] = kind
    outside = np.hypot(y - size / 2, x - size / 2) > 0.48 * size
    labels[outside] = 0
    planted[outside] = 0

    # Fibres are the contours of a field that rises towards the epithelium, so they run around it.
    cauterised = planted == Planted.NEVER_RESOLVED
    cellular = np.isin(labels, (Tissue.BENIGN, Tissue.MALIGNANT, Tissue.OTHER)) | cauterised
    field = y * np.cos(base_angle) + x * np.sin(base_angle) + 12 * noise(60)
    field += 60 * ndimage.gaussian_filter(cellular.astype(np.float32), 14)
    bundles = np.sin(0.5 * field + 1.5 * noise(7)) + np.sin(1.1 * field + 2.5 * noise(5))
    grain = np.where(cellular, 0.5 * np.tanh(noise(1.5)), np.tanh(0.8 * bundles))
    down, across = np.gradient(field)
    cell_types = np.where(cauterised, len(_CELLS) - 1, labels)
    flow = np.where(cauterised, base_angle, np.arctan2(across, -down))
    return Anatomy(labels, planted, grain, place_nuclei(cell_types, _CELLS, flow, rng), cell_types)
