"""A study's summary, read from its record and its cores, and the tables and pages that show it."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import quote

from ..core.digests import digest_of
from ..core.errors import FinegrainError
from ..io.atomic_folder import atomic_folder, finish_saving, read_whole
from ..io.files import safe_name
from ..io.sheets import write_table
from ..report import study_rows
from ..report.plan_table import plan_columns, rows_of
from ..report.sheet import picture_in
from ..report.slide_plan import slide_plan, write_slide_sheet
from ..report.study import write_study_report
from ..report.study_summary import CoreSummary, Status, StudySummary
from ..report.summary import Summary
from ..report.templating import write_page
from .names import ADDED, REPLACED, REPORT, SHEET, STUDY_RECORD, THUMBNAIL, is_review, is_study, record_file
from .record_files import StoredRecord, read_rounds, read_stored_record, read_summary
from .study_record import StudyCore, StudyRecord, read_study, write_study

MEASURES = "measures.csv"
STUDY_FILES = (
    STUDY_RECORD,
    "cohort.csv",
    "patients.csv",
    "plan.csv",
    MEASURES,
    SHEET,
    REPORT,
    ADDED,
    REPLACED,
)
_SLIDE_SHEETS = "plan-slide-*.html"
_SHOWN = ".tables"  # the digest of the records that the tables show


def is_up_to_date(core: StudyCore, stored: StoredRecord) -> bool:
    """Return whether a core's folder holds the results that its study asks for."""
    held = stored.model.digest, stored.input.digest, stored.patient
    return stored.taken_order == core.order and held == (
        core.order.model,
        core.order.scan,
        core.order.patient,
    )


def summarise_study(study: Path, record: StudyRecord, changing: Collection[str] = ()) -> StudySummary:
    """The cores whose folders are `changing` are shown without results."""
    cores = [_core_summary(study, core, core.folder in changing) for core in record.cores]
    slides = [
        slide_plan(slide.name, [core for core in cores if core.slide == slide.name])
        for slide in record.slides
    ]
    settings = record.request.settings
    is_one_shared_round = record.request.share_budget and settings.rounds == 1
    return StudySummary(
        study.absolute().name,
        cores,
        slides,
        record.measures,
        [study_round.number for study_round in record.rounds if study_round.request.for_question],
        settings.budget.amount if is_one_shared_round and settings.budget.unit == "min" else None,
    )


def _core_summary(study: Path, core: StudyCore, is_changing: bool) -> CoreSummary:
    folder = study / core.folder
    row = core.row

    def without_results(status: Status, note: str) -> CoreSummary:
        return CoreSummary(row.slide, row.name, row.patient, dict(row.data), folder, status, note)

    def read() -> CoreSummary:
        stored = read_stored_record(folder)
        if is_changing or not is_up_to_date(core, stored):
            if core.error:
                return without_results("failed", core.error)
            is_other_model = stored.taken_order == core.order and stored.model.digest != core.order.model
            cause = "It was saved under another model" if is_other_model else "Its results are not up to date"
            return without_results("interrupted", f"{cause}. Run the study again.")
        summary = read_summary(folder)
        regions = rows_of(plan_columns(read_rounds(folder, stored)[-1], stored.input.empty_stack))
        status, note = _status_and_note(summary, stored)
        return CoreSummary(
            row.slide, row.name, row.patient, dict(row.data), folder, status, note, summary, regions
        )

    if core.is_missing:
        return without_results("missing", "The map has this core, and the slide does not.")
    if not is_review(folder):
        return without_results("failed", core.error or "The batch has not reached this core. Run it again.")
    try:
        return read_whole(folder, record_file, read)
    except FinegrainError as error:
        return without_results("failed", str(error))


def _status_and_note(summary: Summary, stored: StoredRecord) -> tuple[Status, str]:
    if summary.core_excluded:
        return "excluded", f"Excluded by the pathologist: {summary.core_excluded}"
    note = "; ".join(summary.alarm.reasons)
    if not stored.edited:
        return "analysed", note
    return "re-scanned" if summary.rescans and not summary.is_changed_by_hand else "reviewed", note


def write_tables(
    study: Path, new_record: StudyRecord | None = None, changing: Collection[str] = ()
) -> StudySummary:
    """Write the tables and pages, and with them any new record. They change together or not at all."""
    with atomic_folder(study, [_SLIDE_SHEETS], parents=False) as draft:
        record = new_record or read_study(study)
        shown = "" if changing else _records_digest(study, record)
        summary = summarise_study(study, record, changing)
        _write_csv_files(draft, summary)
        _write_pages(draft, summary)
        (draft / _SHOWN).write_text(shown, "utf-8")
        if new_record:
            write_study(draft, new_record)
    return summary


def current_summary(study: Path) -> StudySummary:
    """Return the study's summary, and write its tables again if a stopped run has left them behind."""
    record = read_study(study)
    if are_tables_current(study, record) or not os.access(study, os.W_OK):
        return summarise_study(study, record)
    return write_tables(study)


def are_tables_current(study: Path, record: StudyRecord) -> bool:
    stamp = study / _SHOWN
    return stamp.is_file() and stamp.read_text("utf-8") == _records_digest(study, record)


def update_study_of(review_folder: Path) -> None:
    """After a core's review was saved, write the tables of any study that it belongs to."""
    study = review_folder.absolute().parent
    if is_study(study) and any(core.folder == review_folder.name for core in read_study(study).cores):
        write_tables(study)


def sheet_name(slide: str) -> str:
    return _SLIDE_SHEETS.replace("*", safe_name(slide) if slide else "")


def _records_digest(study: Path, record: StudyRecord) -> str:
    contents = []
    for core in record.cores:
        finish_saving(study / core.folder)
        path = record_file(study / core.folder)
        contents.append(path.read_bytes() if path.is_file() else None)
    return digest_of(study.absolute().name, record.model_dump_json(), *contents)


def _write_csv_files(draft: Path, summary: StudySummary) -> None:
    _write_rows(draft / "cohort.csv", study_rows.cohort_rows(summary), ())
    _write_rows(draft / "patients.csv", study_rows.patient_rows(summary), ())
    _write_rows(draft / "plan.csv", study_rows.plan_rows(summary), ("core", "region", "slide"))
    measures = study_rows.measure_rows(summary)
    # Excel needs the mark to read UTF-8, and old versions of R take it for part of the first name.
    is_plain = all(str(cell).isascii() for row in measures for cell in row.values())
    _write_rows(draft / MEASURES, measures, study_rows.MEASURE_COLUMNS, "utf-8" if is_plain else "utf-8-sig")


def _write_rows(
    path: Path, rows: Sequence[study_rows.Row], empty_header: Sequence[str], encoding: str = "utf-8"
) -> None:
    header = list(dict.fromkeys(column for row in rows for column in row)) or empty_header
    write_table(path, header, ([_rounded(row.get(column)) for column in header] for row in rows), encoding)


def _rounded(cell: object) -> object:
    """Drop the noise of adding up floats."""
    return float(f"{cell:.12g}") if isinstance(cell, float) else cell


def _write_pages(draft: Path, summary: StudySummary) -> None:
    pictures = {core: picture_in(core.folder / THUMBNAIL) if core.summary else "" for core in summary.cores}
    write_study_report(draft / REPORT, summary, pictures)
    if len(summary.slides) == 1:
        write_slide_sheet(draft / SHEET, summary.title, summary.slides[0], pictures)
        return
    sheets = []
    for slide in summary.slides:
        write_slide_sheet(
            draft / sheet_name(slide.name), f"{summary.title}, slide {slide.name}", slide, pictures
        )
        minutes = sum(region.get("minutes", 0) for region in slide.to_scan)
        sheets.append((slide.name, quote(sheet_name(slide.name)), len(slide.to_scan), minutes))
    write_page(
        draft / SHEET, "sheets.html", title=summary.title, sentence=summary.plan_sentence, sheets=sheets
    )
