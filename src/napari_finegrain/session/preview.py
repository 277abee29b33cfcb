"""The maps while a control moves, worked out only for what is in view.

They use the exact result's own rules for the categories, and the planner's own steps for the plan. What they
spare is refitting the blind rule, a thorough search, and running the re-scan networks. They are never saved.
Once a threshold rests, the survey's categories in view are exact, before a slide's others are.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..core import sources
from ..core.arrays import Array
from ..core.sources import Source
from ..planning.settings import thresholds_for
from ..report import maps
from ..report.textures import LabelMap

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..review.case import Case
    from ..uncertainty.blind import BlindRule
    from ..uncertainty.thresholds import Thresholds
    from .snapshot import ReviewSnapshot

# The plan's preview can follow changes to these settings, and to no others.
_PREVIEWED_SETTINGS = {"tau_eu", "tau_au", "tau_drue", "ue_rule", "budget", "rounds", "round_budgets"}


@dataclass(frozen=True, eq=False)
class Refit:
    """The blind rule for thresholds that have come to rest. It is ready long before a slide is sorted."""

    analysis: Analysis
    thresholds: Thresholds
    rule: BlindRule
    _views: dict[tuple[range, range], Array] = field(default_factory=dict)  # several layers show each

    @classmethod
    def of(cls, case: Case) -> Refit:
        from ..analysis.categories import rule_for

        thresholds = thresholds_for(case.analysis, case.settings)
        return cls(case.analysis, thresholds, rule_for(case.analysis, thresholds))

    def is_for(self, case: Case) -> bool:
        if self.analysis is not case.analysis:
            return False
        return self.thresholds == thresholds_for(case.analysis, case.settings)

    def categories(self, rows: slice, cols: slice) -> Array:
        from ..analysis.categories import sort_view

        height, width = self.analysis.shape
        view = range(height)[rows], range(width)[cols]
        if view not in self._views:
            self._views[view] = sort_view(self.analysis, self.thresholds, self.rule, rows, cols)
        return self._views[view]


def _survey_categories(snapshot: ReviewSnapshot, case: Case, refit: Refit | None) -> Source:
    from ..analysis.current import CurrentState

    if refit and refit.is_for(case):
        return refit.categories
    survey = CurrentState(snapshot.ranges.analysis, snapshot.review.sorting)
    return partial(survey.categorised, thresholds_for(survey.analysis, case.settings))


def _current_categories(snapshot: ReviewSnapshot, case: Case) -> Source:
    """Return the categories after the re-scans that were last fused."""
    from ..analysis.current import CurrentState

    answers = snapshot.last_fused.answers if snapshot.last_fused else None
    current = CurrentState(snapshot.ranges.analysis, snapshot.review.sorting, answers)
    return partial(current.categorised, thresholds_for(current.analysis, case.settings))


def _plan(snapshot: ReviewSnapshot, case: Case) -> Source | None:
    """Return the next round's modes, or None if the plan stays as it is or only the exact one can tell."""
    if case.plan_is_frozen or snapshot.plan_preview is None:
        return None
    review = snapshot.review
    changes = review.case.settings.changes_in(case.settings)
    if not _PREVIEWED_SETTINGS.issuperset(changes):
        return None
    allowance = case.next_allowance(review.planner.cost_model)
    return snapshot.plan_preview.source(case.settings, allowance)


def _fused(snapshot: ReviewSnapshot, modes: Source) -> Source:
    """Return the classes that a plan with these modes would roughly give, on the HI grid.

    They are cut from whole scans in the model's modes. A large stack has none, and shows the last exact map.
    """
    analysis = snapshot.ranges.analysis
    scale = analysis.model.hi.scale
    fine_modes = sources.coarse(modes, analysis.shape, scale)
    if snapshot.whole_scans is not None:
        nearest_scan = np.zeros(256, np.uint8)  # by the key of a planned mode
        for key, mode in snapshot.modes.items():
            nearest_scan[key] = analysis.model.nearest_mode(mode)
        return partial(_cut_from_whole_scans, snapshot.whole_scans, nearest_scan, fine_modes)
    survey = sources.coarse(sources.of(analysis.classes), analysis.shape, scale)
    if snapshot.last_fused is None:
        return survey
    last_classes = snapshot.last_fused.classes
    return lambda rows, cols: np.where(fine_modes(rows, cols), last_classes[rows, cols], survey(rows, cols))


def _cut_from_whole_scans(
    scans: Array, nearest_scan: Array, modes: Source, rows: slice, cols: slice
) -> Array:
    chosen = nearest_scan[modes(rows, cols)]
    classes = scans[0, rows, cols].copy()
    for scan in range(1, len(scans)):
        np.copyto(classes, scans[scan, rows, cols], where=chosen == scan)
    return np.asarray(classes)


@dataclass(frozen=True, eq=False)
class LiveMaps:
    """The maps that controls change: exact once the snapshot has caught up with the case."""

    survey_doubt: LabelMap
    current_doubt: LabelMap | None  # after re-scans
    plan: LabelMap
    fused: LabelMap | None
    survey: LabelMap
    is_exact: bool

    @property
    def doubt(self) -> LabelMap:
        return self.current_doubt or self.survey_doubt

    @property
    def diagnosis(self) -> LabelMap:
        return self.fused or self.survey


def live_maps(snapshot: ReviewSnapshot, case: Case, refit: Refit | None = None) -> LiveMaps:
    """Return the maps for the case: the snapshot's own, or previews where the case is ahead of it."""
    review = snapshot.review
    analysis = snapshot.ranges.analysis
    is_moving = case.analysis is analysis and case.settings != review.case.settings
    is_exact = snapshot.exact and not is_moving
    is_simulated = review.case.hi is not None and not review.case.delivered.patches
    if is_moving:
        survey_doubt = _survey_categories(snapshot, case, refit)
        previewed_modes = _plan(snapshot, case)
    else:
        case = review.case
        survey_doubt = sources.of(review.sorting.categories)
        previewed_modes = None
    modes = previewed_modes or sources.of(review.plan.modes)

    current_doubt = None
    if is_exact and review.current.rescans:
        current_doubt = LabelMap(sources.of(review.current.categories), maps.DOUBT)
    elif not is_exact and (is_simulated or review.current.rescans):
        current_doubt = LabelMap(_current_categories(snapshot, case), maps.DOUBT)

    fused = maps.model_map(review) if review.fused else None
    if not is_exact and is_simulated and (previewed_modes or fused is None):
        fused = LabelMap(_fused(snapshot, modes), maps.class_legend(analysis), analysis.model.hi.scale)

    return LiveMaps(
        survey_doubt=LabelMap(survey_doubt, maps.DOUBT),
        current_doubt=current_doubt,
        plan=LabelMap(modes, maps.plan_legend_of(review, snapshot.modes)),
        fused=fused,
        survey=maps.survey_map(analysis),
        is_exact=is_exact,
    )
