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
    """The row's stain, under the row's alignment or a new one."""
    assert row.stain is not None
    survey = case.analysis.survey
    hi = case.hi
    image = read_stain(row.stain, row.stain_pixel_um).with_overview(part(progress, 0, 0.3))
    scan = hi if hi is not None and np.prod(hi.shape[1:]) <= _MOST_ALIGNED_PIXELS else survey.stack
    alignment = alignment_of(row, image, scan, part(progress, 0.3, 1))
    placed = on_li_grid(alignment, _frames(case), survey.grid)
    return with_alignment(replace(case, stain=PlacedStain(row.stain, image.pixel_um, placed, image)), placed)


def with_alignment(case: Case, alignment: Alignment) -> Case:
    assert case.stain is not None
    return with_annotation_read(replace(case, stain=replace(case.stain, alignment=alignment)))


def with_row(
    case: Case, row: Core, classes: Sequence[TissueClass] | None, progress: Progress = silent
) -> tuple[Case, list[str]]:
    """A table's stain and labels only add to a review, so one that cannot be read is a note."""
    notes = []
    try:
        case = with_stain(case, row, progress) if row.stain else case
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
    """Again, under the case's model and alignment as they now are."""
    if (annotation := case.annotation) is None:
        return case
    model = case.analysis.model
    try:
        classes = as_in_table(model.classes, annotation.classes)
        labels = labels_of(case, annotation.row, classes)
    except FinegrainError as error:
        return replace(case, annotation=replace(annotation, labels=None, problem=str(error)))
    values = np.zeros(max(entry.value for entry in classes) + 1, model.class_values.dtype)
    values[[entry.value for entry in classes]] = model.class_values
    return replace(case, annotation=replace(annotation, labels=values[labels], problem=""))


def labels_of(case: Case, row: Core, classes: Sequence[TissueClass]) -> Array:
    """The row's, on the case's HI grid."""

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
    """The share of the annotated tissue on which the model's own maps have the annotation's class."""
    analysis = review.case.analysis
    annotation = review.case.annotation
    if annotation is None or annotation.labels is None:
        return None
    scale = analysis.model.hi.scale
    annotated = 0
    survey = 0
    fused = 0
    for strip in Window.whole(analysis.shape).strips(2**23 // scale**2):
        labels = annotation.labels[strip.slices(scale)]
        own = enlarge(analysis.classes[strip.slices()], scale)
        judged = (labels > 0) & (own > 0)
        annotated += int(np.count_nonzero(judged))
        survey += int(np.count_nonzero(judged & (labels == own)))
        if review.fused:
            fused += int(np.count_nonzero(judged & (labels == review.fused.classes[strip.slices(scale)])))
    if not annotated:
        return None
    return {
        "annotated_mm2": annotated * analysis.survey.grid.pixel_mm2 / scale**2,
        "survey": survey / annotated,
        "fused": fused / annotated if review.fused else None,
    }


def _frames(case: Case) -> list[Frame]:
    """Of the HI stack, or else the HI grid; then of the survey, as held and as its file was."""
    survey = case.analysis.survey
    mode = case.analysis.model.hi
    grid = survey.grid
    name = survey.stack.name
    fine = Frame(
        "the HI grid", (grid.shape[0] * mode.scale, grid.shape[1] * mode.scale), (mode.scale, mode.scale)
    )
    first = fine.in_file_of(survey.stack, grid.fine_pixel_um(mode.scale))
    if case.hi is not None:
        fitted, offset = aligned(case.hi, survey.stack, grid, mode)
        first = Frame.of(fitted.name, fitted.shape[1:], described(fitted)[1], grid, offset)
    own = Frame.of(name, survey.stack.shape[1:], described(survey.stack)[1], grid)
    file_shape = np.multiply(grid.shape, grid.pixel_um) / survey.file_pixel_um
    file = Frame.of(name, tuple(file_shape.round().astype(int)), survey.file_pixel_um, grid)
    frames = [first, own, file.in_file_of(survey.stack, survey.file_pixel_um)]
    return [*frames, fine] if survey.stack.in_file_um else frames
