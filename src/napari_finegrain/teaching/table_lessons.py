"""The rows of a cores table as lessons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..analysis.maps import analyze
from ..core.classes import PALETTE, TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, part
from ..core.sparse_map import SparseMap
from ..io.annotations import annotation_class_names
from ..io.annotations.legend import name_key
from ..io.cores_table import Core, CoresTable
from ..io.full_scan import read_hi
from ..io.images import read_stack
from ..model.trained import Model
from ..review.attaching import labels_of, with_stain
from ..review.changing import new_case, with_hi
from ..scan.mosaic import core_in
from ..scan.survey import matching
from ..training.data.reading import fingerprint
from .lessons import Lesson


def lessons_in(
    table: CoresTable, model: Model, details: Mapping[str, Any], device: str, progress: Progress
) -> list[Lesson]:
    """Return a lesson for each row. Every row is checked, and all the problems are reported together."""
    classes = _classes_of(table, model)
    lessons = []
    problems = []
    for done, row in enumerate(table.cores):
        reading = part(progress, done / len(table.cores), (done + 1) / len(table.cores), "Reading the cores")
        try:
            lessons.append(_lesson(row, classes, model, details, device, reading))
        except FinegrainError as error:
            problems.append(f"\n  Row {row.row}, {row.name}: {error}")
    if problems:
        raise FinegrainError(f"{table.path.name} cannot be used:{''.join(problems)}")
    return lessons


def fingerprints_of(lessons: Sequence[Lesson]) -> Iterator[str]:
    """Yield the hashes by which `evaluate` leaves these cores out."""
    for lesson in lessons:
        case = lesson.case
        if case.hi is not None:
            survey = case.analysis.survey
            mode = case.analysis.model.hi
            scan = matching(case.hi, survey.stack, survey.grid, mode, mode.bands, "average")
            yield fingerprint(scan, survey.grid, mode.scale)


def _lesson(
    row: Core,
    classes: Sequence[TissueClass],
    model: Model,
    details: Mapping[str, Any],
    device: str,
    progress: Progress,
) -> Lesson:
    hi = read_hi(row.hi, {}) if row.hi else None
    survey = read_stack(row.li, **details) if row.li else hi
    if survey is None:
        raise FinegrainError("It names no scan. Fill in its li column.")
    survey = core_in(survey, row.box_um)
    analysis = analyze(model, survey, device=device, drue=False, progress=progress)
    case = with_hi(new_case(analysis, row.name), hi)
    if row.labels_on == "stain":
        case = with_stain(case, row)
    return Lesson(case, SparseMap.of(labels_of(case, row, classes), model.hi.scale), classes)


def _classes_of(table: CoresTable, model: Model) -> tuple[TissueClass, ...]:
    """Return the classes of classes.csv, or else the model's and any other that the annotations name."""
    known = {name_key(entry.name): entry for entry in model.classes}
    classes = list(table.classes or model.classes)
    annotated = {}
    if not table.classes:
        for core in table.cores:
            if core.labels:
                annotated.update({name_key(name): name for name in annotation_class_names(core.labels)})
    for key, name in annotated.items():
        if key not in known:
            classes.append(TissueClass(max(entry.value for entry in classes) + 1, name, ""))
    taken = {entry.colour for entry in model.classes}
    for position, entry in enumerate(classes):
        if in_model := known.get(name_key(entry.name)):
            classes[position] = replace(in_model, value=entry.value)
        elif not entry.colour or entry.colour in taken:
            unused = [colour for colour in PALETTE if colour not in taken]
            classes[position] = replace(entry, colour=unused[-1] if unused else PALETTE[0])
        taken.add(classes[position].colour)
    return tuple(classes)
