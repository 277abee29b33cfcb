"""A review's printable report."""

from pathlib import Path

from ..core import sources
from ..planning.plan_legend import plan_legend
from ..review.reviewer import Review
from ..uncertainty.thresholds import Category
from . import maps
from .card import card_facts, card_table
from .sentences import (
    alarm_sentence,
    conclusion_sentences,
    diagnosis_source,
    marking_sentence,
    plan_sentences,
    rescan_sentences,
)
from .summary import Summary
from .templating import file_url, write_page
from .textures import LabelMap
from .views import Pictures, scale_bar


def write_report(path: Path, review: Review, summary: Summary, pictures: Pictures) -> None:
    analysis = review.case.analysis
    model = review.case.analysis.model
    width_um = analysis.shape[1] * analysis.survey.grid.pixel_um[1]
    length, words = scale_bar(width_um)
    figures = []
    for title, label_maps in _figures(review, summary).items():
        picture_url = file_url(pictures.jpeg(*label_maps), "jpeg")
        keys = [key for label_map in label_maps for key in label_map.legend.values()]
        figures.append((title, picture_url, keys))
    stain = review.case.stain
    write_page(
        path,
        "review.html",
        summary=summary,
        marks=review.case.marks,
        classes=review.case.classes,
        authors=marking_sentence(review.case.marks.record),
        settings=review.case.settings,
        conclusion=conclusion_sentences(summary),
        figures=figures,
        tissue=pictures.drawn.title,
        bar={"percent": 100 * length / width_um, "words": words},
        alignment=stain.alignment.sentence if stain else None,
        categories=list(Category),
        plan=plan_legend(analysis, review.plan),
        alarm=alarm_sentence(summary),
        sentences=[*plan_sentences(summary), *rescan_sentences(summary)],
        facts=card_facts(model),
        card=card_table(model),
    )


def _figures(review: Review, summary: Summary) -> dict[str, list[LabelMap]]:
    """Return the maps of each figure, by its title. The final map comes first."""
    analysis = review.case.analysis
    marks = review.case.marks
    annotation = review.case.annotation
    overlays = []
    if marks.excluded is not None:
        overlays.append(maps.marks_map(marks.excluded, maps.exclusion_legend(marks)))
    if analysis.verdict.where.any():
        overlays.append(LabelMap(sources.of(analysis.verdict.where), maps.ALARM))
    after = summary.current.after
    doubt_title = f"Doubt after {after}" if after else "Doubt in the survey"
    figures = {
        f"Diagnosis {diagnosis_source(summary)}": [maps.final_map(review), *overlays],
        "The tissue alone": [],
        doubt_title: [maps.doubt_map(review)],
        "Re-scan plan": [maps.plan_map(review)],
    }
    if review.fused or marks.classes is not None:
        figures["The model's diagnosis from the survey alone"] = [maps.survey_map(analysis)]
    if marks.classes is not None:
        figures["Classes set or confirmed by the pathologist"] = [
            maps.marks_map(marks.classes, maps.legend_of(review.case.classes))
        ]
    if marks.rescan is not None:
        figures["Painted by the pathologist"] = [maps.marks_map(marks.rescan, maps.PAINTING)]
    if annotation and annotation.labels is not None:
        drawn = LabelMap(sources.of(annotation.labels), maps.class_legend(analysis), analysis.model.hi.scale)
        errors = maps.where_they_differ(drawn, maps.model_map(review), analysis.shape)
        figures["The annotation, where the model differs from it"] = [errors]
    return figures
