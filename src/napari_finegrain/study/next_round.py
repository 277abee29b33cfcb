"""A study's next day at the instrument, from its own folder alone, with all its marks and re-scans."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..review.reviewer import check_settings
from ..store.record_files import read_summary
from ..store.study_record import Request, StudyRecord, StudyRound, read_study
from .cluster import Cluster
from .core_jobs import OpenCores, shared_model
from .folders import record_in
from .question import asked_measures
from .running import Outcome, carry_out, only_run_in
from .shares import with_shares


def plan_next_round(
    study: Path,
    request: Request,
    measures: Sequence[str] | None = None,
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> Outcome:
    """Plan one round, with the request's whole budget shared among the cores. Each keeps its thresholds."""
    study = study.absolute()
    model = shared_model(read_study(study).model_file(study))
    request = Request(
        settings=request.settings.changed(rounds=1), share_budget=True, for_question=request.for_question
    )
    check_settings(model, request.settings)
    measures = read_study(study).measures if measures is None else measures
    question = asked_measures([entry.name for entry in model.classes], measures)
    with only_run_in(study):
        carry_out(study, None, device=device, progress=part(progress, 0, 0))
        record = read_study(study)
        number = next_round_number(study, record)
        work_folders = {}
        cores = []
        for core in record.cores:
            stored = None if core.error or core.is_missing else record_in(study / core.folder)
            if stored:
                work_folders[core.folder] = study / core.folder
                core = core.planned(
                    core.order.settings or stored.settings.changed(landmarks=()), number, is_asked_for=True
                )
            cores.append(core)
        if not work_folders:
            raise FinegrainError(f"No core of {study} has been analysed. Run its batch again first.")
        record = record.with_round(StudyRound(number=number, request=request, is_asked_for=True))
        record = record.model_copy(update={"cores": tuple(cores), "measures": tuple(measures)})
        open_cores = OpenCores()
        asked = question if request.for_question else ()
        cluster = Cluster(None, device)
        record, _ = with_shares(
            study, record, work_folders, asked, cluster, open_cores, part(progress, 0, 0.5)
        )
        return carry_out(study, record, device=device, progress=part(progress, 0.5, 1), open_cores=open_cores)


def next_round_number(study: Path, record: StudyRecord) -> int:
    """Return one more than the last round of which anything has come back."""
    returned = [0]
    for core in record.cores:
        with suppress(FinegrainError):  # The study's tables say why a core has no results.
            rescans = read_summary(study / core.folder).rescans
            returned += [returned_round.round for returned_round in rescans.rounds] if rescans else []
    return max(returned) + 1
