"""What is known now of a core: the survey's answer, and the re-scans' wherever they have been fused.

The doubt view, Explain, the review list, the numbers and the next plan all read this. The survey's own maps
stay as the papers define them, in `Analysis` and `Categories`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.scratch import scratch
from ..core.windows import Window
from ..uncertainty.thresholds import Category, Thresholds
from .categories import Categories, category_counts, shares_of
from .maps import Analysis


class RescanAnswers:
    """The re-scans' answers on the LI grid, which fusion fills in.

    Each mode has calibrated thresholds of its own. Its AU and EU are stretched so that those fall on the
    survey's, and one pair of thresholds then serves every pixel.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.modes = np.zeros(analysis.shape, np.uint8)  # 0 where the survey's answer stands
        self.probabilities = scratch((len(analysis.model.classes), *analysis.shape), np.float16)
        self.au, self.eu = scratch((2, *analysis.shape), np.float32)
        self.au[:], self.eu[:] = analysis.au, analysis.eu

    def add(
        self, window: Window, where: Array, mode: int, probabilities: Array, au: Array, eu: Array
    ) -> None:
        """The maps cover the window, and count `where` it was re-scanned in this mode."""
        cards, box = self._analysis.model.card.modes, window.slices()
        survey, own = cards[self._analysis.survey.start], cards[mode]
        self.modes[box][where] = mode
        self.probabilities[:, *box][:, where] = probabilities[:, where]
        self.au[box][where] = np.interp(au[where], [0, own.tau_au, 1], [0, survey.survey_tau_au, 1])
        # A fold or a fibre does not become familiar by being scanned again.
        self.eu[box][where] = np.maximum(self.eu[box][where], eu[where] * survey.tau_eu / own.tau_eu)


@dataclass(frozen=True, eq=False)
class CurrentState:
    """Maps on the LI grid. With nothing fused, they are the survey's own."""

    analysis: Analysis
    survey: Categories
    rescans: RescanAnswers | None = None

    @property
    def au(self) -> Array:
        return self.rescans.au if self.rescans else self.analysis.au

    @property
    def eu(self) -> Array:
        return self.rescans.eu if self.rescans else self.analysis.eu

    @property
    def drue(self) -> Array:
        return self.analysis.drue

    @cached_property
    def categories(self) -> Array:
        return self.categorised(self.survey.thresholds) if self.rescans else self.survey.categories

    @cached_property
    def counts(self) -> dict[Category, int]:
        return category_counts(self.categories) if self.rescans else self.survey.counts

    @property
    def fractions(self) -> dict[str, float]:
        return shares_of(self.counts)

    def categorised(
        self, thresholds: Thresholds, rows: slice = slice(None), cols: slice = slice(None)
    ) -> Array:
        """Under any thresholds, with the blind rule as it was last fitted."""
        box = rows, cols
        resolvable, flagged = self.resolvable(rows, cols), self.analysis.flagged[box]
        return thresholds.categorise(self.eu[box], self.au[box], self.drue[box], resolvable, flagged)

    def resolvable(self, rows: slice = slice(None), cols: slice = slice(None)) -> Array:
        """Where the blind rule expects a richer scan to help, and there still is a richer one."""
        hopeful: Array = self.survey.uar_score[rows, cols] > 0
        if self.rescans:
            hopeful &= self.rescans.modes[rows, cols] != len(self.analysis.model.modes) - 1
        return hopeful

    def mode_at(self, row: int, col: int) -> int:
        """That in which the pixel was re-scanned, or 0."""
        return int(self.rescans.modes[row, col]) if self.rescans else 0

    def probabilities(self, window: Window) -> Array:
        """(class, row, col)."""
        own = self.analysis.li_probabilities(window)
        if self.rescans is None:
            return own
        box = window.slices()
        return np.where(self.rescans.modes[box] > 0, self.rescans.probabilities[:, *box], own)
