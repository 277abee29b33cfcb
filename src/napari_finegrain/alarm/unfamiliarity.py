"""The check that most of a piece is familiar, by its median EU or DRUE, and the fit of its limit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .causes import Cause
from .pieces import Piece, pieces_of
from .verdict import Finding

_MARGIN = 1.4  # times the highest median of any held-out piece


@dataclass(frozen=True, eq=False)
class UnfamiliarityCheck:
    cause: Cause
    scores: Array  # EU or DRUE, on the LI grid
    limit: float  # of a piece's median

    def finding(self, piece: Piece) -> Finding:
        median = _median(self.scores[piece.window.slices()][piece.tissue])
        return Finding(self.cause, piece.window, median / self.limit)


def fit_alarm_factor(score_maps: Sequence[Array], tissues: Sequence[Array], tau: float) -> float:
    """Return a multiple of τ that the median of no held-out piece came near.

    It is at least 1, so that most of a piece must be unfamiliar to raise the alarm.
    """
    medians = [
        float(np.median(scores[piece.window.slices()][piece.tissue]))
        for scores, tissue in zip(score_maps, tissues, strict=True)
        for piece in pieces_of(tissue)
    ]
    return max(1.0, _MARGIN * max(medians, default=0) / tau)


def _median(values: Array) -> float:
    # This is several times as fast as NumPy's, whose partition at two places is not vectorised.
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
