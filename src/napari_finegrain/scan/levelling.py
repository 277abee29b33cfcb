"""Taking a scan's own bare slide and section thickness out of its infrared absorbance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array, has_data
from ..core.bands import Band
from ..core.windows import Window
from .preprocess import Preprocessing, interpolation_weights
from .tensors import as_tensor, like

if TYPE_CHECKING:
    from torch import Tensor

THICKNESS_RANGE = (0.4, 2.5)  # of the usual; beyond it, the units are more likely wrong than the section
_LEAST_PIXELS = 20  # of tissue or of bare slide, from which to measure it
_BARE_MARGIN = 0.12  # of the tissue's Amide I: how far above the clearest pixels bare slide is looked for
_SPANNED = 0.6  # of the spread of all the pixels' places
_BARE_CONTRAST = 0.3  # of the tissue's: bare slide and wax have no Amide I peak


@dataclass(frozen=True)
class UsualLevels:
    """These are the levels of the training scans."""

    background: tuple[float, ...]  # in each LI band, for a scan that shows no bare slide
    amide: float  # the upper quartile in tissue


@dataclass(frozen=True, eq=False)
class Levels:
    usual: UsualLevels
    bands: tuple[Band, ...]
    planes: Array  # (band, 3): bare slide at the LI grid's corner, and its rise for each row and column
    bare: Window | None  # around the bare slide that was measured; None if the scan shows none
    thickness: float = 1.0  # as a multiple of the usual

    def background[Values: (Array, Tensor)](
        self, bands: Sequence[Band], rows: Values, cols: Values
    ) -> Values:
        """Return bare slide's (band, ...) absorbance at places on the LI grid.

        Drift is not carried on beyond where it was measured.
        """
        top, left, bottom, right = self.bare or (0, 0, 0, 0)
        y = as_tensor(rows).clamp(top, bottom)
        x = as_tensor(cols).clamp(left, right)
        planes = y.new_tensor(at_bands(self.planes, self.bands, bands))
        spare_axes = (1,) * rows.ndim
        level, down, across = planes.T.reshape(3, -1, *spare_axes)
        return like(rows, level + down * y + across * x)

    def apply[Values: (Array, Tensor)](self, raw: Values, bands: Sequence[Band], window: Window) -> Values:
        """Return `raw` levelled. It is (band, row, col) over the window, on the LI grid or a finer one."""
        values = as_tensor(raw)
        scale = raw.shape[-1] / window.shape[1]
        rows, cols = (values.new_tensor(np.arange(size) / scale) for size in raw.shape[1:])
        background = self.background(bands, window.top + rows[:, None], window.left + cols)
        return like(raw, (values - background).div_(self.thickness))

    @property
    def sentence(self) -> str:
        thickness = f"the section was taken as {self.thickness:.2f} times as thick as usual"
        if self.bare is None:
            return f"The scan shows no bare slide, so the training scans' was taken off, and {thickness}."
        top, left, bottom, right = self.bare
        rows = np.array([top, top, bottom, bottom])
        cols = np.array([left, right, left, right])
        corners = self.background(self.bands, rows, cols)
        return (
            f"Bare slide of {corners.mean():.3f} was taken off, with a drift of "
            f"{np.ptp(corners.mean(axis=0)):.3f}, and {thickness}."
        )


def at_bands(values: Array, known: Sequence[Band], wanted: Sequence[Band]) -> Array:
    """Return (known band, ...) values at other wavenumbers: straight between them, and level beyond."""
    wavenumbers = np.array(known, float)
    order = np.argsort(wavenumbers)
    weights = interpolation_weights(np.array(wanted, float), wavenumbers[order])
    return np.asarray(weights @ values[order])


def measure_levels(values: Array, places: Array, li: Preprocessing, usual: UsualLevels) -> Levels:
    """Return a scan's levels, from (LI band, pixel) absorbance at (2, pixel) rows and columns."""
    measured = has_data(values) & values.any(axis=0)  # exact zeros were never measured
    values = values[:, measured]
    places = places[:, measured]
    levels = _bare_slide(values, places, li, usual)
    if levels is None:
        levels = Levels(usual, li.bands, np.outer(usual.background, [1, 0, 0]), None)
    amide = tissue_amide(values - levels.background(li.bands, *places), li, usual.amide)
    return replace(levels, thickness=float(np.clip(amide / usual.amide, *THICKNESS_RANGE)))


def tissue_amide(values: Array, li: Preprocessing, usual: float) -> float:
    """Return the upper quartile of Amide I in tissue, among (LI band, pixel) values with no background."""
    amide = li.without_baseline(values)[li.amide]
    typical = 0.4 * usual
    # What counts as tissue depends on the answer, so repeat.
    for _ in range(3):
        tissue = amide[amide > 0.25 * typical]
        if len(tissue) < _LEAST_PIXELS:
            return usual
        typical = float(np.quantile(tissue, 0.75))
    return typical


def _bare_slide(values: Array, places: Array, li: Preprocessing, usual: UsualLevels) -> Levels | None:
    """Return a plane through the clearest pixels, or None unless they are clear enough to be no tissue."""
    if values.shape[1] < 2 * _LEAST_PIXELS:
        return None
    amide = values[li.amide]
    # The median still shows tissue if Amide I is dead.
    density = np.maximum(amide, np.median(values, axis=0))
    low, high = np.quantile(density, [0.005, 0.95])
    bare = density <= low + _BARE_MARGIN * max(high - low, usual.amide / 2)
    terms = np.stack([np.ones(len(amide)), *places], axis=1)
    for _ in range(5):
        if bare.sum() < _LEAST_PIXELS:
            return None
        above = density - terms @ _planes(density[None], terms, bare)[0]
        noise = 1.5 * np.median(np.abs(above[bare]))
        bare = np.abs(above) <= min(3 * noise, _BARE_MARGIN * usual.amide) + 1e-6
    if not bare.any():
        return None
    other_bands = np.delete(values, li.amide or 0, axis=0)
    baseline = other_bands.min(axis=0) if len(other_bands) else 0
    peak = amide - baseline
    tissue_peak = max(np.quantile(peak, 0.95), usual.amide / 3)
    if np.median(peak[bare]) > _BARE_CONTRAST * tissue_peak:
        return None
    top, left = places[:, bare].min(axis=1)
    bottom, right = places[:, bare].max(axis=1)
    around_bare = Window(int(top), int(left), int(bottom), int(right))
    return Levels(usual, li.bands, _planes(values, terms, bare), around_bare)


def _planes(values: Array, terms: Array, bare: Array) -> Array:
    """Return (band, 3) planes fitted to the bare pixels.

    They are level along an axis unless bare slide spans it, since a slope that is measured beside one edge is
    only the tissue's blur.
    """
    used = terms[bare].std(axis=0) >= _SPANNED * terms.std(axis=0)
    return np.asarray(np.linalg.lstsq(terms[bare] * used, values[:, bare].T)[0].T)
