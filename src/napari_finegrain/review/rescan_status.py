"""Which regions have come back from the instrument, and which are still to do."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.modes import Mode
from ..core.windows import Window
from ..rescan.patches import footprint
from ..rescan.rounds import Round, with_regions
from ..rescan.usable import usable_modes, usable_regions
from ..uncertainty.thresholds import Category
from .reviewer import Review


class RescanOutcome(IntEnum):
    """What became of a planned pixel."""

    CONFIRMED = 1
    CHANGED = 2
    UNCERTAIN = 3
    OUTSTANDING = 4
    REPEAT = 5
    UNFAMILIAR = 6

    @property
    def meaning(self) -> str:
        return _LEGEND[self][0]

    @property
    def colour(self) -> str:
        return _LEGEND[self][1]


_LEGEND = {
    RescanOutcome.CONFIRMED: ("Diagnosis confirmed", "#009E73"),
    RescanOutcome.CHANGED: ("Diagnosis changed", "#F0E442"),
    RescanOutcome.UNCERTAIN: ("Still uncertain", Category.UAI.colour),
    RescanOutcome.OUTSTANDING: ("Outstanding", "#56B4E9"),
    RescanOutcome.REPEAT: ("Repeat", "#D55E00"),
    RescanOutcome.UNFAMILIAR: ("Unfamiliar tissue", Category.UE.colour),
}


class Status(NamedTuple):
    region: str
    file: str
    status: str  # fused, unverified, unused, repeat or outstanding
    reason: str
    window: Window


def _open_rounds(review: Review) -> list[Round]:
    """Return the last round, and any that the operator has begun. The rest were replaced unused."""
    begun = {patch.round for patch in review.case.delivered.patches}
    rounds = with_regions(review.case.rounds)
    return [round_ for round_ in rounds if round_.number in begun or round_ is rounds[-1]]


def statuses(review: Review) -> list[Status]:
    delivered = review.case.delivered
    analysis = review.case.analysis
    sound_regions = {patch.region for patch in delivered.patches if not patch.fault} - {""}
    rows = []
    for patch in delivered.patches:
        window = footprint(delivered, patch, analysis.survey.grid)
        if not patch.mode:
            rows.append(Status(patch.region, patch.name, "unused", patch.fault or "", window))
        elif patch.fault and patch.region not in sound_regions:
            rows.append(Status(patch.region, patch.name, "repeat", patch.fault, window))
        elif not patch.fault and patch.verified:
            rows.append(Status(patch.region, patch.name, "fused", "", window))
        elif not patch.fault:
            reason = "too little in common with the survey to check the tissue"
            rows.append(Status(patch.region, patch.name, "unverified", reason, window))
    answered = {patch.region for patch in delivered.patches}
    for round_ in _open_rounds(review):
        regions = usable_regions(round_, analysis)
        modes = usable_modes(round_, analysis)
        boxes = np.ceil(regions.boxes - 0.5).astype(int).tolist()
        for name, box, mode_key in zip(round_.identifiers(), boxes, regions.modes, strict=True):
            window = Window(*box).overlap(Window.whole(analysis.shape))
            if name not in answered and not (mode_key and _is_held(review, modes[mode_key], window)):
                rows.append(Status(name, "", "outstanding", "", window))
    return rows


def _is_held(review: Review, mode: Mode, window: Window) -> bool:
    """Return whether re-scans already hold all the window's tissue in this mode."""
    if not review.case.delivered.patches:
        return False
    tissue = review.case.analysis.tissue[window.slices()]
    held = review.current.holds(mode, *window.slices())
    return bool(held[tissue].all())


def outcome_map(review: Review, rows: list[Status]) -> Array:
    """Return each LI pixel's `RescanOutcome`, or 0 where it has none."""
    outcomes = np.zeros(review.case.analysis.shape, np.uint8)
    for row in rows:
        if row.status in ("outstanding", "repeat"):
            outcomes[row.window.slices()] = RescanOutcome[row.status.upper()]
    if review.fused and review.fused.answers:
        fused = review.fused.answers.modes > 0
        categories = review.current.categories
        outcomes[fused] = RescanOutcome.UNCERTAIN
        outcomes[fused & (categories == Category.UE.value)] = RescanOutcome.UNFAMILIAR
        settled = fused & (categories == Category.C.value)
        outcomes[settled] = RescanOutcome.CONFIRMED
        outcomes[settled & review.fused.changed] = RescanOutcome.CHANGED
    return outcomes
