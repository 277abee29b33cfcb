"""Where re-scanned pixels come from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.windows import Window
from ..scan.response import Response, fit_response
from ..scan.stack import Stack
from ..scan.survey import matching, only_where

_COMPARED_REACH = 20  # LI pixels


class Rescans(Protocol):
    @property
    def modes(self) -> Array:
        """LI grid: the mode in which each pixel was re-scanned, or 0."""

    def read(self, mode: int, window: Window) -> Array:
        """The bands of the mode that the survey lacks, on its grid. NaN where they were not acquired."""


@dataclass(frozen=True, eq=False)
class SimulatedRescans:
    """A plan's re-scans, cut from a whole HI stack. Nothing outside the plan is let through."""

    analysis: Analysis
    hi: Stack
    modes: Array
    full_context: bool = False  # Oh's protocol: the networks see all of the HI stack

    def read(self, mode: int, window: Window) -> Array:
        model, survey = self.analysis.model, self.analysis.survey
        wanted, scale = survey.missing_bands(model.modes[mode]), model.modes[mode].scale
        source = matching(self.hi, survey.stack, survey.grid, model.modes[mode], wanted, model.card.sampling)
        values = self._response.undone(source.read(window, scale), wanted)
        return values if self.full_context else only_where(values, self.modes[window.slices()] == mode)

    @cached_property
    def _response(self) -> Response:
        """Against the survey's, from their shared bands, around the busiest row that is let through."""
        model, survey = self.analysis.model, self.analysis.survey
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


def mode_bands(analysis: Analysis, rescans: Rescans, mode: int, window: Window) -> Array:
    """All of a mode's bands: those that were re-scanned, and those that the survey holds."""
    model, survey = analysis.model, analysis.survey
    bands, scale = model.modes[mode].bands, model.modes[mode].scale
    new, values = survey.missing_bands(model.modes[mode]), rescans.read(mode, window)
    if held := [band for band in bands if band not in new]:
        values = np.concatenate([values, survey.read(held, window, scale, model.card.sampling)])
        return values[[[*new, *held].index(band) for band in bands]]
    return values
