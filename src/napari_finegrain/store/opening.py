"""From a folder's record to a case. Its slow results are read if they were kept, and else computed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.atomic_folder import read_whole
from ..io.images import read_stack
from ..io.ome_writer import read_map
from ..model.file import load_model, model_digest
from ..model.trained import Model
from ..networks.runtime import Runtime, choose_runtime
from ..rescan.delivered import Delivered
from ..rescan.fuse import Fused
from ..rescan.receive import receive_again
from ..rescan.usable import usable_regions
from ..review.case import Case
from ..review.changing import marks_for, with_hi, with_image, with_stain_of
from ..review.kept import KeptResults
from ..review.record import CoreRecord
from ..scan.stack import Stack
from ..scan.survey import Survey, load_survey
from .folder import reading_folder
from .names import SURVEY, record_file
from .record_files import StoredRecord, model_file, read_record, read_stored_record, read_summary


@dataclass(frozen=True, eq=False)
class SavedWork:
    """A folder's record, as one save left it."""

    folder: Path
    stored: StoredRecord
    record: CoreRecord

    @property
    def history(self) -> tuple[str, ...]:
        return self.stored.history or (self.record.marks.digest,)

    def model(self, given: Model | None = None) -> Model:
        """Return the folder's model. `given` stands in if it is the same one."""
        if given is not None and model_digest(given) == self.stored.model.digest:
            return given
        path = model_file(self.folder, self.stored)
        if not path.is_file():
            raise FinegrainError(
                f"{self.folder} lacks its model, {path.name}. A study keeps one copy beside "
                "its cores' folders: put that beside this folder, or choose the same model."
            )
        return load_model(path)

    def survey_stack(self) -> Stack:
        return replace(read_stack(self.folder / SURVEY), in_file_um=self.stored.input.in_file_um)

    def survey(self, model: Model) -> Survey:
        """Return the folder's copy of the survey, as any model reads it."""
        scan = self.stored.input
        with reading_folder(self.folder):
            survey = load_survey(self.survey_stack(), model.modes, model.card.sampling)
            if model_digest(model) == self.stored.model.digest:
                marks_fit = all(
                    marked.shape == survey.grid.shape for marked in self.record.marks.maps.values()
                )
                if survey.digest != scan.digest or not marks_fit:
                    raise ValueError("its files do not belong together")
        return replace(survey, file_pixel_um=scan.file_pixel_um, notes=scan.notes)


def read_work(folder: Path, known: Delivered | None = None) -> SavedWork:
    def read() -> SavedWork:
        stored = read_stored_record(folder)
        return SavedWork(folder, stored, read_record(folder, stored, known))

    return read_whole(folder, record_file, read)


def open_review(
    folder: str | Path, model: Model | None = None, *, device: str = "auto", progress: Progress = silent
) -> Case:
    """Return the case as it was saved. `model` is needed only for a core that was moved out of its study."""
    path = Path(folder)

    def read() -> tuple[SavedWork, Model, Survey]:
        work = read_work(path)
        own_model = work.model(model)
        return work, own_model, work.survey(own_model)

    work, own_model, survey = read_whole(path, record_file, read)
    runtime = choose_runtime(device, "float32" if work.stored.input.precision == "float32" else "auto")
    return with_saved_hi(derive(work, own_model, survey, runtime, progress), work)


def derive(work: SavedWork, model: Model, survey: Survey, runtime: Runtime, progress: Progress) -> Case:
    """Return the saved work as a case of this model and survey, which need not be the folder's own."""
    record = work.record
    kept = KeptResults(work.folder)
    is_same_grid = survey.grid.shape == record.scan.shape  # On another, `marks_for` refuses the mask.
    analysis = kept.analysis(model, survey, runtime, record.marks.tissue if is_same_grid else None, progress)
    marks = marks_for(analysis, record.marks, record)
    delivered = record.delivered
    if (model_digest(model), survey.digest) != (record.model.digest, record.scan.digest):
        delivered = receive_again(analysis, record.rounds, delivered.patches)
    case = Case(
        record.name,
        analysis,
        record.settings,
        marks,
        rounds=record.rounds,
        delivered=delivered,
        patient=record.patient,
        source=Path(record.scan.file) if record.scan.file else None,
        last_saved=replace(record, marks=marks).as_baseline(work.history[-1]),
        annotation=record.annotation,
        order=record.order,
        kept=kept,
    )
    return replace(case, stain=with_image(record.stain, progress))


def with_saved_hi(case: Case, work: SavedWork) -> Case:
    """Give the case its HI stack, stain and annotation. If the HI stack has gone, the saved map stands in."""
    reference = work.stored.hi
    if reference is not None:
        for path in reference.paths:
            with suppress(FinegrainError):
                hi = read_stack(work.folder / path, **reference.details)
                with_full_scan = with_hi(replace(case, annotation=None), hi)
                return with_stain_of(replace(with_full_scan, annotation=case.annotation), case.stain)
    case = with_stain_of(case, case.stain)
    if not _shows_a_simulation(work, case):
        return case
    nowhere = np.zeros(case.analysis.shape, bool)
    fused = Fused(read_map(work.folder / "fused.ome.tif"), None, nowhere, ~nowhere)
    return replace(case, saved_fused=(usable_regions(case.rounds[-1], case.analysis), fused))


def _shows_a_simulation(work: SavedWork, case: Case) -> bool:
    """Return whether the folder's fused map is a simulated one, of this case's model and survey."""
    record = case.record
    if (record.model.digest, record.scan.digest) != (work.record.model.digest, work.record.scan.digest):
        return False
    has_map = bool(case.rounds) and (work.folder / "fused.ome.tif").is_file()
    return has_map and read_summary(work.folder).fused_from == "simulated re-scans"
