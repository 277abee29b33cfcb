"""A review's printable pages: the report, and the operator's sheet."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..alarm.verdict import ALARM_LEGEND
from ..model.trained import RESEARCH_ONLY
from ..planning.needs import mode_colours, plan_legend
from ..review.edits import ALWAYS, NEVER
from ..review.reviewer import Review
from ..uncertainty.thresholds import Category
from .card import card_facts, card_table
from .pictures import coloured, data_url, false_colour
from .sentences import alarm_sentence, plan_sentences, rescan_sentences

MOST_SHEET_ROWS = 500


@cache
def _environment() -> Environment:
    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def write_page(path: Path, template: str, **content: Any) -> None:
    path.write_text(_environment().get_template(template).render(notice=RESEARCH_ONLY, **content), "utf-8")


def write_report(path: Path, review: Review, summary: dict[str, Any]) -> None:
    analysis, edits, model = review.case.analysis, review.case.edits, review.case.analysis.model
    classes = {entry.value: entry.colour for entry in model.classes}
    doubt = {category.value: category.colour for category in Category}
    colours = {key + 1: colour for key, colour in mode_colours(analysis, review.plan.scans).items()}
    maps = {
        "Tissue, in false colour": false_colour(analysis.survey.stack),
        "Diagnosis from the survey": coloured(analysis.classes, classes),
        "Doubt in the survey": coloured(review.sorting.categories, doubt),
        "Re-scan plan": coloured(
            np.where(review.plan.modes, review.plan.modes + 1, analysis.tissue), colours | {1: "#e8e8e8"}
        ),
    }
    if analysis.verdict.where.any():
        where = np.where(analysis.verdict.where, analysis.verdict.where + 1, analysis.tissue)
        colours_of = {1: "#e8e8e8"} | {value + 1: colour for value, (_, colour) in ALARM_LEGEND.items()}
        maps["The alarm: flagged tissue (red), and missing data (yellow)"] = coloured(where, colours_of)
    if review.fused:
        maps[f"Diagnosis fused with {summary['fused_from']}"] = coloured(review.fused.classes, classes)
    if after := summary["current"]["after"]:
        maps[f"Doubt after {after}"] = coloured(review.current.categories, doubt)
    if edits.classes is not None:
        maps["Classes set by the pathologist"] = coloured(edits.classes, classes)
    if edits.excluded is not None:
        maps["Excluded by the pathologist"] = coloured(np.minimum(edits.excluded, 1), {1: "#444444"})
    if edits.rescan is not None:
        title = "Painted by the pathologist: always (pink) and never (black) re-scan"
        maps[title] = coloured(edits.rescan, {ALWAYS: "#EE3377", NEVER: "#000000"})
    write_page(
        path,
        "review.html",
        summary=summary,
        edits=edits,
        settings=review.case.settings,
        maps={title: data_url(picture) for title, picture in maps.items()},
        width_mm=analysis.shape[1] * analysis.survey.grid.pixel_um[1] / 1000,
        categories=list(Category),
        plan=plan_legend(analysis, review.plan),
        alarm=alarm_sentence(summary),
        sentences=[*plan_sentences(summary), *rescan_sentences(summary)],
        facts=card_facts(model),
        card=card_table(model),
    )


def write_sheet(path: Path, review: Review, columns: dict[str, list[Any]]) -> None:
    analysis, instrument = review.case.analysis, review.case.settings.instrument
    rows = [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c[:MOST_SHEET_ROWS] for c in columns.values()), strict=True)
    ]
    height, width = np.multiply(analysis.shape, analysis.survey.grid.pixel_um)
    write_page(
        path,
        "sheet.html",
        review=review,
        rows=rows,
        picture=data_url(false_colour(analysis.survey.stack, 1600)),
        width=width,
        height=height,
        instrument=instrument,
        stage=review.round.stage(analysis.survey),
        has_origin=analysis.survey.stack.origin_um is not None,
    )
