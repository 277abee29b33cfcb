"""The maps while a control moves, worked out only for what is in view.

They use the exact result's own rules for the categories and for which tiles may be scanned. What they spare
is refitting the blind rule, ranking every tile, and running the re-scan networks. They are never saved.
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

_FOLLOWED = {"tau_eu", "tau_au", "tau_drue", "ue_rule", "budget", "rounds", "round_budgets"}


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
        return self.analysis is case.analysis and self.thresholds == thresholds_for(
            case.analysis, case.settings
        )

    def categories(self, rows: slice, cols: slice) -> Array:
        from ..analysis.categories import sort_view

        view = range(self.analysis.shape[0])[rows], range(self.analysis.shape[1])[cols]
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
    """After the re-scans that were last fused."""
    from ..analysis.current import CurrentState

    answers = snapshot.last_fused.answers if snapshot.last_fused else None
    current = CurrentState(snapshot.ranges.analysis, snapshot.review.sorting, answers)
    return partial(current.categorised, thresholds_for(current.analysis, case.settings))


def _plan(snapshot: ReviewSnapshot, case: Case) -> Source | None:
    """Of the next round. None where the plan stays as it is, or only the exact one can tell."""
    review = snapshot.review
    settings = case.settings
    changes = review.case.settings.changes_in(settings)
    if case.plan_is_frozen or snapshot.plan_preview is None or not set(changes) <= _FOLLOWED:
        return None
    return snapshot.plan_preview.source(settings, case.next_allowance(review.planner.cost_model))


def _fused(snapshot: ReviewSnapshot, modes: Source) -> Source:
    """From whole scans in the model's modes. A large stack has none, and shows the last exact map."""
    analysis = snapshot.ranges.analysis
    scans = snapshot.whole_scans
    last = snapshot.last_fused
    fine_modes = sources.coarse(modes, analysis.shape, analysis.model.hi.scale)
    survey = sources.coarse(sources.of(analysis.classes), analysis.shape, analysis.model.hi.scale)
    nearest = np.zeros(256, np.uint8)
    for key, mode in snapshot.modes.items():
        nearest[key] = analysis.model.nearest_mode(mode)

    def source(rows: slice, cols: slice) -> Array:
        if scans is None and last is None:
            return survey(rows, cols)
        chosen = fine_modes(rows, cols)
        if scans is None:
            assert last is not None
            return np.where(chosen, last.classes[rows, cols], survey(rows, cols))
        result = scans[0, rows, cols].copy()
        chosen = nearest[chosen]
        for mode in range(1, len(scans)):
            np.copyto(result, scans[mode, rows, cols], where=chosen == mode)
        return np.asarray(result)

    return source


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
    review = snapshot.review
    analysis = snapshot.ranges.analysis
    is_moving = case.analysis is analysis and case.settings != review.case.settings
    is_simulated = review.case.hi is not None and not review.case.delivered.patches
    doubt = sources.of(review.sorting.categories)
    current = None
    modes = sources.of(review.plan.modes)
    fused = maps.model_map(review) if review.fused else None
    if not is_moving:
        case = review.case
    if is_moving or not snapshot.exact:
        doubt = _survey_categories(snapshot, case, refit) if is_moving else doubt
        drafted = _plan(snapshot, case) if is_moving else None
        modes = drafted or modes
        if is_simulated or review.current.rescans:
            current = _current_categories(snapshot, case)
        if is_simulated and (drafted or fused is None):
            fused = LabelMap(_fused(snapshot, modes), maps.class_legend(analysis), analysis.model.hi.scale)
    elif review.current.rescans:
        current = sources.of(review.current.categories)
    return LiveMaps(
        LabelMap(doubt, maps.DOUBT),
        LabelMap(current, maps.DOUBT) if current else None,
        LabelMap(modes, maps.plan_legend_of(review, snapshot.modes)),
        fused,
        maps.survey_map(analysis),
        snapshot.exact and not is_moving,
    )
