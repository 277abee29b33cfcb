"""What a folder needs of a case's inputs to open again: its survey, its model, and where its HI stack is."""

from pathlib import Path

from ..io.ome_writer import write_stack
from ..model.file import model_bytes
from ..model.trained import Model
from ..review.case import Case
from .attachment_files import places_of
from .names import MODEL, SURVEY
from .record_files import FullScanFile, StoredRecord, write_record_files


def write_case(
    draft: Path, folder: Path, case: Case, before: StoredRecord | None, history: tuple[str, ...]
) -> StoredRecord:
    """Write all but record.json into the draft, and return that. `before` is what the folder holds."""
    record = case.record
    stored = write_record_files(draft, folder, record, _full_scan_file(case, folder), history)
    if stored.model_file == MODEL and not holds_model(folder, case.analysis.model):
        (draft / MODEL).write_bytes(model_bytes(case.analysis.model))
    held = before and (before.input.digest, before.input.placement)
    if held != (record.scan.digest, record.scan.placement):
        write_stack(draft / SURVEY, case.analysis.survey.stack)
    return stored


def holds_model(folder: Path, model: Model) -> bool:
    return (folder / MODEL).is_file() and (folder / MODEL).read_bytes() == model_bytes(model)


def _full_scan_file(case: Case, folder: Path) -> FullScanFile | None:
    if case.hi is None or case.hi.path is None:
        return None
    details = {"pixel_um": case.hi.pixel_size_um, "bands": case.hi.bands, "signal": case.hi.signal}
    return FullScanFile(paths=places_of(case.hi.path, folder), details=details)
