"""Running a study again from its own record, and adding a slide to it."""

from pathlib import Path

from ..core.progress import Progress, silent
from ..io.cores_table import read_cores
from ..model.file import load_model
from ..store.names import ADDED
from ..store.study_record import Request, read_study, whole_path
from .batch import batch
from .folder_table import cores_in
from .running import Outcome


def run_again(
    study: Path,
    request: Request | None = None,
    model_file: Path | None = None,
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> Outcome:
    """The study's tables are read again if they are there. If not, its record has all that they said."""
    record = read_study(study)
    sources = [study / ADDED / name for name in dict.fromkeys(core.added_by for core in record.cores) if name]
    if record.table is not None:
        sources.insert(0, whole_path(record.table, study))
    tables = [cores_in(source) for source in sources if source.exists()]
    model = load_model(model_file or record.model_file(study))
    return batch(
        model, tables, study, request or record.request, record.options, device=device, progress=progress
    )


def add_slide(study: Path, table: Path, *, device: str = "auto", progress: Progress = silent) -> Outcome:
    """Analyse the cores of a table in the study's `added` folder, with the study's model and settings."""
    record = read_study(study)
    model = load_model(record.model_file(study))
    cores = read_cores(table, check_files=False)
    return batch(model, [cores], study, record.request, record.options, device=device, progress=progress)
