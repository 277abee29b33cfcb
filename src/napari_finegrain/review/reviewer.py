"""A case's review: its categories, what is known now, its plan and forecast, and its fused map."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from ..analysis.categories import Categories, sort_pixels
from ..analysis.current import CurrentState
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.progress import Progress, part, silent
from ..model.caveats import model_caveats
from ..model.trained import Model
from ..planning.costs import cost_model_for, mode_named
from ..planning.forecast import Forecast
from ..planning.gains import class_weights, expected_gains
from ..planning.planner import Constraints, Plan, Planner
from ..planning.settings import Settings, thresholds_for
from ..rescan.fuse import Fused, fuse
from ..rescan.patches import PlacedRescans
from ..rescan.rounds import RequestedScan, Round, numbered_after, tag_of
from ..rescan.sources import SimulatedRescans
from ..scan.stage import fit_landmarks
from .case import Case
from .edits import ALWAYS, NEVER

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Review:
    case: Case
    sorting: Categories  # the survey's own
    current: CurrentState
    planner: Planner
    plan: Plan
    round: Round  # what the plan is, or would be, once handed out
    forecast: Forecast
    acquired: Array | None  # the mode in which each pixel has really been re-scanned
    fused: Fused | None = None

    @property
    def is_handed_out(self) -> bool:
        return any(
            (each.number, each.tag) == (self.round.number, self.round.tag) for each in self.case.rounds
        )

    @property
    def awaits_simulation(self) -> bool:
        return self.fused is None and self.case.hi is not None

    @property
    def set_aside(self) -> Array:
        """The flagged tissue, unless a person has accepted it."""
        flagged = self.case.analysis.flagged
        return np.zeros_like(flagged) if self.case.settings.accept_flagged else flagged

    @property
    def notes(self) -> tuple[str, ...]:
        analysis = self.case.analysis
        notes = [*model_caveats(analysis.model, analysis.survey.start), *self.survey_notes]
        if self.sorting.note:
            notes.append(self.sorting.note)
        return (*notes, *self.plan_notes)

    @property
    def survey_notes(self) -> tuple[str, ...]:
        analysis = self.case.analysis
        if analysis.tissue.any():
            return (
                *analysis.survey.notes,
                *([analysis.survey.levels.sentence] if analysis.survey.levels else ()),
            )
        return ("The stack has no tissue: it is all bare slide or no data.", *analysis.survey.notes)

    @property
    def plan_notes(self) -> tuple[str, ...]:
        notes = list(self.plan.notes)
        for each in self.case.rounds:
            if not each.regions_in(self.case.analysis).modes.all():
                notes.append(
                    f"Round {each.number} asks for scans that this model has no mode for. Their files are "
                    "kept, and are fused under the model that planned them."
                )
        return tuple(notes)


def check_settings(model: Model, settings: Settings) -> None:
    """Refuse settings that name what the model lacks, before any long work."""
    class_weights(model, settings.class_weights)
    for name in [*(settings.modes or ()), *filter(None, [settings.uniform])]:
        mode_named(model, name)
    if settings.instrument:
        settings.instrument.match(model.modes)
    if settings.landmarks:
        fit_landmarks(settings.landmarks)


def constraints_of(case: Case, acquired: Array | None) -> Constraints:
    analysis, painted = case.analysis, case.edits.rescan
    scannable = analysis.tissue & ~case.edits.left_out(analysis.shape)
    if acquired is not None:
        scannable &= acquired != len(analysis.model.modes) - 1
    if painted is None:
        return Constraints(scannable, acquired=acquired)
    return Constraints(scannable & (painted != NEVER), painted == ALWAYS, painted == NEVER, acquired)


class Reviewer:
    """Works out a case's review, and redoes only the steps whose inputs have changed since the last one."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, Any]] = {}

    def _cached(self, step: str, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
        if step not in self._last or self._last[step][0] != key:
            self._last[step] = key, compute()
        return cast(T, self._last[step][1])

    def plan(self, case: Case, progress: Progress = silent) -> Review:
        """With the re-scans that have come back, and without simulated ones, which follow from the plan."""
        analysis, settings = case.analysis, case.settings
        check_settings(analysis.model, settings)
        thresholds = thresholds_for(analysis, settings)
        sorting = self._cached(
            "sorting",
            (analysis, thresholds),
            lambda: sort_pixels(analysis, thresholds, part(progress, 0, 0.3)),
        )
        acquired, fused = None, None
        if case.delivered.patches:
            acquired, fused = self._cached(
                "fused", (analysis, case.delivered), lambda: _fuse_delivered(case, part(progress, 0.3, 0.5))
            )
        answers = fused.answers if fused else None
        current = self._cached(
            "current", (sorting, answers), lambda: CurrentState(analysis, sorting, answers)
        )
        planner = self._planner(case, current, acquired, part(progress, 0.5, 1, "Planning"))
        allowance = planner.cost_model.allowance(settings.budget)
        if case.plan_is_frozen:
            own = replace(case.rounds[-1], landmarks=settings.landmarks)
            plan = self._cached("frozen", (own.regions, own.notes, analysis), lambda: _plan_of(own, analysis))
        else:
            key = planner, allowance, settings.uniform
            plan = self._cached("plan", key, lambda: planner.plan(allowance, settings.uniform))
            own = numbered_after(case.rounds, _as_round(plan, planner, settings))
        if fused is None and case.saved_fused and case.saved_fused[0].is_same_as(plan.regions):
            fused = case.saved_fused[1]
        forecast = planner.forecast(plan, allowance)
        return Review(case, sorting, current, planner, plan, own, forecast, acquired, fused)

    def simulate(
        self,
        review: Review,
        progress: Progress = silent,
        *,
        first: tuple[float, float] = (0, 0),
        on_start: Callable[[Fused], None] | None = None,
    ) -> Review:
        """With the plan's re-scans cut from the case's HI stack and fused, unless real ones have come."""
        analysis, hi = review.case.analysis, review.case.hi
        if hi is None or not review.awaits_simulation:
            return review
        rescans = SimulatedRescans(analysis, hi, review.plan.modes)
        key = analysis, hi, hashlib.sha256(np.ascontiguousarray(review.plan.modes).data).digest()
        fused = self._cached(
            "fused", key, lambda: fuse(analysis, rescans, progress, first=first, on_start=on_start)
        )
        current = self._cached(
            "simulated",
            (review.sorting, fused),
            lambda: CurrentState(analysis, review.sorting, fused.answers),
        )
        return replace(review, fused=fused, current=current)

    def review(self, case: Case, progress: Progress = silent) -> Review:
        return self.simulate(self.plan(case, part(progress, 0, 0.3)), part(progress, 0.3, 1))

    def _planner(
        self, case: Case, current: CurrentState, acquired: Array | None, progress: Progress
    ) -> Planner:
        analysis, settings = case.analysis, case.settings
        cost_model = cost_model_for(analysis.model, analysis.survey, settings)
        weights = class_weights(analysis.model, settings.class_weights)
        constraints = self._cached(
            "constraints",
            (analysis, case.edits.plan_key, current.rescans),
            lambda: constraints_of(case, acquired),
        )
        options, scannable = cost_model.scan_options, constraints.scannable
        gains = self._cached(
            "gains",
            (constraints, cost_model, weights.tobytes()),
            lambda: expected_gains(analysis, options, weights, scannable, acquired, part(progress, 0, 0.7)),
        )
        return self._cached(
            "planner",
            (current, gains, settings.policy, settings.seed),
            lambda: Planner(current, cost_model, gains, settings, constraints, part(progress, 0.7, 1)),
        )


def _fuse_delivered(case: Case, progress: Progress) -> tuple[Array, Fused]:
    placed = PlacedRescans(case.analysis, case.delivered)
    return placed.modes, fuse(case.analysis, placed, progress)


def _plan_of(own: Round, analysis: Analysis) -> Plan:
    regions = own.regions_in(analysis)
    return Plan(regions.raster(analysis.shape), regions, own.notes)


def _as_round(plan: Plan, planner: Planner, settings: Settings) -> Round:
    survey, scans = planner.analysis.survey, {}
    for option in planner.cost_model.scan_options:
        if option.mode in plan.regions.modes:
            mode = planner.analysis.model.modes[option.mode]
            scans[option.mode] = RequestedScan(mode.name, mode.label, option.bands, mode.pixel_um)
    directions = settings.instrument.directions if settings.instrument else None
    tag = tag_of(survey, plan.regions)
    return Round(
        1, tag, plan.regions, survey.grid.pixel_um, scans, settings.landmarks, directions, plan.notes
    )
