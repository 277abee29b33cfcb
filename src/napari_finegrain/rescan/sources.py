"""Where re-scanned pixels come from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..analysis.maps import Analysis
from ..analysis.rescanned import ScanPiece
from ..core.arrays import Array
from ..core.digests import digest_of
from ..core.modes import Mode, richness
from ..core.windows import Window, bounds_of
from ..scan.mosaic import under
from ..scan.response import Response, fit_response
from ..scan.stack import Stack
from ..scan.stamps import stamp_of
from ..scan.survey import matching, only_where
from .rounds import Round
from .usable import usable_modes, usable_regions

_COMPARED_RADIUS = 20  # LI pixels


class Rescans(Protocol):
    @property
    def scans(self) -> Mapping[int, Mode]:
        """Return the modes in which anything was re-scanned, under keys from 1 to 255."""

    @property
    def modes(self) -> Array:
        """Return the key of the richest mode in which each LI pixel was re-scanned, or 0."""

    @property
    def digest(self) -> str:
        """Return a digest that changes whenever what the re-scans give to fusion may change."""

    def pieces(self, window: Window, mode: Mode | None) -> Iterable[ScanPiece]:
        """Return the pieces within the window, the poorest first: all of them, or those of one mode."""


@dataclass(frozen=True, eq=False)
class SimulatedRescans:
    """A plan's re-scans, cut from a whole HI stack. Nothing outside the plan is let through."""

    analysis: Analysis
    hi: Stack
    scans: Mapping[int, Mode]
    rounds: Sequence[Array]  # LI grid: the key of each pixel's scan, or 0

    @classmethod
    def of(cls, analysis: Analysis, hi: Stack, planned: Round) -> SimulatedRescans:
        rounds = [regions.raster(analysis.shape) for regions in usable_regions(planned, analysis).by_round()]
        return cls(analysis, hi, usable_modes(planned, analysis), rounds)

    @classmethod
    def everywhere(cls, analysis: Analysis, hi: Stack, mode: Mode) -> SimulatedRescans:
        """Return a re-scan of the whole stack, or of nothing if the survey already holds the mode."""
        scans = {1: mode} if analysis.survey.missing_bands(mode) else {}
        return cls(analysis, hi, scans, [np.full(analysis.shape, len(scans), np.uint8)])

    @cached_property
    def digest(self) -> str:
        return digest_of(stamp_of(under(self.analysis.survey.stack, self.hi)), self.scans, *self.rounds)

    @cached_property
    def modes(self) -> Array:
        if len(self.rounds) == 1:
            return self.rounds[0]
        keys = np.array([0, *sorted(self.scans, key=lambda key: richness(self.scans[key]))], np.uint8)
        ranks = np.zeros(256, np.uint8)
        ranks[keys] = range(len(keys))
        richest = np.max([ranks[raster] for raster in self.rounds], axis=0)
        return np.asarray(keys[richest])

    def pieces(self, window: Window, mode: Mode | None) -> Iterator[ScanPiece]:
        """Yield a piece for each pixel size, so that the stack is read once for all its modes."""
        model = self.analysis.model
        survey = self.analysis.survey
        rounds = np.stack([raster[window.slices()] for raster in self.rounds])
        present = [key for key in np.flatnonzero(np.bincount(rounds.ravel())).tolist() if key]
        scans = {key: self.scans[key] for key in present if mode in (None, self.scans[key])}
        for scale in sorted({scan.scale for scan in scans.values()}):
            same_scale = {key: scan for key, scan in scans.items() if scan.scale == scale}
            bands = tuple(
                dict.fromkeys(band for scan in same_scale.values() for band in survey.missing_bands(scan))
            )
            acquired = np.zeros((len(bands), 256), bool)
            for key, scan in same_scale.items():
                acquired[:, key] = [band in scan.bands for band in bands]
            where = np.asarray(acquired[:, rounds].any(axis=1))
            box = bounds_of(np.asarray(where.any(axis=0)), window)
            assert box is not None
            together = mode or replace(next(iter(same_scale.values())), bands=bands)
            source = matching(self.hi, survey.stack, survey.grid, together, bands, model.card.sampling)
            values = self._response.undone(source.read(box, scale), bands)
            yield ScanPiece(together, box, only_where(values, where[:, *box.inside(window).slices()]))

    @cached_property
    def _response(self) -> Response:
        """Return the HI stack's response against the survey's, fitted on the bands that they share.

        It is fitted around the row that has the most re-scanned tissue.
        """
        model = self.analysis.model
        survey = self.analysis.survey
        shared = [band for band in model.li.bands if band in model.hi.bands]
        seen = (self.modes > 0) & self.analysis.tissue
        if not shared or model.card.modes[0].preprocessing.amide is None or not seen.any():
            return Response()
        row = int(np.count_nonzero(seen, axis=1).argmax())
        seen_cols = np.flatnonzero(seen[row])
        col = int(seen_cols[len(seen_cols) // 2])
        window = Window(row, col, row, col).grown(_COMPARED_RADIUS, self.analysis.shape)
        coarse = matching(
            self.hi, survey.stack, survey.grid, replace(model.hi, scale=1), shared, model.card.sampling
        )
        rescanned = only_where(coarse.read(window), seen[window.slices()])
        surveyed = survey.read(shared, window, 1, model.card.sampling)
        return fit_response(rescanned, surveyed, shared, infrared=True)
