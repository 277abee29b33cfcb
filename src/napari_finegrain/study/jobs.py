"""One core's part of a batch, which may run on another machine."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..analysis.maps import analyze
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..io.cores_table import Core
from ..io.full_scan import read_hi
from ..io.images import read_stack
from ..model.file import load_model
from ..planning.settings import Settings
from ..review.attaching import with_row
from ..review.case import Case
from ..review.changing import new_case, with_hi
from ..review.reviewer import Reviewer, after_settled_rounds
from ..scan.mosaic import core_in, under
from ..scan.survey import content_digest
from ..store.folder import read_summary
from ..store.names import is_review
from ..store.saving import WorkedOnError, save
from .question import CoreStatus, status_of

_shared_model = lru_cache(maxsize=1)(load_model)  # the file is named after its content


@dataclass(frozen=True)
class Job:
    """One core's work, as plain values that can be sent to another machine."""

    core: Core
    folder: Path
    model_file: Path
    settings: Settings
    details: Mapping[str, Any]
    hi_details: Mapping[str, Any]
    device: str
    precision: str
    geojson: bool
    classes: tuple[TissueClass, ...] | None  # the table's


class CoreResult(NamedTuple):
    state: str  # analysed, unchanged or edited
    notes: tuple[str, ...] = ()


def standing_of_core(job: Job, progress: Progress) -> CoreStatus:
    if is_review(job.folder) and read_summary(job.folder)["edited"]:
        return _standing_of_edited(job, progress)
    case = _case(job, progress, drue=job.settings.ue_rule != "eu" or bool(job.settings.spot_checks))
    reviewer = Reviewer()
    return status_of(after_settled_rounds(reviewer, reviewer.plan(case, progress), progress))


def _standing_of_edited(job: Job, progress: Progress) -> CoreStatus:
    """It keeps its plan, and its figures are the pathologist's."""
    summary = read_summary(job.folder)
    own = status_of(Reviewer().plan(_case(job, progress, drue=False)))
    spent = summary["percent_of_hi"] / 100 * own.demand.full
    return own._replace(demand=replace(own.demand, fixed=spent, can_simulate=True), summary=summary)


def review_core(job: Job, progress: Progress) -> CoreResult:
    summary = read_summary(job.folder) if is_review(job.folder) else None
    if summary and summary["edited"]:
        _check_same_place(job, summary["input"].get("in_file_um"))
        return CoreResult("edited")
    key = _job_key(job)
    if summary and summary["job"] == key:
        return CoreResult("unchanged")
    reviewer = Reviewer()
    case, notes = with_row(_case(job, progress), job.core, job.classes, progress)
    review = reviewer.review(case, progress)
    try:
        saved = save(
            review, job.folder, reviewer, new_analysis=True, geojson=job.geojson, job=key, progress=progress
        )
    except WorkedOnError:  # while this core was being analysed
        return CoreResult("edited")
    return CoreResult("analysed", (*notes, *saved.notes))


def _check_same_place(job: Job, in_file_um: list[float] | None) -> None:
    """A microarray that was named afresh must not pass one core's saved work to another patient."""
    if job.core.box_um and in_file_um:
        x, y, width, height = job.core.box_um
        if abs(in_file_um[1] - x) > width / 2 or abs(in_file_um[0] - y) > height / 2:
            raise FinegrainError(
                f"{job.folder} holds saved work on another place of the slide than the table now gives. "
                "Rename that folder to its core's new name, or choose another folder for the study."
            )


def _case(job: Job, progress: Progress, drue: bool = True) -> Case:
    if job.core.li is None:
        raise FinegrainError(f"Row {job.core.row} names no LI file. Fill in its li column.")
    stack = core_in(read_stack(job.core.li, **job.details), job.core.box_um)
    hi = read_hi(job.core.hi, job.hi_details) if job.core.hi else None
    model = _shared_model(job.model_file)
    analysis = analyze(model, stack, device=job.device, precision=job.precision, drue=drue, progress=progress)
    return with_hi(
        replace(new_case(analysis, job.core.name), settings=job.settings, patient=job.core.patient), hi
    )


def _job_key(job: Job) -> str:
    """Of the inputs' content, the model and the settings."""
    model = _shared_model(job.model_file)
    core = job.core
    digest = hashlib.sha256(
        f"{job.model_file.name}{job.precision}{job.geojson}{core.name}{core.patient}".encode()
    )
    digest.update(job.settings.model_dump_json().encode())
    li = core_in(read_stack(core.li, **job.details), core.box_um) if core.li else None
    for stack in (li, li and core.hi and under(li, read_hi(core.hi, job.hi_details))):
        digest.update(content_digest(stack, model.li.bands + model.hi.bands).encode() if stack else b"none")
    # A stain may be gigabytes, so these are known by their size and time.
    attached = [path for path in (core.stain, core.alignment, core.labels) if path and path.exists()]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in attached]
    digest.update(f"{stamps}{core.labels_on}{core.labels_scale}{core.stain_pixel_um}{job.classes}".encode())
    digest.update(f"{core.box_um or ''}".encode())
    return digest.hexdigest()[:16]
