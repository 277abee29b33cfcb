"""A case's review: its categories, what is known now, its plan and forecast, and its fused map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..analysis.categories import Categories
from ..analysis.current import CurrentState, RescanAnswers
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.digests import digest_of
from ..core.modes import Mode
from ..core.progress import Progress, part, silent
from ..model.caveats import model_caveats
from ..model.trained import Model
from ..planning.costs import cost_model_for, mode_named
from ..planning.forecast import Forecast
from ..planning.gains import Gains, class_weights, expected_gains
from ..planning.offers import check_instrument, modes_on_offer
from ..planning.planner import Constraints, Plan, Planner
from ..planning.settings import Settings, thresholds_for
from ..planning.sharing import GainCurve, gain_curve_of
from ..rescan.fuse import Fused, fuse
from ..rescan.patches import PlacedRescans
from ..rescan.rounds import RequestedScan, Round, label_of, numbered_after, tag_of
from ..rescan.sources import Rescans, SimulatedRescans
from ..rescan.usable import usable_modes, usable_regions
from ..scan.stage import fit_landmarks
from .case import Case
from .kept import Result
from .marks import ALWAYS, NEVER


@dataclass(frozen=True, eq=False)
class Review:
    case: Case
    sorting: Categories  # the survey's own
    current: CurrentState
    planner: Planner
    plan: Plan
    round: Round  # what the plan is, or would be, once handed out
    forecast: Forecast
    fused: Fused | None = None

    @property
    def slow_results(self) -> list[Result]:
        """What is worth keeping on disk."""
        fused = [self.fused] if self.fused else []
        return [self.case.analysis, self.sorting, self.planner.gains, *fused]

    @property
    def is_handed_out(self) -> bool:
        return any(
            (handed_out.number, handed_out.tag) == (self.round.number, self.round.tag)
            for handed_out in self.case.rounds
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
        for handed_out in self.case.rounds:
            if len(usable_modes(handed_out, self.case.analysis)) < len(handed_out.scans):
                notes.append(
                    f"Round {handed_out.sheet_number} asks for scans that this model has no mode for. "
                    "Their files are kept, and are fused under the model that planned them."
                )
        return tuple(notes)


def check_settings(model: Model, settings: Settings) -> None:
    """Refuse settings that name what the model lacks, before any long work."""
    class_weights(model, settings.class_weights)
    for name in [*(settings.modes or ()), *filter(None, [settings.uniform])]:
        mode_named(modes_on_offer(model, settings.instrument), name)
    if settings.instrument:
        check_instrument(model, settings.instrument)
    if settings.landmarks:
        fit_landmarks(settings.landmarks)


def constraints_of(case: Case, answers: RescanAnswers | None) -> Constraints:
    painted = case.marks.maps.get("rescan")
    left_out = case.marks.left_out(case.analysis.shape)
    scannable = case.analysis.tissue & ~left_out
    excluded = left_out if left_out.any() else None
    if answers:
        scannable &= ~answers.complete
    if painted is None:
        return Constraints(scannable, excluded=excluded)
    return Constraints(scannable & (painted != NEVER), painted == ALWAYS, painted == NEVER, excluded)


class Reviewer:
    """Works out a case's review, and redoes only the steps whose inputs have changed since the last one."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, Any]] = {}

    def _cached[T](self, step: str, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
        if step not in self._last or self._last[step][0] != key:
            self._last[step] = key, compute()
        return cast(T, self._last[step][1])

    def plan(self, case: Case, progress: Progress = silent) -> Review:
        """The next round, from the re-scans that have come back. It is not simulated."""
        analysis = case.analysis
        settings = case.settings
        check_settings(analysis.model, settings)
        thresholds = thresholds_for(analysis, settings)
        sorting = self._cached(
            "sorting",
            (analysis, thresholds),
            lambda: case.kept.sorting(analysis, thresholds, part(progress, 0, 0.3)),
        )
        fused = self._fused(case, part(progress, 0.3, 0.5))
        answers = fused.answers if fused else None
        turn = _turn(case)
        current = self._cached(
            f"current {turn}", (sorting, answers), lambda: CurrentState(analysis, sorting, answers)
        )
        planner = self._planner(case, current, fused, part(progress, 0.5, 1, "Planning"))
        allowance = case.next_allowance(planner.cost_model)
        if case.plan_is_frozen:
            planned = replace(case.rounds[-1], landmarks=settings.landmarks)
            plan = self._cached(
                "frozen", (planned.regions, planned.notes, analysis), lambda: _plan_of(planned, analysis)
            )
        else:
            key = planner, allowance, settings
            plan = self._cached(f"plan {turn}", key, lambda: _next_plan(case, planner))
            planned = numbered_after(case.rounds, as_round(plan, planner, case), case.study_number)
        if fused is None and case.saved_fused and case.saved_fused[0].is_same_as(plan.regions):
            fused = case.saved_fused[1]
        return Review(
            case, sorting, current, planner, plan, planned, planner.forecast(plan, allowance), fused
        )

    def run_rounds(
        self, first: Review, scan: Callable[[Review, Progress], Case], progress: Progress = silent
    ) -> Case:
        """Have each round scanned, and plan the next from what came back, until the budget is spent."""
        review = first
        case = first.case
        count = case.settings.rounds - len(case.rounds_done)
        for done in range(count):
            this_round = part(progress, done / count, (done + 1) / count)
            if done:
                review = self.plan(case.for_next_round(), part(this_round, 0, 0.5))
            if not len(review.plan.regions):
                break
            case = scan(review, part(this_round, 0.5, 1))
        return case

    def with_later_rounds(self, first: Review, progress: Progress = silent) -> Review:
        """A draft of the first round, and those that would follow once it was cut from the HI stack."""
        case = first.case
        if case.settings.rounds == 1 or case.plan_is_frozen:
            return first
        planned = self.run_rounds(first, cut_from_hi, progress).simulated or first.round
        plan = _plan_of(planned, case.analysis)
        forecast = first.planner.forecast(plan, 0)
        return replace(
            first, plan=plan, round=numbered_after(case.rounds, planned, case.study_number), forecast=forecast
        )

    def simulate(
        self,
        review: Review,
        progress: Progress = silent,
        *,
        first: tuple[float, float] = (0, 0),
        on_start: Callable[[Fused], None] | None = None,
    ) -> Review:
        """With every round's re-scans cut from the case's HI stack and fused, unless real ones have come."""
        case = review.case
        analysis = review.case.analysis
        if not review.awaits_simulation:
            return review
        share = 1 - 1 / case.settings.rounds
        review = self.with_later_rounds(review, part(progress, 0, share))
        fusing = part(progress, share, 1)
        fused = self._fused(replace(case, simulated=review.round), fusing, first=first, on_start=on_start)
        assert fused is not None
        current = self._cached(
            "simulated",
            (review.sorting, fused),
            lambda: CurrentState(analysis, review.sorting, fused.answers),
        )
        return replace(review, fused=fused, current=current)

    def review(self, case: Case, progress: Progress = silent) -> Review:
        return self.simulate(self.plan(case, part(progress, 0, 0.3)), part(progress, 0.3, 1))

    def _fused(self, case: Case, progress: Progress, **watching: Any) -> Fused | None:
        """Of the re-scans that have come back, or else of those simulated so far."""
        analysis = case.analysis
        hi = case.hi
        planned = case.simulated

        def fused_with(rescans: Rescans) -> Fused:
            return case.kept.fused(analysis, rescans, lambda: fuse(analysis, rescans, progress, **watching))

        if case.delivered.patches:
            key: tuple[Any, ...] = analysis, case.delivered
            return self._cached("fused 1", key, lambda: fused_with(PlacedRescans(analysis, case.delivered)))
        if hi is None or planned is None:
            return None
        key = analysis, hi, planned.regions.modes.tobytes(), planned.boxes_um.tobytes(), planned.scans
        step = f"fused {_turn(case)}"
        return self._cached(step, key, lambda: fused_with(SimulatedRescans.of(analysis, hi, planned)))

    def _planner(self, case: Case, current: CurrentState, fused: Fused | None, progress: Progress) -> Planner:
        analysis = case.analysis
        settings = case.settings
        turn = _turn(case)
        cost_model = cost_model_for(
            analysis.model, analysis.survey, int(np.count_nonzero(analysis.tissue)), settings
        )
        weights = class_weights(analysis.model, settings.class_weights)
        constraints = self._cached(
            f"constraints {turn}",
            (analysis, case.marks.plan_key, current.rescans),
            lambda: constraints_of(case, current.rescans),
        )

        def derive_gains() -> Gains:
            scannable = constraints.scannable
            offers = [(cost_model.modes[option.mode], option.grid) for option in cost_model.scan_options]
            return case.kept.gains(
                [analysis, fused] if fused else [analysis],
                digest_of(offers, weights, scannable),
                lambda: expected_gains(current, cost_model, weights, scannable, part(progress, 0, 0.7)),
            )

        gains = self._cached(f"gains {turn}", (constraints, cost_model, weights.tobytes()), derive_gains)
        return self._cached(
            f"planner {turn}",
            (current, gains, settings.policy, settings.seed),
            lambda: Planner(current, cost_model, gains, settings, constraints, part(progress, 0.7, 1)),
        )


def after_settled_rounds(reviewer: Reviewer, first: Review, progress: Progress = silent) -> Review:
    """With the rounds whose shared budgets are settled simulated, and the next one drafted."""
    review = first
    for _ in first.case.settings.round_budgets if first.case.hi else ():
        if len(review.plan.regions):
            review = reviewer.plan(cut_from_hi(review), progress)
    return review


def gain_curve_in(review: Review) -> GainCurve:
    """What a core would do with more."""
    case = review.case
    spent = sum(map(review.planner.cost_model.spent, case.rounds_done))
    return replace(gain_curve_of(review.planner, case.settings), done=spent, can_simulate=case.hi is not None)


def cut_from_hi(review: Review, progress: Progress = silent) -> Case:
    """The review's case, once its round has been simulated."""
    case = review.case
    earlier = review.case.simulated
    return replace(
        case, simulated=earlier.followed_by(review.round, case.analysis.survey) if earlier else review.round
    )


def _turn(case: Case) -> int:
    """Each simulated round keeps its own steps."""
    return len(case.simulated.regions.by_round()) if case.simulated else 0


def _next_plan(case: Case, planner: Planner) -> Plan:
    for skipped in range(case.settings.rounds - len(case.rounds_done)):
        plan = planner.plan(case.next_allowance(planner.cost_model, skipped), case.settings)
        if len(plan.regions):
            break
    return plan


def _plan_of(handed_out: Round, analysis: Analysis) -> Plan:
    regions = usable_regions(handed_out, analysis)
    scans = {key: _as_offered(mode, analysis) for key, mode in usable_modes(handed_out, analysis).items()}
    return Plan(regions.raster(analysis.shape), regions, scans, handed_out.notes)


def _as_offered(mode: Mode, analysis: Analysis) -> Mode:
    """Return the offer that a round's scan stands for, so that a plan reads the same once it is handed out.

    A round lists only the bands to acquire, and the offer also has those that the survey holds.
    """
    for offer in analysis.model.offers:
        is_namesake = (offer.name, offer.scale) == (mode.name, mode.scale)
        if is_namesake and set(analysis.survey.missing_bands(offer)) <= set(mode.bands):
            return offer
    return mode


def as_round(plan: Plan, planner: Planner, case: Case) -> Round:
    settings = case.settings
    survey = planner.analysis.survey
    scans = {}
    for option in planner.cost_model.scan_options:
        if option.mode in plan.scans:
            mode = plan.scans[option.mode]
            scans[option.mode] = RequestedScan(mode.name, mode.label, option.bands, mode.pixel_um)
    directions = settings.instrument.directions if settings.instrument else None
    tag = tag_of(survey, plan.regions, case.title)
    return Round(
        1,
        tag,
        plan.regions,
        survey.grid.pixel_um,
        scans,
        settings.landmarks,
        directions,
        plan.notes,
        label_of(case.title),
    )
