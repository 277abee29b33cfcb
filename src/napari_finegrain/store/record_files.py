"""A core's record and its summary as files. Reading and writing them needs no torch."""

from pathlib import Path
from typing import Any

from pydantic import Field

from .. import upgrades
from ..core.digests import digest_of
from ..core.errors import FinegrainError
from ..planning.settings import Settings
from ..report.summary import Summary
from ..rescan.delivered import Delivered
from ..rescan.rounds import Round
from ..review.facts import Facts, ModelFacts, ScanFacts
from ..review.record import CoreRecord, Order
from . import mark_files, rescan_files
from .attachment_files import (
    ALIGNMENT,
    read_annotation,
    read_placed_stain,
    write_annotation,
    write_placed_stain,
)
from .folder import FORMAT_VERSION, read_versioned, reading_folder, write_json
from .names import MODEL, RECORD, SUMMARY, SURVEY, is_review, record_file, shared_model_name

FILES = (RECORD, SUMMARY, ALIGNMENT, *mark_files.FILES, *rescan_files.FILES)


class FullScanFile(Facts):
    """The HI stack from which re-scans are simulated. It is named, and never copied."""

    paths: list[str]
    details: dict[str, Any]  # those of `read_stack`


class UnsavedWork(Facts):
    """The baseline of a window's unsaved work. Its marks lie in files of their own."""

    wants_next_round: bool
    version: str
    marks: dict[str, Any]
    settings: Settings | None
    rescans: list[str]
    model: str
    stain: str
    annotation: str = ""
    order: Order | None = None


class StoredRecord(Facts):
    """record.json. The marks, rounds and re-scans that it stands for lie in files beside it."""

    format_version: int = FORMAT_VERSION
    core: str
    patient: str
    order: Order | None = None
    settings: Settings
    model: ModelFacts
    model_file: str
    input: ScanFacts
    hi: FullScanFile | None
    marks: dict[str, Any]
    history: tuple[str, ...]  # each version that the marks have had in this folder, ending in today's
    stain: dict[str, Any] | None
    annotation: dict[str, Any] | None
    edited: bool = False  # whether a person has worked on it
    # For each map's file, the name of the result that it shows.
    exported: dict[str, str] = Field(default_factory=dict)
    summary: str = ""  # the digest of summary.json, so that this file changes whenever any figure does
    unsaved: UnsavedWork | None = None

    @property
    def taken_order(self) -> Order:
        """A core that no order has reached stands for just what it is."""
        as_it_is = Order(
            core=self.core, patient=self.patient, model=self.model.digest, scan=self.input.digest
        )
        return self.order or as_it_is


def read_stored_record(folder: Path) -> StoredRecord:
    if not is_review(folder):
        raise FinegrainError(f"{folder} is not a review folder: it lacks {SUMMARY} or {SURVEY}.")
    with reading_folder(folder):
        content = read_versioned(record_file(folder))
        is_old = content["format_version"] < FORMAT_VERSION
        return StoredRecord.model_validate(upgrades.core_record(folder) if is_old else content)


def read_summary(folder: Path) -> Summary:
    with reading_folder(folder):
        content = read_versioned(folder / SUMMARY)
        is_old = content["format_version"] < FORMAT_VERSION
        return Summary.model_validate(upgrades.summary(folder) if is_old else content)


def write_record_and_summary(draft: Path, stored: StoredRecord, summary: Summary) -> None:
    figures = summary.model_dump(mode="json")
    write_json(draft / SUMMARY, {"format_version": FORMAT_VERSION, **figures})
    write_stored_record(draft, stored.model_copy(update={"summary": digest_of(figures)}))


def write_stored_record(draft: Path, stored: StoredRecord) -> None:
    (draft / RECORD).write_text(stored.model_dump_json(indent=2), "utf-8")


def read_rounds(folder: Path, stored: StoredRecord) -> tuple[Round, ...]:
    with reading_folder(folder):
        return rescan_files.read_rounds(folder, stored.format_version, model_file(folder, stored))


def read_record(folder: Path, stored: StoredRecord, known: Delivered | None = None) -> CoreRecord:
    """Read all that the stored record stands for. Re-scans that are `known` already are not read again."""
    with reading_folder(folder):
        version = stored.format_version
        return CoreRecord(
            stored.core,
            stored.patient,
            stored.model,
            stored.input,
            stored.settings,
            mark_files.read_marks(folder, stored.marks),
            read_rounds(folder, stored),
            rescan_files.read_delivered(folder, version, model_file(folder, stored), known or Delivered()),
            read_placed_stain(folder, stored.stain),
            read_annotation(folder, stored.annotation, stored.core),
            stored.order,
        )


def write_record_files(
    draft: Path, folder: Path, record: CoreRecord, hi: FullScanFile | None, history: tuple[str, ...]
) -> StoredRecord:
    """Write the marks, rounds and re-scans into the draft of `folder`, and return what record.json needs."""
    rescan_files.write_rounds(draft, record.rounds)
    rescan_files.write_delivered(draft, folder, record.delivered)
    shared = shared_model_name(record.model.digest)
    return StoredRecord(
        core=record.name,
        patient=record.patient,
        order=record.order,
        settings=record.settings,
        model=record.model,
        model_file=f"../{shared}" if (folder.absolute().parent / shared).is_file() else MODEL,
        input=record.scan,
        hi=hi,
        marks=mark_files.write_marks(draft, record.marks, record.scan.grid),
        history=history,
        stain=write_placed_stain(draft, folder, record.stain),
        annotation=write_annotation(folder, record.annotation),
    )


def model_file(folder: Path, stored: StoredRecord) -> Path:
    """Return where the folder's model is, or where it should be."""
    if stored.model_file == MODEL:
        return folder / MODEL
    name = Path(shared_model_name(stored.model.digest)).name
    # A study keeps it beside the cores' folders, and a replaced review lies deeper than those.
    places = [parent / name for parent in folder.absolute().parents[:3]]
    return next((place for place in places if place.is_file()), places[0])
