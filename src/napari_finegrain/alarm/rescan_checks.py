"""The alarm's checks on one delivered re-scan, from the plainest to the most costly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, block_mean, has_data
from ..core.bands import Band, band_name
from ..core.modes import Mode
from ..core.windows import Window
from ..scan.preprocess import Preprocessing
from .band_fit import BandFit, Misfit
from .rescan_limits import RescanLimits

OFF_BASELINE = "its baseline or gain differs from the survey's"
_MIXED_UP = "its bands do not fit the survey or each other; check their order"
_FAR = 25  # standard deviations
_CHECKED_SIDE = 1024  # pixels of the network's answer
_UNLIKE_FLAT = 0.25  # of the survey's pixels must have another value, for a flat band to be a fault


@dataclass(frozen=True, eq=False)
class CheckedRescan:
    """A re-scan and the survey, within one window."""

    mode: Mode
    raw: Array  # (band, row, col) on the mode's grid, NaN where nothing was acquired
    levelled: Array
    survey_raw: Array  # (LI band, row, col)
    survey_levelled: Array
    was_familiar: Array  # LI grid: where the survey's EU is under its τ_EU
    compute_eu: Callable[[], Array]  # runs the re-scan network, and returns its EU on the LI grid


@dataclass(frozen=True, eq=False)
class RescanChecks:
    li_bands: Sequence[Band]
    hi_bands: Sequence[Band]
    hi_preprocessing: Preprocessing
    limits: RescanLimits
    band_fit: BandFit | None

    def fault(self, rescan: CheckedRescan) -> str | None:
        """Return why the re-scan cannot be trusted, or None if it is sound."""
        mode = rescan.mode
        acquired = has_data(rescan.raw)
        if not acquired.any():
            return "it holds no data"
        held = block_mean(acquired, mode.scale) >= 0.5
        flat_band = self._flat_band(rescan, held)
        if flat_band is not None:
            return f"band {band_name(flat_band)} is flat"
        far_band = self._far_band(mode, rescan.levelled[:, acquired])
        if far_band is not None:
            return f"band {band_name(far_band)} is far outside its usual range; check the units"

        # Where the survey was already unfamiliar, a high EU is no fault of the re-scan.
        judged = held & rescan.was_familiar
        surveyed = rescan.survey_levelled[:, judged]
        means = block_mean(rescan.levelled, mode.scale)[:, judged]
        if self.limits.baseline_weights:
            new_rows = [row for row, band in enumerate(mode.bands) if band not in self.li_bands]
            if self.limits.is_off_baseline(means[new_rows].mean(axis=0), surveyed):
                return OFF_BASELINE
        misfit = self.band_fit.misfit(mode.bands, means, surveyed) if self.band_fit else None
        if misfit is Misfit.BASELINE:
            return OFF_BASELINE
        if fault := self.limits.fault(rescan.raw, mode.bands, rescan.compute_eu()[judged]):
            return fault
        return _MIXED_UP if misfit else None

    def _flat_band(self, rescan: CheckedRescan, held: Array) -> Band | None:
        """Return a band that has one value throughout the re-scan, though the survey shows others."""
        for band, values in zip(rescan.mode.bands, rescan.raw, strict=True):
            if band in self.li_bands and held.sum() > 1 and np.nanmax(values) == np.nanmin(values):
                surveyed = rescan.survey_raw[self.li_bands.index(band), held]
                if np.mean(surveyed != np.nanmax(values)) > _UNLIKE_FLAT:
                    return band
        return None

    def _far_band(self, mode: Mode, pixels: Array) -> Band | None:
        """Return a band whose median is far from the training scans', among these (band, pixel) values."""
        rows = [row for row, band in enumerate(mode.bands) if band in self.hi_bands]
        hi_rows = [self.hi_bands.index(mode.bands[row]) for row in rows]
        medians = np.full((len(self.hi_bands), 1), np.nan, np.float32)
        medians[hi_rows, 0] = np.median(pixels[rows], axis=1)
        deviations = np.abs(self.hi_preprocessing.apply_to_some(medians, ~np.isnan(medians)))
        return self.hi_bands[int(deviations.argmax())] if deviations.max() > _FAR else None


def checked_window(placed: Window, scale: int, survey_shape: tuple[int, int]) -> Window:
    """Return the part of a file that is checked: all of a small one, and the middle of a large one."""
    row = (placed.top + placed.bottom) // 2
    col = (placed.left + placed.right) // 2
    margin = _CHECKED_SIDE // scale // 2
    return Window(row, col, row, col).grown(margin, survey_shape).overlap(placed)


def is_session_off_baseline(faults: Sequence[str | None]) -> bool:
    """Return whether most files of a delivery are off the baseline. Those too small to tell then are too."""
    return 2 * faults.count(OFF_BASELINE) > len(faults)
