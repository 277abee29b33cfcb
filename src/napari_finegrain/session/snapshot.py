"""All that the dock shows of a review, worked out in the background so that the window never waits."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.modes import Mode
from ..core.progress import Progress, part
from ..planning.preview import PlanPreview, preview_of
from ..report.pictures import thinned
from ..report.summarising import summarise_review
from ..report.summary import Summary
from ..report.tissue import TissuePicture
from ..rescan.fuse import Fused, fuse
from ..rescan.sources import SimulatedRescans
from ..review.rescan_status import Status, outcome_map, statuses
from ..review.reviewer import Review, Reviewer
from ..scan.stack import Stack

_BINS = 60
_MOST_CACHED_PIXELS = 1500**2  # on the HI grid


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: Array
    own: Array
    familiar: Array
    calibrated: float
    most: float  # the highest threshold worth setting


@dataclass(frozen=True, eq=False)
class DisplayRanges:
    """What depends on the analysis alone."""

    analysis: Analysis
    histograms: dict[str, Histogram]


@dataclass(frozen=True, eq=False)
class ReviewSnapshot:
    review: Review
    summary: Summary
    ranges: DisplayRanges
    plan_preview: PlanPreview | None
    statuses: list[Status]
    outcomes: Array | None
    tissue: TissuePicture
    # For previews of simulated re-scans: the last exact fused map, and for a small stack each mode's classes.
    last_fused: Fused | None = None
    whole_scans: Array | None = None

    @property
    def exact(self) -> bool:
        return not self.review.awaits_simulation

    @property
    def modes(self) -> dict[int, Mode]:
        """By their keys: the plan's, and any other that a preview may show."""
        return dict(enumerate(self.review.planner.cost_model.modes[1:], start=1)) | dict(
            self.review.plan.scans
        )


def display_ranges(analysis: Analysis) -> DisplayRanges:
    card = analysis.model.card
    start = analysis.survey.start
    familiar = analysis.model.calibration
    histograms = {
        "tau_eu": _histogram(analysis.eu, familiar.eu[start], card.modes[start].tau_eu),
        "tau_au": _histogram(analysis.au, familiar.au[start], card.modes[start].survey_tau_au, top=1),
        "tau_drue": _histogram(analysis.drue, familiar.drue, card.tau_drue),
    }
    return DisplayRanges(analysis, histograms)


def _histogram(scores: Array, familiar: Array, calibrated: float, top: float | None = None) -> Histogram:
    own = thinned(scores, 400)
    own = own[np.isfinite(own)]
    highest = top or max(2.0 * calibrated, 1.05 * float(np.quantile(own, 0.9)) if own.size else 0, 1e-6)
    edges = np.linspace(0, highest, _BINS + 1)
    # Square roots, so that the tail, where the threshold lies, can be seen.
    heights = [
        np.sqrt(np.histogram(each.clip(0, highest), edges)[0] / max(1, each.size)) for each in (own, familiar)
    ]
    most = top or max(highest, 1.01 * float(np.fmax.reduce(scores, axis=None, initial=0)))
    return Histogram(edges, heights[0], heights[1], calibrated, most)


def snapshot_of(review: Review, before: ReviewSnapshot | None) -> ReviewSnapshot:
    """Whatever still holds is taken from the one `before`."""
    case = review.case
    if before and before.ranges.analysis is not case.analysis:
        before = None
    if before and before.review.planner is review.planner:
        preview = before.plan_preview
    else:
        preview = preview_of(review.planner)
    rows = statuses(review) if case.delivered.patches else []
    outcomes = outcome_map(review, rows) if rows or review.fused else None
    ranges = before.ranges if before else display_ranges(case.analysis)
    tissue = before.tissue if before and before.tissue.is_of(case) else TissuePicture(case)
    snapshot = ReviewSnapshot(
        review, summarise_review(review), ranges, preview, rows, outcomes, tissue, review.fused
    )
    if before and before.review.case.hi is case.hi:
        return replace(snapshot, last_fused=review.fused or before.last_fused, whole_scans=before.whole_scans)
    return snapshot


def with_simulation(
    snapshot: ReviewSnapshot,
    reviewer: Reviewer,
    first: tuple[float, float],
    watch: Callable[[Fused], None],
    progress: Progress,
) -> ReviewSnapshot:
    case = snapshot.review.case
    if snapshot.whole_scans is None and case.hi is not None:
        snapshot = replace(snapshot, whole_scans=_whole_scans(case.analysis, case.hi, part(progress, 0, 0.2)))
    review = reviewer.simulate(snapshot.review, part(progress, 0.2, 1), first=first, on_start=watch)
    return snapshot_of(review, snapshot)


def _whole_scans(analysis: Analysis, hi: Stack, progress: Progress) -> Array | None:
    """(mode, row, col): each mode's classes with all tissue scanned, for previews. None for a large stack."""
    count = len(analysis.model.modes)
    if analysis.tissue.size * analysis.model.hi.scale**2 > _MOST_CACHED_PIXELS:
        return None
    maps = []
    for k, mode in enumerate(analysis.model.modes):
        own = part(progress, k / count, (k + 1) / count, "Preparing the preview")
        maps.append(fuse(analysis, SimulatedRescans.everywhere(analysis, hi, mode), own).classes)
    return np.stack(maps)
