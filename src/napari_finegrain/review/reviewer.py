"""A case, which is a stack's analysis and all that the user has added, and its review, which follows."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ..analysis.categories import Categories, sort_pixels
from ..analysis.current import CurrentState
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.progress import Progress, part, silent
from ..model.trained import SIMULATED_MODEL, Model
from ..planning.costs import cost_model_for, mode_named
from ..planning.forecast import Forecast
from ..planning.gains import class_weights, expected_gains
from ..planning.planner import Constraints, Plan, Planner
from ..planning.settings import Settings, thresholds_for
from ..rescan.fuse import Fused, fuse
from ..rescan.patches import Delivered, PlacedRescans
from ..rescan.rounds import Round, tag_of
from ..rescan.sources import Rescans, SimulatedRescans
from ..scan.stack import Stack
from ..scan.stage import fit_landmarks
from .edits import ALWAYS, NEVER, Edits

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    analysis: Analysis
    settings: Settings = field(default_factory=Settings)
    edits: Edits = field(default_factory=Edits)
    hi: Stack | None = None  # to simulate the re-scans from, until real ones arrive
    rounds: tuple[Round, ...] = ()
    delivered: Delivered = field(default_factory=Delivered)
    patient: str = ""
    source: Path | None = None
    # The saved map of a folder whose HI file has gone, with the `plan_key` for which it holds.
    saved_fused: tuple[str, Fused] | None = None

    @property
    def plan_key(self) -> str:
        """Landmarks are left out: they move a plan's stage coordinates, not its regions."""
        chosen = self.settings.model_dump_json(exclude={"landmarks", "tau_eu", "tau_au", "tau_drue"})
        text = f"{chosen}{thresholds_for(self.analysis, self.settings)}{self.edits.plan_key}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def for_next_round(self) -> "Case":
        """Plan afresh, though no setting has changed since the last round."""
        return replace(self, rounds=tuple(replace(each, key="") for each in self.rounds))


@dataclass(frozen=True, eq=False)
class Review:
    case: Case
    sorting: Categories  # the survey's own
    current: CurrentState
    planner: Planner
    plan: Plan
    round: Round  # what the plan is, or would be, once written out
    forecast: Forecast
    acquired: Array | None  # the mode in which each pixel has really been re-scanned
    fused: Fused | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        simulated = [SIMULATED_MODEL] * self.case.analysis.model.card.simulated
        return (*simulated, *self.survey_notes, *filter(None, [self.sorting.note]), *self.plan.notes)

    @property
    def survey_notes(self) -> tuple[str, ...]:
        analysis = self.case.analysis
        empty = None if analysis.tissue.any() else "The stack has no tissue: it is all bare slide or no data."
        return tuple(filter(None, [empty, *analysis.survey.notes]))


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

    def _placed(self, case: Case) -> PlacedRescans | None:
        if not case.delivered.patches:
            return None
        key = case.analysis, case.delivered
        return self._cached("placed", key, lambda: PlacedRescans(*key))

    def plan(self, case: Case, progress: Progress = silent) -> Review:
        """All but the fused map."""
        analysis, settings, edits = case.analysis, case.settings, case.edits
        check_settings(analysis.model, settings)
        thresholds = thresholds_for(analysis, settings)
        cost_model = cost_model_for(analysis.model, analysis.survey, settings)
        weights = class_weights(analysis.model, settings.class_weights)
        placed = self._placed(case)
        acquired = placed.modes if placed else None

        def find_gains() -> Any:
            scannable = constraints_of(case, acquired).scannable
            return expected_gains(
                analysis,
                cost_model.scan_options,
                weights,
                scannable,
                acquired,
                part(progress, 0.4, 0.8, "Planning"),
            )

        sorting = self._cached(
            "sorting",
            (analysis, thresholds),
            lambda: sort_pixels(analysis, thresholds, part(progress, 0, 0.4)),
        )
        fused = self._cached("fused", (placed,), lambda: fuse(analysis, placed, progress)) if placed else None
        current = self._cached(
            "current",
            (sorting, fused),
            lambda: CurrentState(analysis, sorting, fused.answers if fused else None),
        )
        gains = self._cached(
            "gains", (analysis, cost_model, weights.tobytes(), edits.plan_key, placed), find_gains
        )
        planner = self._cached(
            "planner",
            (current, gains, settings.policy, settings.seed),
            lambda: Planner(
                current,
                cost_model,
                gains,
                settings,
                constraints_of(case, acquired),
                part(progress, 0.8, 1),
            ),
        )
        allowance = cost_model.allowance(settings.budget)
        last = case.rounds[-1] if case.rounds else None
        if last and last.key == case.plan_key:
            plan = self._cached(
                "frozen", (last.regions,), lambda: Plan(last.regions.raster(analysis.shape), last.regions)
            )
        else:
            key = planner, allowance, settings.uniform
            plan = self._cached("plan", key, lambda: planner.plan(allowance, settings.uniform))
        bands = {
            option.mode: option.bands
            for option in cost_model.scan_options
            if option.mode in plan.regions.modes
        }
        directions = settings.instrument.directions if settings.instrument else None
        number = last.number + 1 if last else 1
        own = Round(
            number,
            tag_of(analysis.survey, plan.regions),
            case.plan_key,
            plan.regions,
            bands,
            settings.landmarks,
            directions,
        )
        if last and own.asks_the_same(last):
            own = replace(own, number=last.number)
        return Review(
            case, sorting, current, planner, plan, own, planner.forecast(plan, allowance), acquired, fused
        )

    def fuse(
        self,
        review: Review,
        progress: Progress = silent,
        *,
        first: tuple[float, float] = (0, 0),
        on_start: Callable[[Fused], None] | None = None,
    ) -> Review:
        """With the fused map, if there is anything to fuse. Real re-scans come before simulated ones."""
        case, rescans = review.case, cast(Rescans | None, self._placed(review.case))
        key: tuple[Any, ...] = (rescans,)
        if rescans is None and case.hi is not None:
            rescans = SimulatedRescans(case.analysis, case.hi, review.plan.modes)
            key = (
                case.analysis,
                case.hi,
                hashlib.sha256(np.ascontiguousarray(review.plan.modes).data).digest(),
            )
        if rescans is None:
            saved = case.saved_fused
            return replace(review, fused=saved[1] if saved and saved[0] == case.plan_key else None)
        source = rescans
        fused = self._cached(
            "fused", key, lambda: fuse(case.analysis, source, progress, first=first, on_start=on_start)
        )
        return replace(
            review, fused=fused, current=CurrentState(case.analysis, review.sorting, fused.answers)
        )

    def review(self, case: Case, progress: Progress = silent) -> Review:
        return self.fuse(self.plan(case, part(progress, 0, 0.3)), part(progress, 0.3, 1))
