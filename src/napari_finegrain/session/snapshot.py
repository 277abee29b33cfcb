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
_SAMPLED_SIDE = 400  # pixels, to which a map is thinned for its histogram
_MOST_CACHED_PIXELS = 1500**2  # on the HI grid


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: Array
    this_scan: Array  # the heights for this scan
    familiar: Array  # the heights for familiar tissue
    calibrated: float  # the model's threshold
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
        """The plan's modes, and any other that a preview may show, by their keys."""
        on_offer = dict(enumerate(self.review.planner.cost_model.modes))
        del on_offer[0]  # The key 0 means no re-scan.
        return on_offer | dict(self.review.plan.scans)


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
    """Return a score's histogram from 0 to `top`. With no `top`, it spans the threshold and most scores."""
    sample = thinned(scores, _SAMPLED_SIDE)
    sample = sample[np.isfinite(sample)]
    if top:
        highest_shown = top
        highest_threshold = top
    else:
        most_scores = float(np.quantile(sample, 0.9)) if sample.size else 0
        highest_shown = max(2.0 * calibrated, 1.05 * most_scores, 1e-6)
        highest_score = float(np.fmax.reduce(scores, axis=None, initial=0))
        highest_threshold = max(highest_shown, 1.01 * highest_score)
    edges = np.linspace(0, highest_shown, _BINS + 1)
    return Histogram(edges, _heights(sample, edges), _heights(familiar, edges), calibrated, highest_threshold)


def _heights(scores: Array, edges: Array) -> Array:
    """Return the square root of each bin's share, so that the tail, where the threshold lies, can be seen."""
    counts, _ = np.histogram(scores.clip(0, float(edges[-1])), edges)
    return np.asarray(np.sqrt(counts / max(1, scores.size)))


def snapshot_of(review: Review, before: ReviewSnapshot | None) -> ReviewSnapshot:
    """Return a review's snapshot. Whatever still holds is taken from the one `before`."""
    case = review.case
    if before and before.ranges.analysis is not case.analysis:
        before = None
    rescan_statuses = statuses(review) if case.delivered.patches else []
    outcomes = outcome_map(review, rescan_statuses) if rescan_statuses or review.fused else None
    ranges = before.ranges if before else display_ranges(case.analysis)
    tissue = before.tissue if before and before.tissue.is_of(case) else TissuePicture(case)
    last_fused = review.fused
    whole_scans = None
    if before and before.review.case.hi is case.hi:
        last_fused = review.fused or before.last_fused
        whole_scans = before.whole_scans
    return ReviewSnapshot(
        review=review,
        summary=summarise_review(review),
        ranges=ranges,
        plan_preview=preview_of(review.planner),
        statuses=rescan_statuses,
        outcomes=outcomes,
        tissue=tissue,
        last_fused=last_fused,
        whole_scans=whole_scans,
    )


def with_simulation(
    snapshot: ReviewSnapshot,
    reviewer: Reviewer,
    first: tuple[float, float],
    watch: Callable[[Fused], None],
    progress: Progress,
) -> ReviewSnapshot:
    """Return the snapshot once its plan's re-scans have been simulated and fused."""
    case = snapshot.review.case
    if snapshot.whole_scans is None and case.hi is not None:
        whole_scans = _whole_scans(case.analysis, case.hi, part(progress, 0, 0.2))
        snapshot = replace(snapshot, whole_scans=whole_scans)
    review = reviewer.simulate(snapshot.review, part(progress, 0.2, 1), first=first, on_start=watch)
    return snapshot_of(review, snapshot)


def _whole_scans(analysis: Analysis, hi: Stack, progress: Progress) -> Array | None:
    """Return the (mode, row, col) classes with all tissue scanned in each mode, or None for a large stack."""
    hi_pixels = analysis.tissue.size * analysis.model.hi.scale**2
    if hi_pixels > _MOST_CACHED_PIXELS:
        return None
    modes = analysis.model.modes
    classes = []
    for done, mode in enumerate(modes):
        mode_progress = part(progress, done / len(modes), (done + 1) / len(modes), "Preparing the preview")
        rescans = SimulatedRescans.everywhere(analysis, hi, mode)
        classes.append(fuse(analysis, rescans, mode_progress).classes)
    return np.stack(classes)
