"""A case's tissue as a picture: each band at the finest that was acquired at each place."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from ..analysis.rescanned import ScanPiece
from ..core import sources
from ..core.affine import magnification, mapped, zoom
from ..core.arrays import Array, block_mean, has_data
from ..core.bands import Band, find_band
from ..core.scratch import release
from ..core.sources import Source
from ..core.windows import Window
from ..rescan.patches import PlacedRescans
from ..review.attachments import PlacedStain
from ..review.case import Case
from ..scan.regrid import described
from ..scan.stack import Stack
from ..scan.survey import aligned
from ..stain import rendering
from ..stain.matching import resampled
from ..stain.rendering import BandMix, Look, VirtualStain

_SAMPLED_SIDE = 300  # pixels, from which a look's limits are taken
_MOST_READ_WHOLE = 3000**2  # pixels of an HI stack
_LEAST_FITTED = 20  # LI pixels, on which a band's sharpening is fitted


class TissuePicture:
    def __init__(self, case: Case) -> None:
        self._analysis = case.analysis
        self._survey = case.analysis.survey
        self._hi = case.hi
        self._delivered = case.delivered
        self._rescans = PlacedRescans(case.analysis, case.delivered)
        self._sample = cache(self._sampled)
        dyes = rendering.infrared_dyes(self._quick_bands)
        self.default_look: Look = self.virtual_stain(*dyes) if dyes else self.band_mix(self.bands)

    def is_of(self, case: Case) -> bool:
        return (self._survey, self._hi, self._delivered) == (case.analysis.survey, case.hi, case.delivered)

    @cached_property
    def scale(self) -> int:
        """Return how many of the picture's finest pixels lie along an LI pixel."""
        if self._hi is None and not self._rescans.scans:
            return self._survey.scale
        return self._analysis.model.hi.scale

    @cached_property
    def bands(self) -> tuple[Band, ...]:
        """Return every band that was acquired anywhere, with the survey's first."""
        survey_bands = self._survey.bands
        later_bands = [band for mode in self._rescans.scans.values() for band in mode.bands]
        if self._hi:
            hi_bands, _ = described(self._hi)
            later_bands += hi_bands
        new_bands = [band for band in dict.fromkeys(later_bands) if find_band(band, survey_bands) is None]
        return (*survey_bands, *new_bands)

    def virtual_stain(self, nuclei: Band, protein: Band) -> VirtualStain:
        return rendering.virtual_stain(nuclei, protein, self._quick_bands, self._sample)

    def band_mix(self, bands: Sequence[Band]) -> BandMix:
        return rendering.band_mix(bands, self._sample)

    def source(self, look: Look, scale: int) -> Source:
        """Return a source of (row, col, 3) uint8, on the LI grid made `scale` times as fine."""

        def picture(rows: slice, cols: slice) -> Array:
            height, width = self._analysis.shape
            down = sources.centres(rows, height, scale)
            across = sources.centres(cols, width, scale)
            if not len(down) or not len(across):
                return np.zeros((len(down), len(across), 3), np.uint8)
            values = self._values(look.bands, down, across, isinstance(look, VirtualStain))
            return look.picture(values.__getitem__)

        return picture

    @property
    def _quick_bands(self) -> tuple[Band, ...]:
        """Return the bands held everywhere, which a whole slide can show without reading all its HI stack."""
        is_small = self._hi is not None and np.prod(self._hi.shape[1:]) <= _MOST_READ_WHOLE
        return self.bands if is_small else self._survey.bands

    def _sampled(self, band: Band) -> Array:
        step = max(self._analysis.shape) / _SAMPLED_SIDE
        rows, cols = (np.arange(min(step, size) / 2, size, step) for size in self._analysis.shape)
        values = self._values([band], rows, cols, sharpen=False)
        return np.asarray(ndimage.gaussian_filter(values[band], 0.5))

    def _values(self, bands: Sequence[Band], rows: Array, cols: Array, sharpen: bool) -> dict[Band, Array]:
        """Return each band at these places, given in LI pixels. It is NaN where it has not been acquired."""
        spacing = max(_spacing(rows), _spacing(cols))
        is_overview = spacing * self._survey.scale >= 1
        finer = [band for band in bands if not is_overview or band not in self._survey.bands]
        if self._hi is not None:
            in_hi = [band for band in finer if find_band(band, described(self._hi)[0]) is not None]
            values = {band: self._from_survey(band, rows, cols) for band in bands if band not in in_hi}
            if in_hi:
                values.update(zip(in_hi, self._from_hi(in_hi, rows, cols), strict=True))
            return values
        values = {band: self._from_survey(band, rows, cols) for band in bands}
        if not finer:
            return values
        window = Window(int(rows[0]), int(cols[0]), int(rows[-1]), int(cols[-1]))
        window = window.grown(2, self._analysis.shape)
        for piece in self._rescans.pieces(window, None):
            self._lay(piece, {band: values[band] for band in finer}, rows, cols, sharpen)
        return values

    def _from_survey(self, band: Band, rows: Array, cols: Array) -> Array:
        survey = self._survey
        if band not in survey.bands:
            return np.full((len(rows), len(cols)), np.nan, np.float32)
        row_span, rows_in_span = _reading(rows * survey.scale)
        col_span, cols_in_span = _reading(cols * survey.scale)
        stored = survey.stack.read([survey.bands.index(band)], row_span, col_span)[0]
        values = sources.interpolated(stored, rows_in_span, cols_in_span)
        release(survey.stack.data)
        return values

    def _from_hi(self, bands: Sequence[Band], rows: Array, cols: Array) -> Array:
        assert self._hi is not None
        grid = self._survey.grid
        hi, offset = aligned(self._hi, self._survey.stack, grid, self._analysis.model.hi)
        hi_bands, hi_pixel_um = described(hi)

        def in_hi_pixels(places: Array, axis: int) -> Array:
            hi_places = offset[axis] + places * grid.pixel_um[axis] / hi_pixel_um[axis]
            return np.asarray(hi_places.clip(0, hi.shape[1:][axis] - 0.5))

        row_span, rows_in_span = _reading(in_hi_pixels(rows, 0))
        col_span, cols_in_span = _reading(in_hi_pixels(cols, 1))
        indices = [find_band(band, hi_bands) or 0 for band in bands]
        return sources.interpolated(hi.read(indices, row_span, col_span), rows_in_span, cols_in_span)

    def _lay(
        self, piece: ScanPiece, values: dict[Band, Array], rows: Array, cols: Array, sharpen: bool
    ) -> None:
        """Write a piece of a re-scan over `values`, wherever it has data."""
        top, left, bottom, right = piece.window
        row_span = slice(*np.searchsorted(rows, [top, bottom]))
        col_span = slice(*np.searchsorted(cols, [left, right]))
        scale = piece.mode.scale
        acquired = self._survey.missing_bands(piece.mode)
        for band, shown in values.items():
            if band in acquired:
                fine = piece.values[acquired.index(band)]
            elif sharpen and scale > self._survey.scale and band in self._survey.bands:
                fine = self._sharpened(band, piece)
            else:
                continue
            rescanned = sources.interpolated(
                fine, (rows[row_span] - top) * scale, (cols[col_span] - left) * scale
            )
            np.copyto(shown[row_span, col_span], rescanned, where=~np.isnan(rescanned))

    def _sharpened(self, band: Band, piece: ScanPiece) -> Array:
        """Return a survey band with the detail that the re-scan's bands imply, for the virtual stain."""
        scale = piece.mode.scale
        surveyed = self._survey.read([band], piece.window, 1, "average")
        coarse = np.concatenate([surveyed, block_mean(piece.values, scale)])
        pixels = coarse[:, has_data(coarse)]
        if pixels.shape[1] < _LEAST_FITTED:
            return np.full(piece.values.shape[1:], np.nan, np.float32)
        covariance = np.cov(pixels)
        ridge = np.diag(0.05 * np.diag(covariance)[1:] + 1e-12)
        weights = np.linalg.solve(covariance[1:, 1:] + ridge, covariance[0, 1:]).astype(np.float32)
        residual = coarse[0] - np.tensordot(weights, coarse[1:], 1)
        places = (sources.centres(slice(None), size, scale) for size in piece.window.shape)
        return np.asarray(np.tensordot(weights, piece.values, 1) + sources.interpolated(residual, *places))


def _spacing(places: Array) -> float:
    """Return the distance between evenly spaced places, or 0 if there is only one."""
    return float(places[1] - places[0]) if len(places) > 1 else 0.0


def _reading(places: Array) -> tuple[slice, Array]:
    """Return the least span to read for evenly spaced places, and where they lie in what is read."""
    step = max(1, int(_spacing(places) + 1e-6))
    margin = 1 if step == 1 else 0
    first = max(0, int(places[0]) - margin)
    span = slice(first, int(places[-1]) + 2, step)
    return span, (places - first - 0.5) / step + 0.5


def stain_picture(stain: PlacedStain, shape: tuple[int, int], pixel: float) -> Array:
    """Return the stain as it lies on the scan, as (row, col, 3) uint8 in pixels of `pixel` LI pixels."""
    assert stain.image is not None
    to_stain = np.linalg.inv(stain.alignment.to_scan) @ zoom(pixel)
    rows, cols = shape
    corners = np.array([[0, 0], [cols, 0], [0, rows], [cols, rows]])
    on_stain = mapped(to_stain, corners)[:, ::-1]  # (y, x)
    box = Window(*on_stain.min(axis=0).astype(int), *on_stain.max(axis=0).astype(int))
    box = box.overlap(Window.whole(stain.image.shape))
    colours, to_full = stain.image.region(box, magnification(to_stain))
    channels = np.moveaxis(colours, -1, 0).astype(np.float32)
    turned = resampled(channels, np.linalg.inv(to_full) @ to_stain, shape)
    return np.moveaxis(np.nan_to_num(turned, nan=255), 0, -1).astype(np.uint8)


def scan_picture(stack: Stack) -> tuple[Look, Source]:
    """Return a look and a picture for a scan that no model has seen, in the scan's own pixels."""
    bands = described(stack)[0]

    def sampler(rows: slice, cols: slice) -> rendering.Sample:
        return cache(lambda band: stack.read([bands.index(band)], rows, cols)[0])

    middle_rows, middle_cols = (
        slice(max(0, size // 2 - 600), size // 2 + 600, 2) for size in stack.shape[1:]
    )
    middle = sampler(middle_rows, middle_cols)
    dyes = rendering.infrared_dyes(bands)
    look = rendering.virtual_stain(*dyes, bands, middle) if dyes else rendering.band_mix(bands, middle)
    return look, lambda rows, cols: look.picture(sampler(rows, cols))
