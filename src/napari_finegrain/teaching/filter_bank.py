"""What a painted pixel is known by: its bands, smoothed at several scales, and their texture."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, has_data
from ..core.bands import Band
from ..core.progress import Progress, silent
from ..core.windows import Window
from ..scan.preprocess import Preprocessing, amide_index, fit_preprocessing, silent_bands
from ..scan.regrid import Regridded, band_indices, described
from ..scan.stack import Stack

_SIGMAS = (0.8, 1.6, 3.2, 6.4)  # in the first scan's pixels
_REACH = 20  # of those pixels, which the widest smoothing looks across
_MOST_BANDS = 24
_SAMPLED_SIDE = 400  # pixels each way from the middle, to which the preprocessing is fitted
_READ_VALUES = 2**23  # at a time


@dataclass(frozen=True)
class FilterBank:
    preprocessing: Preprocessing
    pixel_um: float

    @classmethod
    def for_scan(cls, stack: Stack, wanted: tuple[Band, ...] | None = None) -> FilterBank:
        """Return a bank for this scan.

        Of whole spectra it takes evenly spaced bands, with Amide I and one that shows the baseline.
        """
        held, size = described(stack)
        held = wanted or held
        anchors = silent_bands(held)[:1]
        amide = amide_index(held)
        spaced = np.linspace(0, len(held) - 1, min(len(held), _MOST_BANDS)).round().astype(int)
        bands = tuple(dict.fromkeys([*(held[position] for position in spaced), held[amide or 0], *anchors]))
        row = stack.shape[1] // 2
        col = stack.shape[2] // 2
        middle = Window(row, col, row, col).grown(_SAMPLED_SIDE, stack.shape[1:])
        values = stack.read(band_indices(stack, bands), *middle.slices())
        pixels = values[:, has_data(values)][:, ::7]
        if not pixels.size:
            pixels = np.ones((len(bands), 1), np.float32)
        steps = fit_preprocessing(bands, pixels, infrared=amide is not None, anchors=anchors)
        return cls(steps, max(size))

    def features(self, stack: Stack, window: Window, step: int = 1, progress: Progress = silent) -> Array:
        """Return (row, col, feature) for a window of the scan averaged down by `step`.

        The features are NaN where the scan has no data.
        """
        indices = band_indices(stack, self.preprocessing.bands)
        shape = (math.ceil(stack.shape[1] / step), math.ceil(stack.shape[2] / step))
        unit = self.pixel_um / max(described(stack)[1]) / step
        outer = window.grown(round(_REACH * unit) + 1, shape)
        view = Regridded(stack, indices, (step, step))
        raw = np.empty((len(indices), *outer.shape), np.float32)
        for strip in outer.strips(_READ_VALUES // (len(indices) * step**2)):
            progress((strip.top - outer.top) / outer.shape[0], "Reading what is in view")
            raw[:, *strip.inside(outer).slices()] = view.read(strip)
        known = has_data(raw)
        inner = window.inside(outer).slices()
        if not known.all():
            filler = np.median(raw[:, known], axis=1)[:, None, None] if known.any() else 0
            raw = np.where(known, raw, filler)
        planes: list[Array] = []
        smooth = raw.astype(np.float32)
        last_sigma = 0.0
        finer = None
        # Smoothing comes before the preprocessing, since counts and ratios are steady only then.
        for sigma in _SIGMAS:
            extra_sigma = unit * np.sqrt(sigma**2 - last_sigma**2)
            smooth = ndimage.gaussian_filter(smooth, (0, extra_sigma, extra_sigma), truncate=3)
            last_sigma = sigma
            bands = self.preprocessing.apply(smooth)
            planes += list(bands[:, *inner])
            if finer is not None:
                lost_detail = ((bands - finer) ** 2).mean(axis=0)
                texture = np.sqrt(ndimage.gaussian_filter(lost_detail, unit * sigma))
                planes.append(texture[inner])
            finer = bands
        features = np.stack(planes, axis=-1)
        features[~known[inner]] = np.nan
        return features
