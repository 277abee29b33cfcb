"""Sharing one budget among a study's cores. Each is asked, on the cluster, what it would do with more."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress, part
from ..planning.settings import Settings
from ..planning.sharing import GainCurve, shared_settings
from ..report.measures import Measure
from ..store.study_record import StudyCore, StudyRecord
from .cluster import Cluster
from .core_jobs import PLAN_SETTINGS, OpenCores, job_for, status_of
from .question import SPOT_CHECKS, CoreStatus, weighted_curves


def with_shares(
    study: Path,
    record: StudyRecord,
    work_folders: Mapping[str, Path],
    question: Sequence[Measure],
    cluster: Cluster,
    open_cores: OpenCores,
    progress: Progress,
) -> tuple[StudyRecord, str | None]:
    """Return the record with each core's share in its order, and a mode in which a uniform scan does better.

    `work_folders` says where each core's earlier work lies now, by the name of the core's own folder.
    """
    settings = record.request.settings
    if question:
        if settings.uniform:
            raise FinegrainError("A uniform scan cannot follow the question. Choose one of the two.")
        settings = settings.changed(spot_checks=SPOT_CHECKS)
    cores = [core for core in record.cores if not core.is_missing and not core.error]
    if not cores:
        return record, None

    def with_share(core: StudyCore, share: Settings) -> StudyCore:
        order = core.order
        planned = (order.settings or share).changed(**{name: getattr(share, name) for name in PLAN_SETTINGS})
        return core.planned(planned, order.round, is_asked_for=order.is_asked_for)

    def curves_under(shares: Sequence[Settings]) -> list[GainCurve | None]:
        jobs = []
        for core, share in zip(cores, shares, strict=True):
            job = job_for(study, record, with_share(core, share), cluster.device, open_cores)
            jobs.append(replace(job, work_folder=work_folders.get(core.folder)))
        done = len(shares[0].round_budgets)
        this_round = part(progress, done / settings.rounds, (done + 1) / settings.rounds)
        answers: dict[int, CoreStatus | FinegrainError] = {}
        cluster.run(partial(status_of, with_summary=bool(question)), jobs, answers.__setitem__, this_round)
        statuses = [answers[position] for position in range(len(jobs))]
        return weighted_curves(
            question, [status if isinstance(status, CoreStatus) else None for status in statuses]
        )

    slides = len({core.row.slide for core in cores})
    shares, uniform = shared_settings(curves_under, settings, len(cores), slides)
    shared = {core.folder: with_share(core, share) for core, share in zip(cores, shares, strict=True)}
    return record.model_copy(
        update={"cores": tuple(shared.get(core.folder, core) for core in record.cores)}
    ), uniform
