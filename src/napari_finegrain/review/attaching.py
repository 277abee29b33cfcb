"""Giving a case its stain and its annotation, and scoring it against that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array, enlarge
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..core.windows import Window
from ..io.classes_table import as_in_table
from ..io.cores_table import Core
from ..io.stains import read_stain
from ..scan.regrid import described
from ..scan.survey import aligned
from ..stain.alignment import Alignment
from ..stain.placing import Frame, alignment_of, labels_on_grid, on_li_grid
from .attachments import Annotation, PlacedStain
from .case import Case
from .reviewer import Review

_MOST_ALIGNED_PIXELS = 2000**2  # of an HI stack; a larger one's survey has detail enough


def with_stain(case: Case, row: Core, progress: Progress = silent) -> Case:
    """Return the case with the row's stain, under the row's alignment or a new one."""
    assert row.stain is not None
    survey = case.analysis.survey
    hi = case.hi
    image = read_stain(row.stain, row.stain_pixel_um).with_overview(part(progress, 0, 0.3))
    scan = survey.stack
    if hi is not None and np.prod(hi.shape[1:]) <= _MOST_ALIGNED_PIXELS:
        scan = hi
    alignment = alignment_of(row, image, scan, part(progress, 0.3, 1))
    placed = on_li_grid(alignment, _frames(case), survey.grid)
    stain = PlacedStain(row.stain, image.pixel_um, placed, image)
    return with_alignment(replace(case, stain=stain), placed)


def with_alignment(case: Case, alignment: Alignment) -> Case:
    assert case.stain is not None
    stain = replace(case.stain, alignment=alignment)
    return with_annotation_read(replace(case, stain=stain))


def with_row(
    case: Case, row: Core, classes: Sequence[TissueClass] | None, progress: Progress = silent
) -> tuple[Case, list[str]]:
    """Return the case with the row's stain and labels, and notes for the user.

    These only add to a review, so one that cannot be read gives a note and no error.
    """
    notes = []
    if row.stain:
        try:
            case = with_stain(case, row, progress)
        except FinegrainError as error:
            notes.append(f"The stain is left out. {error}")
    if case.stain and not case.stain.alignment.is_usable:
        notes.append(f"The stain: {case.stain.alignment.sentence}")
    case, further_notes = with_labels_of_row(case, row, classes)
    return case, notes + further_notes


def with_labels_of_row(
    case: Case, row: Core, classes: Sequence[TissueClass] | None
) -> tuple[Case, list[str]]:
    if row.labels:
        annotation = Annotation(row, tuple(classes) if classes else None)
        case = with_annotation_read(replace(case, annotation=annotation))
    return case, attachment_notes(case)


def with_annotation_read(case: Case) -> Case:
    """Return the case with its annotation read again, under its model and alignment as they now are."""
    annotation = case.annotation
    if annotation is None:
        return case
    model = case.analysis.model
    try:
        classes = as_in_table(model.classes, annotation.classes)
        labels = labels_of(case, annotation.row, classes)
    except FinegrainError as error:
        return replace(case, annotation=replace(annotation, labels=None, problem=str(error)))
    table_values = [tissue_class.value for tissue_class in classes]
    to_model_values = np.zeros(max(table_values) + 1, model.class_values.dtype)
    to_model_values[table_values] = model.class_values
    return replace(case, annotation=replace(annotation, labels=to_model_values[labels], problem=""))


def labels_of(case: Case, row: Core, classes: Sequence[TissueClass]) -> Array:
    """Return the row's labels on the case's HI grid."""

    def alignment() -> Alignment:
        if case.stain is None:
            raise FinegrainError("It was drawn on a stain that is not open.")
        if row.stain and case.stain.path.name != row.stain.name:
            raise FinegrainError(f"It was drawn on {row.stain.name}, and another stain is open.")
        return case.stain.alignment

    grid = case.analysis.survey.grid
    scale = case.analysis.model.hi.scale
    return labels_on_grid(row, classes, _frames(case), grid, scale, alignment)


def attachment_notes(case: Case) -> list[str]:
    notes = []
    if case.stain and case.stain.image is None:
        notes.append(f"The stain {case.stain.path.name} has been moved or changed. Its alignment is kept.")
    if case.annotation and case.annotation.problem:
        notes.append(f"The annotation is not shown. {case.annotation.problem}")
    return notes


def agreement(review: Review) -> dict[str, Any] | None:
    """Return the share of the annotated tissue on which the model's own maps have the annotation's class."""
    analysis = review.case.analysis
    annotation = review.case.annotation
    if annotation is None or annotation.labels is None:
        return None
    scale = analysis.model.hi.scale
    annotated = 0
    survey_agrees = 0
    fused_agrees = 0
    for strip in Window.whole(analysis.shape).strips(2**23 // scale**2):
        labels = annotation.labels[strip.slices(scale)]
        survey_classes = enlarge(analysis.classes[strip.slices()], scale)
        judged = (labels > 0) & (survey_classes > 0)
        annotated += int(np.count_nonzero(judged))
        survey_agrees += int(np.count_nonzero(judged & (labels == survey_classes)))
        if review.fused:
            fused_classes = review.fused.classes[strip.slices(scale)]
            fused_agrees += int(np.count_nonzero(judged & (labels == fused_classes)))
    if not annotated:
        return None
    return {
        "annotated_mm2": annotated * analysis.survey.grid.pixel_mm2 / scale**2,
        "survey": survey_agrees / annotated,
        "fused": fused_agrees / annotated if review.fused else None,
    }


def _frames(case: Case) -> list[Frame]:
    """Return the frames in which labels or an alignment may have been made.

    The first is the HI stack's, or else the HI grid's. The survey's follow, as held and as in its file.
    """
    survey = case.analysis.survey
    mode = case.analysis.model.hi
    grid = survey.grid
    name = survey.stack.name
    hi_shape = grid.shape[0] * mode.scale, grid.shape[1] * mode.scale
    hi_grid = Frame("the HI grid", hi_shape, (mode.scale, mode.scale))
    if case.hi is None:
        hi_frame = hi_grid.in_file_of(survey.stack, grid.fine_pixel_um(mode.scale))
    else:
        fitted, offset = aligned(case.hi, survey.stack, grid, mode)
        hi_frame = Frame.of(fitted.name, fitted.shape[1:], described(fitted)[1], grid, offset)
    survey_frame = Frame.of(name, survey.stack.shape[1:], described(survey.stack)[1], grid)
    file_shape = np.multiply(grid.shape, grid.pixel_um) / survey.file_pixel_um
    file_frame = Frame.of(name, tuple(file_shape.round().astype(int)), survey.file_pixel_um, grid)
    frames = [hi_frame, survey_frame, file_frame.in_file_of(survey.stack, survey.file_pixel_um)]
    if survey.stack.in_file_um:
        frames.append(hi_grid)
    return frames
