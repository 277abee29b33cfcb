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
_LEAST_FITTED = 20  # LI pixels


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
        """Of its finest pixels along an LI pixel."""
        if self._hi is None and not self._rescans.scans:
            return self._survey.scale
        return self._analysis.model.hi.scale

    @cached_property
    def bands(self) -> tuple[Band, ...]:
        """The survey's first."""
        own = self._survey.bands
        others = [band for mode in self._rescans.scans.values() for band in mode.bands]
        others += described(self._hi)[0] if self._hi else ()
        return (*own, *(band for band in dict.fromkeys(others) if find_band(band, own) is None))

    def virtual_stain(self, nuclei: Band, protein: Band) -> VirtualStain:
        return rendering.virtual_stain(nuclei, protein, self._quick_bands, self._sample)

    def band_mix(self, bands: Sequence[Band]) -> BandMix:
        return rendering.band_mix(bands, self._sample)

    def source(self, look: Look, scale: int) -> Source:
        """Of (row, col, 3) uint8, on the LI grid made `scale` times as fine."""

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
        """Those held everywhere, which a whole slide can show without reading all of its HI stack."""
        is_small = self._hi is not None and np.prod(self._hi.shape[1:]) <= _MOST_READ_WHOLE
        return self.bands if is_small else self._survey.bands

    def _sampled(self, band: Band) -> Array:
        step = max(self._analysis.shape) / _SAMPLED_SIDE
        rows, cols = (np.arange(min(step, size) / 2, size, step) for size in self._analysis.shape)
        return np.asarray(ndimage.gaussian_filter(self._values([band], rows, cols, False)[band], 0.5))

    def _values(self, bands: Sequence[Band], rows: Array, cols: Array, sharpen: bool) -> dict[Band, Array]:
        """At these places, in LI pixels. NaN where a band has not been acquired."""
        spacing = max(np.diff(each[:2]).sum() for each in (rows, cols))
        is_overview = spacing * self._survey.scale >= 1
        finer = [band for band in bands if not is_overview or band not in self._survey.bands]
        if self._hi is not None:
            in_hi = [band for band in finer if find_band(band, described(self._hi)[0]) is not None]
            values = dict(zip(in_hi, self._from_hi(in_hi, rows, cols), strict=True)) if in_hi else {}
            return values | {band: self._from_survey(band, rows, cols) for band in bands if band not in in_hi}
        values = {band: self._from_survey(band, rows, cols) for band in bands}
        window = Window(int(rows[0]), int(cols[0]), int(rows[-1]), int(cols[-1])).grown(
            2, self._analysis.shape
        )
        for piece in self._rescans.pieces(window, None) if finer else ():
            self._lay(piece, {band: values[band] for band in finer}, rows, cols, sharpen)
        return values

    def _from_survey(self, band: Band, rows: Array, cols: Array) -> Array:
        survey = self._survey
        if band not in survey.bands:
            return np.full((len(rows), len(cols)), np.nan, np.float32)
        spans, places = zip(*map(_reading, (rows * survey.scale, cols * survey.scale)), strict=True)
        values = sources.interpolated(survey.stack.read([survey.bands.index(band)], *spans)[0], *places)
        release(survey.stack.data)
        return values

    def _from_hi(self, bands: Sequence[Band], rows: Array, cols: Array) -> Array:
        assert self._hi is not None
        grid = self._survey.grid
        hi, offset = aligned(self._hi, self._survey.stack, grid, self._analysis.model.hi)
        held, size = described(hi)
        own = (
            (start + places * coarse / fine).clip(0, limit - 0.5)
            for start, places, coarse, fine, limit in zip(
                offset, (rows, cols), grid.pixel_um, size, hi.shape[1:], strict=True
            )
        )
        spans, places = zip(*map(_reading, own), strict=True)
        return sources.interpolated(hi.read([find_band(band, held) or 0 for band in bands], *spans), *places)

    def _lay(
        self, piece: ScanPiece, values: dict[Band, Array], rows: Array, cols: Array, sharpen: bool
    ) -> None:
        top, left, bottom, right = piece.window
        box = slice(*np.searchsorted(rows, [top, bottom])), slice(*np.searchsorted(cols, [left, right]))
        scale = piece.mode.scale
        acquired = self._survey.missing_bands(piece.mode)
        for band, shown in values.items():
            if band in acquired:
                fine = piece.values[acquired.index(band)]
            elif sharpen and scale > self._survey.scale and band in self._survey.bands:
                fine = self._sharpened(band, piece)
            else:
                continue
            own = sources.interpolated(fine, (rows[box[0]] - top) * scale, (cols[box[1]] - left) * scale)
            np.copyto(shown[box], own, where=~np.isnan(own))

    def _sharpened(self, band: Band, piece: ScanPiece) -> Array:
        """For the computed stain alone: a survey band, with the detail that the re-scan's bands imply."""
        scale = piece.mode.scale
        coarse = np.concatenate(
            [self._survey.read([band], piece.window, 1, "average"), block_mean(piece.values, scale)]
        )
        pixels = coarse[:, has_data(coarse)]
        if pixels.shape[1] < _LEAST_FITTED:
            return np.full(piece.values.shape[1:], np.nan, np.float32)
        covariance = np.cov(pixels)
        ridge = np.diag(0.05 * np.diag(covariance)[1:] + 1e-12)
        weights = np.linalg.solve(covariance[1:, 1:] + ridge, covariance[0, 1:]).astype(np.float32)
        rest = coarse[0] - np.tensordot(weights, coarse[1:], 1)
        places = (sources.centres(slice(None), size, scale) for size in piece.window.shape)
        return np.asarray(np.tensordot(weights, piece.values, 1) + sources.interpolated(rest, *places))


def _reading(places: Array) -> tuple[slice, Array]:
    """The least span to read for evenly spaced places, and where they lie in it."""
    step = max(1, int(np.diff(places[:2]).sum() + 1e-6))
    first = max(0, int(places[0]) - (step == 1))
    return slice(first, int(places[-1]) + 2, step), (places - first - 0.5) / step + 0.5


def stain_picture(stain: PlacedStain, shape: tuple[int, int], pixel: float) -> Array:
    """(row, col, 3) uint8: the stain as it lies on the scan, in pixels of this many LI pixels."""
    assert stain.image is not None
    to_stain = np.linalg.inv(stain.alignment.to_scan) @ zoom(pixel)
    corners = mapped(to_stain, np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * shape[::-1])[:, ::-1]
    box = Window(*corners.min(axis=0).astype(int), *corners.max(axis=0).astype(int))
    colours, to_full = stain.image.region(
        box.overlap(Window.whole(stain.image.shape)), magnification(to_stain)
    )
    turned = resampled(
        np.moveaxis(colours, -1, 0).astype(np.float32), np.linalg.inv(to_full) @ to_stain, shape
    )
    return np.moveaxis(np.nan_to_num(turned, nan=255), 0, -1).astype(np.uint8)


def scan_picture(stack: Stack) -> tuple[Look, Source]:
    """Of a scan that no model has seen, in its own pixels."""
    bands = described(stack)[0]

    def sampler(rows: slice, cols: slice) -> rendering.Sample:
        return cache(lambda band: stack.read([bands.index(band)], rows, cols)[0])

    middle = sampler(*(slice(max(0, size // 2 - 600), size // 2 + 600, 2) for size in stack.shape[1:]))
    dyes = rendering.infrared_dyes(bands)
    look = rendering.virtual_stain(*dyes, bands, middle) if dyes else rendering.band_mix(bands, middle)
    return look, lambda rows, cols: look.picture(sampler(rows, cols))
