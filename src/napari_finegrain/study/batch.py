"""A review folder for every core of a table, on Dask. It can be run again, and picks up where it stopped."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..analysis.maps import analyze
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import atomic_file, check_writable, refuse_to_replace
from ..io.cores_table import Core, CoresTable
from ..io.files import safe_name
from ..io.full_scan import read_hi
from ..io.images import read_stack
from ..model.file import load_model, model_bytes, model_digest
from ..model.trained import Model
from ..networks.runtime import choose_runtime
from ..planning.settings import Settings
from ..planning.sharing import Demand, better_uniform, demand_of, shared_budgets
from ..review.reviewer import Case, Reviewer, check_settings
from ..review.starting import new_case, with_hi
from ..scan.survey import content_digest
from ..store import folder as stored
from ..store.saving import continuing, is_edited, save_review
from .cluster import Cluster
from .tables import BATCH_FILES, Entry, write_cohort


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


@dataclass(frozen=True)
class BatchResult:
    states: dict[str, str]  # by core: analysed, unchanged, edited or failed
    failures: dict[str, str] = field(default_factory=dict)
    better_uniform: str | None = None  # a mode in which all tissue fits the shared budget, and does better


def folder_name(core: str) -> str:
    return safe_name(core, taken=BATCH_FILES)


def batch(
    model: Model,
    table: CoresTable,
    output: str | Path,
    settings: Settings = Settings(),  # noqa: B008 (frozen)
    *,
    share_budget: bool = False,
    scheduler: str | None = None,
    details: Mapping[str, Any] | None = None,
    hi_details: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "auto",
    geojson: bool = False,
    progress: Progress = silent,
) -> BatchResult:
    """`details` and `hi_details` are those of `read_stack`, for files that lack them."""
    output = Path(output).absolute()
    if not any(core.li for core in table.cores):
        raise FinegrainError(f"{table.path.name} names no surveys. Add an li column with each core's file.")
    check_writable(output, folder=True)
    if stored.is_review(output):
        raise FinegrainError(f"{output} is one core's review folder. Choose another folder for the batch.")
    refuse_to_replace([output / name for name in BATCH_FILES], [table.path])
    check_settings(model, settings)
    choose_runtime("auto" if scheduler else device, precision)
    model_file = output / stored.shared_model_name(model_digest(model))
    with Cluster(scheduler) as cluster:
        with atomic_file(model_file) as draft:
            draft.write_bytes(model_bytes(model))
        jobs = [
            Job(
                _absolute(core),
                output / folder_name(core.name),
                model_file,
                settings,
                details or {},
                hi_details or {},
                device,
                precision,
                geojson,
            )
            for core in table.cores
        ]
        uniform_scan = None
        if share_budget:
            demands = cluster.map(_demand, jobs, part(progress, 0, 0.4))
            good = [k for k, demand in enumerate(demands) if isinstance(demand, Demand)]
            known_demands = [demand for demand in demands if isinstance(demand, Demand)]
            for k, budget in zip(good, shared_budgets(known_demands, settings), strict=True):
                jobs[k] = replace(jobs[k], settings=settings.changed(budget=budget))
            uniform_scan = better_uniform(known_demands, settings)
        outcomes = cluster.map(_run, jobs, part(progress, 0.4 * share_budget, 0.98))
    failures = {
        job.core.name: str(o) for job, o in zip(jobs, outcomes, strict=True) if isinstance(o, FinegrainError)
    }
    write_cohort(
        output,
        [Entry(j.core.name, j.core.patient, j.folder.name, failures.get(j.core.name, "")) for j in jobs],
    )
    states = {
        job.core.name: o if isinstance(o, str) else "failed" for job, o in zip(jobs, outcomes, strict=True)
    }
    return BatchResult(states, failures, uniform_scan)


def _absolute(core: Core) -> Core:
    return replace(core, li=core.li and core.li.absolute(), hi=core.hi and core.hi.absolute())


_shared_model = lru_cache(maxsize=1)(load_model)  # the file is named after its content


def _case(job: Job, progress: Progress, drue: bool = True) -> Case:
    if job.core.li is None:
        raise FinegrainError(f"Row {job.core.row} names no LI file. Fill in its li column.")
    stack = read_stack(job.core.li, **job.details)
    hi = read_hi(job.core.hi, job.hi_details) if job.core.hi else None
    model = _shared_model(job.model_file)
    analysis = analyze(model, stack, device=job.device, precision=job.precision, drue=drue, progress=progress)
    return with_hi(
        replace(new_case(analysis, job.core.name), settings=job.settings, patient=job.core.patient), hi
    )


def _demand(job: Job, progress: Progress) -> Demand:
    demand = demand_of(
        Reviewer().plan(_case(job, progress, drue=job.settings.ue_rule != "eu"), progress).planner
    )
    if stored.is_review(job.folder) and is_edited(summary := stored.read_summary(job.folder)):
        return replace(demand, fixed=summary["percent_of_hi"] / 100 * demand.full)
    return demand


def _run(job: Job, progress: Progress) -> str:
    summary = stored.read_summary(job.folder) if stored.is_review(job.folder) else None
    if summary and is_edited(summary):
        return "edited"
    key = _job_key(job)
    if summary and summary["job"] == key:
        return "unchanged"
    review = Reviewer().review(continuing(_case(job, progress), job.folder), progress)
    save_review(
        review, job.folder, geojson=job.geojson, shared_model=job.model_file, job=key, progress=progress
    )
    return "analysed"


def _job_key(job: Job) -> str:
    """Of the inputs' content, the model and the settings."""
    model, core = _shared_model(job.model_file), job.core
    digest = hashlib.sha256(
        f"{job.model_file.name}{job.precision}{job.geojson}{core.name}{core.patient}".encode()
    )
    digest.update(job.settings.model_dump_json().encode())
    for stack in (
        core.li and read_stack(core.li, **job.details),
        core.hi and read_hi(core.hi, job.hi_details),
    ):
        digest.update(content_digest(stack, model.li.bands + model.hi.bands).encode() if stack else b"none")
    return digest.hexdigest()[:16]
