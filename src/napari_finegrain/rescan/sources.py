"""Where re-scanned pixels come from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.windows import Window
from ..scan.stack import Stack
from ..scan.survey import matching, only_where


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
        values = source.read(window, scale)
        return values if self.full_context else only_where(values, self.modes[window.slices()] == mode)


def mode_bands(analysis: Analysis, rescans: Rescans, mode: int, window: Window) -> Array:
    """All of a mode's bands: those that were re-scanned, and those that the survey holds."""
    model, survey = analysis.model, analysis.survey
    bands, scale = model.modes[mode].bands, model.modes[mode].scale
    new, values = survey.missing_bands(model.modes[mode]), rescans.read(mode, window)
    if held := [band for band in bands if band not in new]:
        values = np.concatenate([values, survey.read(held, window, scale, model.card.sampling)])
        return values[[[*new, *held].index(band) for band in bands]]
    return values
