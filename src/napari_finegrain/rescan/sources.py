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

_COMPARED_REACH = 20  # LI pixels


class Rescans(Protocol):
    @property
    def scans(self) -> Mapping[int, Mode]:
        """The modes in which anything was re-scanned, under keys from 1 to 255."""

    @property
    def modes(self) -> Array:
        """LI grid: the key of the richest mode in which each pixel was re-scanned, or 0."""

    @property
    def digest(self) -> str:
        """It changes whenever what they give to fusion may."""

    def pieces(self, window: Window, mode: Mode | None) -> Iterable[ScanPiece]:
        """Those within the window, the poorest first: all of them, or those of one mode."""


@dataclass(frozen=True, eq=False)
class SimulatedRescans:
    """A plan's re-scans, cut from a whole HI stack. Nothing outside the plan is let through."""

    analysis: Analysis
    hi: Stack
    scans: Mapping[int, Mode]
    rounds: Sequence[Array]  # LI grid: the key of each pixel's scan, or 0

    @classmethod
    def of(cls, analysis: Analysis, hi: Stack, planned: Round) -> SimulatedRescans:
        rounds = [own.raster(analysis.shape) for own in usable_regions(planned, analysis).by_round()]
        return cls(analysis, hi, usable_modes(planned, analysis), rounds)

    @classmethod
    def everywhere(cls, analysis: Analysis, hi: Stack, mode: Mode) -> SimulatedRescans:
        """Nothing, if the survey already holds the mode."""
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
        return np.asarray(keys[np.max([ranks[each] for each in self.rounds], axis=0)])

    def pieces(self, window: Window, mode: Mode | None) -> Iterator[ScanPiece]:
        """One for each pixel size, so that the stack is read once for all the modes that share it."""
        model = self.analysis.model
        survey = self.analysis.survey
        rounds = np.stack([each[window.slices()] for each in self.rounds])
        present = [key for key in np.flatnonzero(np.bincount(rounds.ravel())).tolist() if key]
        scans = {key: self.scans[key] for key in present if mode in (None, self.scans[key])}
        for scale in sorted({own.scale for own in scans.values()}):
            alike = {key: own for key, own in scans.items() if own.scale == scale}
            bands = tuple(dict.fromkeys(band for own in alike.values() for band in survey.missing_bands(own)))
            acquired = np.zeros((len(bands), 256), bool)
            for key, own in alike.items():
                acquired[:, key] = [band in own.bands for band in bands]
            where = np.asarray(acquired[:, rounds].any(axis=1))
            box = bounds_of(np.asarray(where.any(axis=0)), window)
            assert box is not None
            together = mode or replace(next(iter(alike.values())), bands=bands)
            source = matching(self.hi, survey.stack, survey.grid, together, bands, model.card.sampling)
            values = self._response.undone(source.read(box, scale), bands)
            yield ScanPiece(together, box, only_where(values, where[:, *box.inside(window).slices()]))

    @cached_property
    def _response(self) -> Response:
        """Against the survey's, from their shared bands, around the busiest row that is let through."""
        model = self.analysis.model
        survey = self.analysis.survey
        shared = [band for band in model.li.bands if band in model.hi.bands]
        seen = (self.modes > 0) & self.analysis.tissue
        if not shared or model.card.modes[0].preprocessing.amide is None or not seen.any():
            return Response()
        row = int(np.count_nonzero(seen, axis=1).argmax())
        col = int(np.flatnonzero(seen[row])[np.count_nonzero(seen[row]) // 2])
        window = Window(row, col, row, col).grown(_COMPARED_REACH, self.analysis.shape)
        coarse = matching(
            self.hi, survey.stack, survey.grid, replace(model.hi, scale=1), shared, model.card.sampling
        )
        own = only_where(coarse.read(window), seen[window.slices()])
        return fit_response(own, survey.read(shared, window, 1, model.card.sampling), shared, infrared=True)
