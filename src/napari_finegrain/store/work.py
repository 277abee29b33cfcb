"""All that a folder needs to open again: the survey, the model, and a person's work."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.classes import TissueClass
from ..io.images import read_stack
from ..io.ome_writer import write_stack
from ..model.file import model_bytes, model_digest
from ..model.trained import Model
from ..planning.settings import Settings
from ..report.summary import describe_case
from ..rescan.patches import Delivered
from ..rescan.rounds import Round
from ..review.attachments import Annotation, PlacedStain
from ..review.case import Case, LastSaved
from ..review.marks import Marks
from ..scan.stack import Stack
from . import mark_files, rescan_files
from .attachment_files import ALIGNMENT, places_of, read_attachments, write_attachments
from .folder import FORMAT_VERSION, read_summary, reading_review
from .names import MODEL, SUMMARY, SURVEY, shared_model_name

FILES = (SUMMARY, ALIGNMENT, *mark_files.FILES, *rescan_files.FILES)


@dataclass(frozen=True, eq=False)
class SavedWork:
    folder: Path
    summary: dict[str, Any]
    survey: Stack  # not yet read
    settings: Settings
    classes: tuple[TissueClass, ...]
    marks: Marks
    history: tuple[str, ...]  # each version that the marks have had in this folder, ending in today's
    rounds: tuple[Round, ...]
    delivered: Delivered
    stain: PlacedStain | None
    annotation: Annotation | None

    def as_last_saved(self, marks: Marks) -> LastSaved:
        """`edits` are its own, under the model of the case that is to hold this."""
        digest = self.summary["model"]["digest"]
        stain = self.stain.version if self.stain else ""
        return LastSaved(self.history[-1], marks, self.settings, self.delivered.digests, digest, stain)


def read_work(folder: Path, model: Model | None = None, known: Delivered | None = None) -> SavedWork:
    """`model` and `known` spare reading what is already in memory."""
    summary = read_summary(folder)
    with reading_review(folder):
        marks = mark_files.read_marks(folder, summary["pathologist"])
        return SavedWork(
            folder,
            summary,
            read_stack(folder / SURVEY),
            Settings.model_validate(summary["settings"]),
            tuple(TissueClass(**entry) for entry in summary["model"]["classes"]),
            marks,
            tuple(summary["pathologist"]["history"]) or (marks.digest,),
            rescan_files.read_rounds(folder, summary, model),
            rescan_files.read_delivered(folder, summary, model, known or Delivered()),
            *read_attachments(folder, summary),
        )


def write_work(draft: Path, folder: Path, case: Case, history: tuple[str, ...]) -> dict[str, Any]:
    """Into the draft of `folder`. Returns its part of the summary."""
    model = case.analysis.model
    survey = case.analysis.survey
    summary = {"format_version": FORMAT_VERSION, **describe_case(case)}
    summary["pathologist"] = mark_files.write_marks(draft, case.marks, survey.grid) | {"history": history}
    summary["input"]["hi"] = _hi_reference(case, folder)
    summary |= write_attachments(draft, folder, case)
    rescan_files.write_rounds(draft, case.rounds)
    rescan_files.write_delivered(draft, folder, case.delivered)

    shared = shared_model_name(model_digest(model))
    if (folder.absolute().parent / shared).is_file():
        summary["model"]["file"] = f"../{shared}"
    else:
        summary["model"]["file"] = MODEL
        if not holds_model(folder, model):
            (draft / MODEL).write_bytes(model_bytes(model))
    return summary


def write_survey(draft: Path, case: Case) -> None:
    write_stack(draft / SURVEY, case.analysis.survey.stack)


def holds_model(folder: Path, model: Model) -> bool:
    return (folder / MODEL).is_file() and (folder / MODEL).read_bytes() == model_bytes(model)


def _hi_reference(case: Case, folder: Path) -> dict[str, Any] | None:
    """The HI stack is not copied."""
    if case.hi is None or case.hi.path is None:
        return None
    details = {"pixel_um": case.hi.pixel_size_um, "bands": case.hi.bands, "signal": case.hi.signal}
    return {"paths": places_of(case.hi.path, folder), "details": details}
