"""Bringing a study's folder to what its record says. Every command on a study ends here."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.atomic import writing
from ..report.study_summary import StudySummary
from ..store.names import is_review
from ..store.study_record import StudyCore, StudyRecord, read_study
from ..store.study_tables import are_tables_current, current_summary, is_up_to_date, write_tables
from .folders import record_in, settle_folders
from .remounting import remount

if TYPE_CHECKING:
    from .cluster import Cluster
    from .core_jobs import OpenCores

_RUNNING = ".running"  # locked for as long as a command works on the study
_WRITERS = 2  # One can format a core's files while the other waits for the disk.


@dataclass
class Outcome:
    """What a command did to a study. The cores are known by their titles."""

    summary: StudySummary
    done: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with each core's notes
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        return [*self.notes, *(f"{core}: {note}" for core, notes in self.done.items() for note in notes)]


@contextmanager
def only_run_in(study: Path) -> Iterator[None]:
    with writing(study):
        study.mkdir(parents=True, exist_ok=True)
        lock = FileLock(study / _RUNNING, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise FinegrainError(
                f"Another batch is running in {study}. Wait for it, or choose another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


def open_study(study: Path, *, device: str = "auto", progress: Progress = silent) -> Outcome:
    """Finish whatever a stopped run left undone, and return the study as its record says."""
    record = read_study(study)
    is_unfinished = _waiting(study, record) or any(is_review(study / name) for name in record.retired)
    if not is_unfinished or not os.access(study, os.W_OK):
        return Outcome(current_summary(study))
    with only_run_in(study):
        return carry_out(study, None, device=device, progress=progress)


def carry_out(
    study: Path,
    new_record: StudyRecord | None,
    *,
    device: str,
    progress: Progress,
    cluster: Cluster | None = None,
    open_cores: OpenCores | None = None,
) -> Outcome:
    """Save any new record, and redo just the cores that do not hold its orders. The caller holds the lock.

    The tables are written with the record, so a core that is still to be done shows no numbers meanwhile.
    """
    record = new_record or read_study(study)
    summary = write_tables(study, new_record) if new_record else current_summary(study)
    outcome = Outcome(
        summary, notes=[f"{core}: {note}" for core, note in settle_folders(study, record).items()]
    )
    waiting = _waiting(study, record)
    if not waiting:
        if not are_tables_current(study, record):  # Work has come back from the shelf, or changed places.
            outcome.summary = write_tables(study)
        return outcome
    try:
        waiting = _without_those_only_remounted(study, waiting, outcome)
        if waiting:
            _fulfil(study, record, waiting, outcome, device, progress, cluster, open_cores)
    finally:
        check_not_moved(study)
        outcome.summary = write_tables(study, _with_errors(record, outcome))
    return outcome


def _waiting(study: Path, record: StudyRecord) -> list[StudyCore]:
    """A core whose survey could not be read waits for the next batch. Any other failure is tried again."""
    cores = [core for core in record.cores if core.order.scan]
    held = [record_in(study / core.folder) for core in cores]
    return [
        core for core, stored in zip(cores, held, strict=True) if not (stored and is_up_to_date(core, stored))
    ]


def _without_those_only_remounted(
    study: Path, cores: Sequence[StudyCore], outcome: Outcome
) -> list[StudyCore]:
    def is_remounted(core: StudyCore) -> bool:
        folder = study / core.folder
        try:
            return core.order.landmarks is not None and is_review(folder) and remount(folder, core.order)
        except FinegrainError:  # The whole job then says what is wrong.
            return False

    with ThreadPoolExecutor(_WRITERS) as writers:
        remounted = list(writers.map(is_remounted, cores))
    outcome.done |= {core.title: () for core, is_done in zip(cores, remounted, strict=True) if is_done}
    return [core for core in cores if core.title not in outcome.done]


def _fulfil(
    study: Path,
    record: StudyRecord,
    cores: Sequence[StudyCore],
    outcome: Outcome,
    device: str,
    progress: Progress,
    cluster: Cluster | None,
    open_cores: OpenCores | None,
) -> None:
    # These import torch, which new landmarks and new measures never need.
    from .cluster import Cluster
    from .core_jobs import OpenCores, fulfil, job_for

    def take(position: int, result: tuple[str, ...] | FinegrainError) -> None:
        check_not_moved(study)
        if isinstance(result, FinegrainError):
            outcome.failures[cores[position].title] = str(result)
        else:
            outcome.done[cores[position].title] = result

    jobs = [job_for(study, record, core, device, open_cores or OpenCores()) for core in cores]
    (cluster or Cluster(None, device)).run(fulfil, jobs, take, progress)


def _with_errors(record: StudyRecord, outcome: Outcome) -> StudyRecord | None:
    """Return the record with this run's failures, or None if it has them already."""
    errors = dict.fromkeys(outcome.done, "") | outcome.failures
    cores = tuple(
        core.model_copy(update={"error": errors.get(core.title, core.error)}) for core in record.cores
    )
    return None if cores == record.cores else record.model_copy(update={"cores": cores})


def check_not_moved(study: Path) -> None:
    if not (study / _RUNNING).exists():
        raise FinegrainError(
            f"{study} was moved or deleted during the batch. If it was moved, it has the finished cores: "
            "run the batch again with its new place."
        )
