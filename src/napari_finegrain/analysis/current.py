"""What is known now of a core: the survey's answer, and the re-scans' wherever they have been fused.

The doubt view, Explain, the review list, the numbers and the next plan all read this. The survey's own maps
stay as the papers define them, in `Analysis` and `Categories`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ..core.arrays import Array
from ..core.modes import Mode, scales_in
from ..core.scratch import release, scratch
from ..core.windows import Window
from ..model.trained import MixedCard, ModeCard
from ..networks.feature_map import FeatureMap
from ..uncertainty.thresholds import Category, Thresholds
from .categories import Categories, category_counts, shares_of
from .maps import Analysis
from .overturned import surprises
from .rescanned import surveyed_scales


class LiAnswer(NamedTuple):
    probabilities: Array
    au: Array
    eu: Array
    held: Array
    features: torch.Tensor | None


class RescanAnswers:
    """The re-scans' answers on the LI grid, which fusion fills in.

    Each re-scan network has calibrated thresholds of its own. Its AU and EU are stretched so that those fall
    on the survey's, and one pair of thresholds then serves every pixel.
    """

    def __init__(self, analysis: Analysis, scans: Mapping[int, Mode]) -> None:
        self._analysis = analysis
        self.scans = scans
        shape = analysis.shape
        # The key of the richest scan, and 0 where the survey's answer stands.
        self.modes = np.zeros(shape, np.uint8)
        self.complete = np.zeros(shape, bool)  # where all of HI is held
        self.held = scratch((len(analysis.model.hi.bands), *shape), np.uint8)  # each HI band's scale, or 0
        self.probabilities = scratch((len(analysis.model.classes), *shape), np.float16)
        keeps_features = analysis.model.rescan_networks.forecasts_gain
        self.features = FeatureMap(analysis.runtime, shape) if keeps_features else None
        self.au, self.eu = scratch((2, *shape), np.float32)
        self.au[:] = analysis.au
        self.eu[:] = analysis.eu

    def add(self, window: Window, modes: Array, card: ModeCard | MixedCard, answer: LiAnswer) -> None:
        """Take in an answer that covers the window, wherever `modes` is not 0. `card` has its thresholds."""
        survey = self._survey_card
        box = window.slices()
        where = modes > 0
        self.modes[box][where] = modes[where]
        self.complete[box][where] = answer.held.min(axis=0)[where] == self._analysis.model.hi.scale
        np.copyto(self.held[:, *box], answer.held, where=where)
        np.copyto(self.probabilities[:, *box], torch.tensor(answer.probabilities).half().numpy(), where=where)
        if self.features is not None and answer.features is not None:
            self.features.put(window, answer.features, where)
        self.au[box][where] = np.interp(answer.au[where], [0, card.tau_au, 1], [0, survey.survey_tau_au, 1])
        # A fold or a fibre does not become familiar by being scanned again.
        self.eu[box][where] = np.maximum(self.eu[box][where], answer.eu[where] * survey.tau_eu / card.tau_eu)

    def unstretched(self, au: Array, card: ModeCard | MixedCard) -> Array:
        """Return stretched AU as the network with this card gave it."""
        return np.interp(au, [0, self._survey_card.survey_tau_au, 1], [0, card.tau_au, 1]).astype(np.float32)

    def release(self) -> None:
        release(self.held, self.probabilities)
        if self.features:
            self.features.release()

    @property
    def _survey_card(self) -> ModeCard:
        return self._analysis.model.card.modes[self._analysis.survey.start]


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

    @cached_property
    def surprises(self) -> Array:
        if self.rescans is None:
            return np.zeros((len(self.analysis.model.classes),) * 2)
        return surprises(self.analysis, self.rescans.modes, self.rescans.probabilities)

    @cached_property
    def commonest_scan(self) -> Mode:
        assert self.rescans is not None
        pixels_by_key = np.bincount(self.rescans.modes.ravel())
        return self.rescans.scans[int(pixels_by_key[1:].argmax()) + 1]

    @property
    def fractions(self) -> dict[str, float]:
        return shares_of(self.counts)

    def categorised(
        self, thresholds: Thresholds, rows: slice = slice(None), cols: slice = slice(None)
    ) -> Array:
        """Return the categories under any thresholds, with the blind rule as it was last fitted."""
        box = rows, cols
        resolvable = self.resolvable(rows, cols)
        flagged = self.analysis.flagged[box]
        return thresholds.categorise(self.eu[box], self.au[box], self.drue[box], resolvable, flagged)

    def resolvable(self, rows: slice = slice(None), cols: slice = slice(None)) -> Array:
        """Return where the blind rule expects a richer scan to help, and there still is a richer one."""
        hopeful: Array = self.survey.uar_score[rows, cols] > 0
        if self.rescans:
            hopeful &= ~self.rescans.complete[rows, cols]
        return hopeful

    def mode_at(self, row: int, col: int) -> Mode | None:
        """Return the richest mode in which the pixel was re-scanned, if it was."""
        return self.rescans.scans.get(int(self.rescans.modes[row, col])) if self.rescans else None

    def held(self, rows: slice = slice(None), cols: slice = slice(None)) -> Array:
        """Return the finest scale at which each HI band has been acquired, or 0, as (band, row, col)."""
        surveyed = surveyed_scales(self.analysis.model, self.analysis.survey)
        if self.rescans is None:
            return np.broadcast_to(surveyed, (len(surveyed), *self.analysis.tissue[rows, cols].shape))
        return np.asarray(np.maximum(self.rescans.held[:, rows, cols], surveyed))

    def holds(self, mode: Mode, rows: slice = slice(None), cols: slice = slice(None)) -> Array:
        """Return where a scan in this mode would bring nothing new."""
        wanted = np.array(scales_in(mode, self.analysis.model.hi.bands), np.uint8)[:, None, None]
        return np.asarray((self.held(rows, cols) >= wanted).all(axis=0))

    def probabilities(self, window: Window, step: int = 1) -> Array:
        """Return the (class, row, col) probabilities of every `step`th row and column."""
        surveyed = self.analysis.li_probabilities(window, step)
        if self.rescans is None:
            return surveyed
        box = slice(window.top, window.bottom, step), slice(window.left, window.right, step)
        return np.where(self.rescans.modes[box] > 0, self.rescans.probabilities[:, *box], surveyed)
