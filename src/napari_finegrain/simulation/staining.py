"""A simulated core's H&E, as a slide scanner would see it: turned, mirrored, and in finer pixels."""

import numpy as np
from scipy import ndimage
from skimage.transform import AffineTransform, warp

from ..core.arrays import Array, enlarge
from ..stain.rendering import through_dyes
from .anatomy import Planted, smooth_noise
from .core import HI_UM, SimulatedCore

ZOOM = 2  # the stain's pixels along an HI pixel
STAIN_UM = HI_UM / ZOOM
# For each cell type: haematoxylin in the cytoplasm, eosin, and how much of the eosin follows the grain.
_DYES = np.array(
    [
        [0, 0, 0],
        [0.2, 0.42, 0.25],
        [0.3, 0.4, 0.3],
        [0.05, 0.26, 0.75],
        [0.04, 0.72, 0.45],
        [0.14, 0.42, 0.55],
        [0.03, 0.16, 0.35],
        [0.3, 0.9, 0.1],
    ],
    np.float32,
)


def simulate_stain(core: SimulatedCore, degrees: float = 0, mirrored: bool = False) -> tuple[Array, Array]:
    """Return a (row, col, 3) picture in pixels of `STAIN_UM`, and the affine from it to the core's µm.

    Both are in (x, y), and count from the top-left corner.
    """
    anatomy = core.anatomy
    rng = np.random.default_rng(0)
    size = len(anatomy.labels)
    cytoplasm, eosin, texture = np.moveaxis(_DYES[anatomy.cell_types], -1, 0)
    eosin = eosin * (1 + texture * anatomy.grain)
    dyes = ndimage.gaussian_filter(enlarge(np.stack([cytoplasm, eosin]), ZOOM), (0, 0.9, 0.9))
    nuclei = anatomy.nuclei.drawn(size, ZOOM) * enlarge(anatomy.labels > 0, ZOOM)
    dyes[0] += 0.85 * nuclei * (1 + 0.2 * smooth_noise(size * ZOOM, 1, rng))
    dyes[1] *= (1 - 0.4 * nuclei) * (1 + 0.08 * smooth_noise(size * ZOOM, 1, rng))
    fold = enlarge(anatomy.planted == Planted.FOLD, ZOOM)
    fibre = enlarge(anatomy.planted == Planted.FIBRE, ZOOM)
    dyes[:, fold] += np.roll(dyes, size * ZOOM // 12, axis=1)[:, fold] + [[0.1], [0.2]]
    dyes[:, fibre] = [[0.12], [1.5]]
    middle = np.full(2, size * ZOOM / 2)
    side = round(1.12 * size * ZOOM)
    to_core = (
        AffineTransform(translation=(-side / 2, -side / 2))
        + AffineTransform(scale=(-1 if mirrored else 1, 1), rotation=np.radians(degrees))
        + AffineTransform(translation=middle)
    )
    centres = AffineTransform(translation=(0.5, 0.5))
    turned = [warp(dye, centres + to_core + centres.inverse, output_shape=(side, side)) for dye in dyes]
    return through_dyes(*turned), np.diag([STAIN_UM, STAIN_UM, 1]) @ to_core.params
