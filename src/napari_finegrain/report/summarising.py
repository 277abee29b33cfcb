"""Working out a review's summary."""

from collections import Counter
from dataclasses import replace
from functools import cache
from importlib.metadata import version

import numpy as np

from ..analysis.maps import Analysis
from ..review.areas import class_areas, other_areas, unjudged_shares
from ..review.attaching import agreement, attachment_notes
from ..review.case import Case
from ..review.margins import share_margins
from ..review.merging import both_sides
from ..review.rescan_status import statuses
from ..review.reviewer import Review
from ..uncertainty.thresholds import Category
from .summary import (
    Agreement,
    Alarm,
    AlarmFinding,
    ClassAreas,
    CurrentDoubt,
    OtherAreas,
    PlanForecast,
    Repeat,
    ReturnedFiles,
    ReturnedRound,
    RoundCounts,
    ShareMargins,
    Source,
    Summary,
)
from .templating import RESEARCH_ONLY


@cache
def software() -> str:
    return f"napari-finegrain {version('napari-finegrain')}"


def summarise_review(review: Review) -> Summary:
    case = review.case
    record = case.record
    sorting = review.sorting
    cost_model = review.planner.cost_model
    verdict = case.analysis.verdict
    pixel_mm2 = case.analysis.survey.grid.pixel_mm2
    region_counts = np.bincount(review.round.regions.modes)
    areas = class_areas(review)
    agreed = agreement(review)
    current = CurrentDoubt(
        after=_fused_from(review) if review.current.rescans else None,
        fractions=review.current.fractions,
        category_areas_mm2={
            category.name: review.current.counts[category] * pixel_mm2 for category in Category
        },
    )
    return Summary(
        software=software(),
        notice=RESEARCH_ONLY,
        core=case.name,
        patient=case.patient,
        slide=case.slide,
        settings=case.settings,
        model=record.model,
        input=record.scan,
        core_excluded=case.marks.core_excluded,
        cost=review.plan.cost,
        minutes=review.plan.minutes if cost_model.timed else None,
        setup_minutes=cost_model.setups,
        percent_of_hi=cost_model.percent(cost_model.spent(review.plan.regions)),
        round=review.round.sheet_number,
        rounds=_round_counts(review),
        regions={scan.mode_name: int(region_counts[key]) for key, scan in sorted(review.round.scans.items())},
        tau_eu=sorting.thresholds.eu,
        tau_au=sorting.thresholds.au,
        tau_drue=sorting.thresholds.drue,
        fractions=sorting.fractions,
        areas_mm2=ClassAreas.model_validate(areas),
        share_margins=ShareMargins.model_validate(share_margins(review, areas)),
        category_areas_mm2={category.name: sorting.counts[category] * pixel_mm2 for category in Category},
        current=current,
        unjudged=unjudged_shares(review),
        other_areas_mm2=OtherAreas.model_validate(other_areas(review)),
        unfamiliar_score=verdict.score,
        unfamiliar=verdict.unfamiliar,
        alarm=_alarm(case.analysis),
        forecast=_forecast(review),
        fused_from=_fused_from(review),
        rescans=_returned_files(review),
        agreement=Agreement.model_validate(agreed) if agreed else None,
        notes=[*review.notes, *dispute_notes(case), *attachment_notes(case)],
    )


def _alarm(analysis: Analysis) -> Alarm:
    verdict = analysis.verdict
    grid = analysis.survey.grid
    findings = [
        AlarmFinding(reason=finding.reason, score=finding.score, box_um=grid.to_um(finding.window).tolist())
        for finding in verdict.findings
    ]
    return Alarm(
        limit=verdict.limit,
        drue_score=verdict.drue_score,
        reasons=list(verdict.reasons),
        advice=list(verdict.advice),
        findings=findings,
        regions_checked=verdict.pieces,
        regions_um=[grid.to_um(region).tolist() for region in verdict.regions],
    )


def _round_counts(review: Review) -> RoundCounts:
    case = review.case
    cost_model = review.planner.cost_model
    before = tuple(handed_out for handed_out in case.rounds if handed_out.number < review.round.number)
    earlier = replace(case, rounds=before).rounds_done
    planned = len(review.plan.regions.by_round())
    is_simulated = case.hi is not None and not case.delivered.patches
    left = 0
    if len(review.plan.regions) and not is_simulated:
        left = max(0, case.settings.rounds - len(earlier) - planned)
    spent = sum(map(cost_model.spent, earlier))
    return RoundCounts(
        planned=planned, earlier=len(earlier), left=left, earlier_percent_of_hi=cost_model.percent(spent)
    )


def dispute_notes(case: Case) -> list[str]:
    pixels = case.marks.disputed_pixels
    if pixels is None:
        return []
    area = np.count_nonzero(pixels) * case.analysis.survey.grid.pixel_mm2
    earlier, later = both_sides(case.marks, case.analysis.model.classes)
    return [
        f"Two windows marked {area:.2g} mm² differently: first as {', '.join(earlier)}, and later as "
        f"{', '.join(later)}. Both are kept, and the earlier marks count until someone chooses."
    ]


def _fused_from(review: Review) -> Source | None:
    """Files that came back count only if one of them is in the map."""
    delivered = review.case.delivered
    if delivered.patches:
        return "re-scans" if delivered.any_fused else None
    return "simulated re-scans" if review.fused else None


def _forecast(review: Review) -> PlanForecast:
    forecast = review.forecast
    cost_model = review.planner.cost_model
    enough_minutes = forecast.enough_percent / 100 * cost_model.full
    return PlanForecast(
        survey_accuracy=forecast.accuracy,
        survey_certainty=forecast.certainty,
        accuracy_gain=max(0.0, forecast.accuracy_gain),
        accuracy_gain_interval=[max(0.0, float(end)) for end in forecast.interval(forecast.accuracy_gain)],
        certainty_gain=forecast.certainty_gain,
        enough_budget_percent=forecast.enough_percent,
        enough_budget_minutes=enough_minutes if cost_model.timed else None,
        better_uniform_mode=forecast.better_uniform.mode if forecast.better_uniform else None,
        advice=forecast.advice,
    )


def _returned_files(review: Review) -> ReturnedFiles | None:
    delivered = review.case.delivered
    if not delivered.patches:
        return None
    rows = statuses(review)
    sheet_numbers = {handed_out.number: handed_out.sheet_number for handed_out in review.case.rounds}
    not_back = {row.region for row in rows if row.status in ("outstanding", "repeat")}
    is_a_draft = not review.is_handed_out
    return ReturnedFiles(
        counts=dict(Counter(row.status for row in rows)),
        repeat=[
            Repeat(region=row.region, file=row.file, reason=row.reason)
            for row in rows
            if row.status == "repeat"
        ],
        corrected=[
            {"region": patch.region, "file": patch.name, "for": patch.response.words}
            for patch in delivered.patches
            if not patch.response.is_neutral and not patch.fault
        ],
        rounds=[
            ReturnedRound(
                round=sheet_numbers.get(number, number),
                drift_y_um=down,
                drift_x_um=across,
                match=delivered.match[number],
            )
            for number, (down, across) in sorted(delivered.drift_um.items())
        ],
        to_scan=[region for region in review.round.identifiers() if is_a_draft or region in not_back],
    )
