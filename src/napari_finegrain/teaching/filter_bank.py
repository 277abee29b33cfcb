"""What a painted pixel is known by: its bands, smoothed at several scales, and their texture."""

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
_REACH = 20
_MOST_BANDS = 24
_SAMPLED_SIDE = 400
_READ_VALUES = 2**23


@dataclass(frozen=True)
class FilterBank:
    preprocessing: Preprocessing
    pixel_um: float

    @classmethod
    def for_scan(cls, stack: Stack, wanted: tuple[Band, ...] | None = None) -> FilterBank:
        """Of whole spectra it takes evenly spaced bands, with Amide I and one that shows the baseline."""
        held, size = described(stack)
        held = wanted or held
        anchors = silent_bands(held)[:1]
        amide = amide_index(held)
        spaced = np.linspace(0, len(held) - 1, min(len(held), _MOST_BANDS)).round().astype(int)
        bands = tuple(dict.fromkeys([*(held[k] for k in spaced), held[amide or 0], *anchors]))
        rows = stack.shape[1] // 2
        cols = stack.shape[2] // 2
        middle = Window(rows, cols, rows, cols).grown(_SAMPLED_SIDE, stack.shape[1:])
        values = stack.read(band_indices(stack, bands), *middle.slices())
        pixels = values[:, has_data(values)][:, ::7]
        if not pixels.size:
            pixels = np.ones((len(bands), 1), np.float32)
        steps = fit_preprocessing(bands, pixels, infrared=amide is not None, anchors=anchors)
        return cls(steps, max(size))

    def features(self, stack: Stack, window: Window, step: int = 1, progress: Progress = silent) -> Array:
        """(row, col, feature), for a window of the scan averaged down by `step`. NaN where it has no data."""
        indices = band_indices(stack, self.preprocessing.bands)
        shape = stack.shape[1:]
        unit = self.pixel_um / max(described(stack)[1]) / step
        outer = window.grown(round(_REACH * unit) + 1, (-(-shape[0] // step), -(-shape[1] // step)))
        view = Regridded(stack, indices, (step, step))
        raw = np.empty((len(indices), *outer.shape), np.float32)
        for strip in outer.strips(_READ_VALUES // (len(indices) * step**2)):
            progress((strip.top - outer.top) / outer.shape[0], "Reading what is in view")
            raw[:, *strip.inside(outer).slices()] = view.read(strip)
        known = has_data(raw)
        inner = window.inside(outer).slices()
        if not known.all():
            raw = np.where(known, raw, np.median(raw[:, known], axis=1)[:, None, None] if known.any() else 0)
        planes: list[Array] = []
        smooth = raw.astype(np.float32)
        so_far = 0.0
        before = None
        for sigma in _SIGMAS:  # smoothing comes first, since counts and ratios are steady only then
            more = unit * np.sqrt(sigma**2 - so_far**2)
            smooth = ndimage.gaussian_filter(smooth, (0, more, more), truncate=3)
            so_far = sigma
            own = self.preprocessing.apply(smooth)
            planes += list(own[:, *inner])
            if before is not None:
                planes.append(
                    np.sqrt(ndimage.gaussian_filter(((own - before) ** 2).mean(axis=0), unit * sigma))[inner]
                )
            before = own
        features = np.stack(planes, axis=-1)
        features[~known[inner]] = np.nan
        return features
