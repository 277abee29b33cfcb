"""A simulated core as an infrared microscope would see it: spectra, thickness, blur and noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, block_mean, enlarge
from ..core.classes import TissueClass
from ..scan.stack import Stack
from .anatomy import Anatomy, Planted, Tissue, draw_anatomy, smooth_noise

BANDS = (1030.0, 1080.0, 1170.0, 1238.0, 1280.0, 1338.0, 1400.0, 1452.0, 1545.0, 1655.0)
LI_BANDS = (1080.0, 1238.0, 1545.0, 1655.0)
HI_UM = 1.1
LI_UM = 11.0
SCALE = 10

CLASSES = (
    TissueClass(1, "benign epithelium", "#009E73"),
    TissueClass(2, "malignant epithelium", "#D55E00"),
    TissueClass(3, "loose stroma", "#56B4E9"),
    TissueClass(4, "dense stroma", "#0072B2"),
    TissueClass(5, "desmoplastic stroma", "#CC79A7"),
    TissueClass(6, "other", "#F0E442"),
)
FAMILIAR = (Planted.NEEDS_BANDS, Planted.NEEDS_PIXELS, Planted.NEVER_RESOLVED)

# Invented absorbances with the usual pattern: phosphate (1080, 1238) in cells, the collagen triplet
# (1238, 1280, 1338) in stroma, sugars (1030) in secretions, and the amide bands in everything.
_SPECTRA = np.array(
    [
        [0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00],  # bare slide
        [0.17, 0.20, 0.08, 0.19, 0.09, 0.07, 0.17, 0.16, 0.44, 0.66],
        [0.10, 0.25, 0.12, 0.23, 0.09, 0.07, 0.21, 0.17, 0.47, 0.68],
        [0.09, 0.09, 0.06, 0.16, 0.11, 0.10, 0.11, 0.13, 0.30, 0.45],
        [0.14, 0.14, 0.10, 0.33, 0.23, 0.21, 0.19, 0.25, 0.53, 0.76],
        [0.16, 0.16, 0.13, 0.27, 0.16, 0.13, 0.20, 0.19, 0.48, 0.70],
        [0.24, 0.22, 0.13, 0.11, 0.07, 0.06, 0.11, 0.18, 0.27, 0.44],
    ],
    np.float32,
)
_ATYPICAL = (0.27, 0.18, 0.38, 0.60)  # in the LI bands, whatever the class
_CAUTERISED = (0.09, 0.11, 0.08, 0.17, 0.12, 0.10, 0.16, 0.17, 0.51, 0.62)
# A fibre is a protein, such as wool, with little else.
_FIBRE = (0.11, 0.135, 0.12, 0.195, 0.12, 0.10, 0.14, 0.19, 0.39, 0.72)
_GRAIN = np.array([0.10, 0.20, 0.08, 0.18, 0.14, 0.14, 0.08, 0.08, 0.08, 0.08], np.float32)
_NUCLEUS = np.array([0.01, 0.15, 0.01, 0.05, 0, 0, 0, 0, 0.01, 0.02], np.float32)  # over its surroundings
_IN_LI = [BANDS.index(band) for band in LI_BANDS]
_HI_NOISE = 0.02  # a standard deviation, in absorbance
_LI_NOISE = 0.003  # a real FTIR scan of 25 µm pixels has 0.001
# Standard deviations, after two real FTIR scans (docs/method.md). Their drift is over a whole section.
_BACKGROUND = 0.015
_DRIFT = 0.005
_STRIPES = 0.001


@dataclass(frozen=True, eq=False)
class SimulatedCore:
    li: Stack
    hi: Stack
    labels: Array  # HI grid; 0 on bare slide, folds and fibres
    anatomy: Anatomy

    @property
    def planted(self) -> Array:
        """Return the values of `Planted` on the HI grid."""
        return self.anatomy.planted

    def planted_on_li(self, kind: Planted) -> Array:
        """Return a mask of the LI pixels that lie almost wholly in a planted region."""
        return block_mean(self.planted == kind, SCALE) >= 0.9


def simulate_core(seed: int, side: int = 64, plant: tuple[Planted, ...] = FAMILIAR) -> SimulatedCore:
    """A simulated breast core, from a simulated patient of its own.

    Parameters
    ----------
    side : int
        In LI pixels of 11 µm. HI has ten of its own along each.
    plant : tuple of Planted
        The kinds of difficult region to put in it.

    Returns
    -------
    SimulatedCore
        `li` and `hi` are stacks of absorbance, and `labels` is (row, col) on the HI grid.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> core = fg.simulate_core(0, side=16)
    >>> core.li.shape, core.hi.shape, core.labels.shape
    ((4, 16, 16), (10, 160, 160), (160, 160))
    """
    rng = np.random.default_rng(seed)
    size = side * SCALE
    anatomy = draw_anatomy(size, plant, rng)
    labels = anatomy.labels
    planted = anatomy.planted
    spectra = _SPECTRA * rng.normal(1, 0.012, _SPECTRA.shape).astype(np.float32)
    cube = spectra.T[:, labels]
    for band, value in zip(_IN_LI, _ATYPICAL, strict=True):
        cube[band, planted == Planted.NEEDS_BANDS] = value
    cube[:, planted == Planted.NEVER_RESOLVED] = np.array(_CAUTERISED)[:, None]
    cube *= 1 + _GRAIN[:, None, None] * anatomy.grain
    cube += _NUCLEUS[:, None, None] * _against_its_type(anatomy.nuclei.drawn(size), anatomy.cell_types)
    fold = planted == Planted.FOLD
    # A fold lays tissue from nearby on top, or dense stroma where that is bare slide.
    shifted = np.roll(cube, size // 12, axis=1)
    second_layer = np.where(shifted.any(axis=0), shifted, spectra[Tissue.DENSE][:, None, None])
    cube[:, fold] += second_layer[:, fold]
    cube[:, planted == Planted.FIBRE] = np.array(_FIBRE)[:, None]
    thickness = np.float32(rng.normal(1, 0.05)) + 0.05 * smooth_noise(size, 50, rng)
    cube *= thickness
    for band, wavenumber in zip(cube, BANDS, strict=True):
        band *= 1 + 0.015 * smooth_noise(size, 20, rng)
        band[...] = ndimage.gaussian_filter(band, 1300 / wavenumber)  # longer waves blur more
    li = block_mean(cube[_IN_LI], SCALE)
    li += _LI_NOISE * rng.standard_normal(li.shape, np.float32)
    cube += _HI_NOISE * rng.standard_normal(cube.shape, np.float32)
    slide = _bare_slide(side, rng)
    li += slide
    cube += enlarge(slide, SCALE)
    name = f"simulated core {seed}"
    return SimulatedCore(
        Stack(li, LI_BANDS, (LI_UM, LI_UM), "absorbance", name=name),
        Stack(cube, BANDS, (HI_UM, HI_UM), "absorbance", name=f"{name}, HI"),
        np.where(planted >= Planted.FOLD, 0, labels).astype(np.uint8),
        anatomy,
    )


def _against_its_type(nuclei: Array, cell_types: Array) -> Array:
    """Return the nuclei less their mean in each type of tissue, whose spectrum already holds them."""
    means = np.bincount(cell_types.ravel(), nuclei.ravel()) / np.bincount(cell_types.ravel()).clip(1)
    return np.asarray((nuclei - means[cell_types]) * (cell_types > 0), np.float32)


def _bare_slide(side: int, rng: np.random.Generator) -> Array:
    """Return the background's (row, col) error, which drifts down the scan and differs from line to line."""
    lines = rng.normal(0, _BACKGROUND) + rng.normal(0, _DRIFT) * np.linspace(-0.5, 0.5, side)
    lines += rng.normal(0, _STRIPES, side)
    return np.broadcast_to(lines[:, None].astype(np.float32), (side, side))
