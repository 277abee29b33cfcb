"""The alarm's verdict on a survey: what is wrong, where, and what to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.windows import Window
from .causes import Cause

CERTAIN = 10.0  # the score of a check that has only yes or no to say
# The values in `Verdict.where`.
FLAGGED = 1
MISSING = 2
ALARM_LEGEND = {FLAGGED: ("Flagged by the alarm", "#E3170A"), MISSING: ("Missing data", "#FFD700")}


@dataclass(frozen=True)
class Finding:
    cause: Cause
    window: Window
    score: float  # as a multiple of its check's limit
    band: str = ""

    @property
    def reason(self) -> str:
        return self.cause.reason(self.band)


@dataclass(frozen=True, eq=False)
class Verdict:
    where: Array  # LI grid: `FLAGGED` tissue, `MISSING` data, and 0 elsewhere
    findings: Sequence[Finding] = ()  # the strongest first
    score: float = 0.0  # the strongest check's, on the strangest piece
    drue_score: float = 0.0  # the same from DRUE alone
    pieces: int = 0  # that were checked
    measurements: Array = field(default_factory=lambda: np.zeros((0, 0)))  # of each piece, for recalibration
    limit: float = 1.0

    @property
    def unfamiliar(self) -> bool:
        return bool(self.findings)

    @property
    def regions(self) -> tuple[Window, ...]:
        return tuple(dict.fromkeys(finding.window for finding in self.findings))

    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding.reason for finding in self.findings))[:3]

    @property
    def advice(self) -> tuple[str, ...]:
        """Return the advice for each of `reasons`."""
        causes = {finding.reason: finding.cause for finding in self.findings}
        return tuple(causes[reason].advice for reason in self.reasons)
