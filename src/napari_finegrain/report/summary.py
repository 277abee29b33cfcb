"""summary.json: every figure of a review. The dock, the report and the cohort tables all show these."""

from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from ..model.caveats import model_caveats
from ..model.file import model_digest
from ..model.trained import RESEARCH_ONLY
from ..review.areas import class_areas, other_areas, unjudged_shares
from ..review.attaching import agreement, attachment_notes
from ..review.case import Case
from ..review.margins import share_margins
from ..review.merging import both_sides
from ..review.rescan_status import statuses
from ..review.reviewer import Review
from ..uncertainty.thresholds import Category


def summarise_review(review: Review) -> dict[str, Any]:
    case = review.case
    sorting = review.sorting
    plan = review.plan
    analysis = case.analysis
    cost_model = review.planner.cost_model
    grid = analysis.survey.grid
    verdict = analysis.verdict
    counts = np.bincount(review.round.regions.modes)
    areas = class_areas(review)
    return {
        **describe_case(case),
        "cost": plan.cost,
        "minutes": plan.minutes if cost_model.timed else None,
        "setup_minutes": cost_model.setups,
        "percent_of_hi": cost_model.percent(cost_model.spent(plan.regions)),
        "round": review.round.number,
        "rounds": _rounds(review),
        "regions": {scan.mode_name: int(counts[k]) for k, scan in sorted(review.round.scans.items())},
        "tau_eu": sorting.thresholds.eu,
        "tau_au": sorting.thresholds.au,
        "tau_drue": sorting.thresholds.drue,
        "fractions": sorting.fractions,
        "areas_mm2": areas,
        "share_margins": share_margins(review, areas),
        "category_areas_mm2": {c.name: sorting.counts[c] * grid.pixel_mm2 for c in Category},
        "current": {
            "after": _fused_from(review) if review.current.rescans else None,
            "fractions": review.current.fractions,
            "category_areas_mm2": {c.name: review.current.counts[c] * grid.pixel_mm2 for c in Category},
        },
        "unjudged": unjudged_shares(review),
        "other_areas_mm2": other_areas(review),
        "unfamiliar_score": verdict.score,
        "unfamiliar": verdict.unfamiliar,
        "alarm": {
            "limit": verdict.limit,
            "drue_score": verdict.drue_score,
            "reasons": list(verdict.reasons),
            "advice": list(verdict.advice),
            "findings": [
                {"reason": each.reason, "score": each.score, "box_um": grid.to_um(each.window).tolist()}
                for each in verdict.findings
            ],
            "regions_checked": verdict.pieces,
            "regions_um": [grid.to_um(region).tolist() for region in verdict.regions],
        },
        "forecast": _forecast(review),
        "fused_from": _fused_from(review),
        "rescans": _rescans(review),
        "agreement": agreement(review),
        "notes": [*review.notes, *dispute_notes(case), *attachment_notes(case)],
    }


def _rounds(review: Review) -> dict[str, Any]:
    """Of one budget: the rounds in this plan, those before it, and those still to be planned."""
    case = review.case
    cost_model = review.planner.cost_model
    earlier = replace(
        case, rounds=tuple(each for each in case.rounds if each.number < review.round.number)
    ).rounds_done
    planned = len(review.plan.regions.by_round())
    is_simulated = case.hi is not None and not case.delivered.patches
    left = (
        case.settings.rounds - len(earlier) - planned if len(review.plan.regions) and not is_simulated else 0
    )
    return {
        "planned": planned,
        "earlier": len(earlier),
        "left": max(0, left),
        "earlier_percent_of_hi": cost_model.percent(sum(map(cost_model.spent, earlier))),
    }


def describe_case(case: Case) -> dict[str, Any]:
    """The part of a summary that needs no plan."""
    analysis = case.analysis
    model = case.analysis.model
    survey = case.analysis.survey
    return {
        "software": f"napari-finegrain {version('napari-finegrain')}",
        "notice": RESEARCH_ONLY,
        "core": case.name,
        "patient": case.patient,
        "settings": case.settings.model_dump(mode="json"),
        "model": {
            "digest": model_digest(model),
            "simulated": model.card.simulated,
            "facts": {
                "survey": model.li.label,
                "full_scan": model.hi.label,
                "patients": model.card.patients,
                "held_out_cores": model.card.held_out_cores,
            },
            "caveats": model_caveats(model, survey.start),
            "classes": [vars(entry) for entry in model.classes],
        },
        "input": {
            "file": case.source.name if case.source else None,
            "digest": survey.digest,
            "file_pixel_um": list(survey.file_pixel_um),
            "in_file_um": survey.stack.in_file_um,
            "pixel_um": list(survey.grid.pixel_um),
            "shape": list(survey.grid.shape),
            "starts_from": model.modes[survey.start].name,
            "notes": list(survey.notes),
            "precision": str(analysis.runtime.dtype).removeprefix("torch."),
        },
    }


def dispute_notes(case: Case) -> list[str]:
    if (pixels := case.marks.disputed_pixels) is None:
        return []
    area = np.count_nonzero(pixels) * case.analysis.survey.grid.pixel_mm2
    earlier, later = both_sides(case.marks, case.analysis.model.classes)
    return [
        f"Two windows marked {area:.2g} mm² differently: first as {', '.join(earlier)}, and later as "
        f"{', '.join(later)}. Both are kept, and the earlier marks count until someone chooses."
    ]


def _fused_from(review: Review) -> str | None:
    if review.fused is None:
        return None
    return "re-scans" if review.case.delivered.patches else "simulated re-scans"


def _forecast(review: Review) -> dict[str, Any]:
    forecast = review.forecast
    uniform_scan = review.forecast.better_uniform
    cost_model = review.planner.cost_model
    return {
        "survey_accuracy": forecast.accuracy,
        "survey_certainty": forecast.certainty,
        "accuracy_gain": max(0.0, forecast.accuracy_gain),
        "accuracy_gain_interval": [max(0.0, float(end)) for end in forecast.interval(forecast.accuracy_gain)],
        "certainty_gain": forecast.certainty_gain,
        "enough_budget_percent": forecast.enough_percent,
        "enough_budget_minutes": forecast.enough_percent / 100 * cost_model.full
        if cost_model.timed
        else None,
        "better_uniform_mode": uniform_scan.mode if uniform_scan else None,
        "advice": forecast.advice,
    }


def _rescans(review: Review) -> dict[str, Any] | None:
    delivered = review.case.delivered
    if not delivered.patches:
        return None
    rows = statuses(review)
    return {
        "counts": dict(Counter(row.status for row in rows)),
        "repeat": [
            {"region": r.region, "file": r.file, "reason": r.reason} for r in rows if r.status == "repeat"
        ],
        "corrected": [
            {"region": patch.region, "file": patch.name, "for": patch.response.words}
            for patch in delivered.patches
            if not patch.response.is_neutral and not patch.fault
        ],
        "rounds": [
            {"round": number, "drift_y_um": down, "drift_x_um": across, "match": delivered.match[number]}
            for number, (down, across) in sorted(delivered.drift_um.items())
        ],
    }
