"""A review folder for every core of a table, on Dask. It can be run again, and picks up where it stopped."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import check_writable, refuse_to_replace, writing
from ..io.atomic_folder import atomic_folder
from ..io.cores_table import Core, CoresTable
from ..io.files import safe_name
from ..model.file import model_bytes, model_digest
from ..model.trained import Model
from ..networks.runtime import choose_runtime
from ..planning.settings import Settings
from ..review.reviewer import check_settings
from ..store.batch_tables import BATCH_FILES, BatchRecipe, Entry, read_recipe, write_tables
from ..store.names import is_batch, is_review, shared_model_name
from .cluster import Cluster
from .jobs import CoreResult, Job, review_core, standing_of_core
from .question import asked_measures
from .shares import with_shares

_RUNNING = ".running"  # locked for as long as a batch runs


@dataclass(frozen=True)
class BatchResult:
    cores: dict[str, CoreResult | FinegrainError]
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
    for_question: bool = False,
    scheduler: str | None = None,
    details: Mapping[str, Any] | None = None,
    hi_details: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "auto",
    geojson: bool = False,
    measures: Sequence[str] | None = None,
    progress: Progress = silent,
) -> BatchResult:
    """`details` and `hi_details` are those of `read_stack`, for files that lack them. With no `measures`, the
    study keeps those that it has."""
    output = Path(output).absolute()
    if not any(core.li for core in table.cores):
        raise FinegrainError(f"{table.path.name} names no surveys. Add an li column with each core's file.")
    check_writable(output, folder=True)
    if is_review(output):
        raise FinegrainError(f"{output} is one core's review folder. Choose another folder for the batch.")
    refuse_to_replace([output / name for name in BATCH_FILES], [table.path])
    check_settings(model, settings)
    earlier = read_recipe(output) if is_batch(output) else None
    if measures is None:
        measures = earlier.measures if earlier else ()
    question = asked_measures([entry.name for entry in model.classes], measures)
    share_budget |= for_question
    choose_runtime("auto" if scheduler else device, precision)
    options = {"details": details, "hi_details": hi_details, "precision": precision, "geojson": geojson}
    recipe = BatchRecipe(
        table.path,
        output / shared_model_name(model_digest(model)),
        settings,
        share_budget,
        options,
        tuple(measures),
        for_question,
        earlier.landmarks if earlier else (),
    )
    jobs = [
        Job(
            _with_whole_paths(core),
            output / folder_name(core.name),
            recipe.model,
            settings,
            details or {},
            hi_details or {},
            device,
            precision,
            geojson,
            table.classes,
        )
        for core in table.cores
    ]
    results: dict[int, CoreResult | FinegrainError] = {}

    def take(position: int, result: CoreResult | FinegrainError) -> None:
        _check_not_moved(output)
        results[position] = result

    def write_entries() -> None:
        entries = [_entry(job, results.get(k)) for k, job in enumerate(jobs)]
        missing = [
            Entry(core.name, core.patient, folder_name(core.name), "", missing=True) for core in table.missing
        ]
        write_tables(output, [*entries, *missing], recipe)

    uniform = None
    with Cluster(scheduler, device) as cluster, only_batch_in(output):
        with atomic_folder(output) as draft:
            (draft / recipe.model.name).write_bytes(model_bytes(model))
        if not is_batch(output):  # so that even a killed batch leaves a folder that opens
            write_entries()
        try:
            if share_budget:
                asked = question if for_question else ()
                own = part(progress, 0, 0.4)
                jobs, uniform = with_shares(cluster, standing_of_core, jobs, settings, asked, own)
            cluster.run(review_core, jobs, take, part(progress, 0.4 if share_budget else 0, 0.98))
        finally:
            _check_not_moved(output)
            write_entries()
    return BatchResult({job.core.name: results[k] for k, job in enumerate(jobs)}, uniform)


def _with_whole_paths(core: Core) -> Core:
    paths: dict[str, Any] = {
        name: own.absolute() for name, own in vars(core).items() if isinstance(own, Path)
    }
    return replace(core, **paths)


def _entry(job: Job, result: CoreResult | FinegrainError | None) -> Entry:
    error = str(result) if isinstance(result, FinegrainError) else ""
    return Entry(job.core.name, job.core.patient, job.folder.name, error, reached=result is not None)


@contextmanager
def only_batch_in(output: Path) -> Iterator[None]:
    with writing(output):
        output.mkdir(parents=True, exist_ok=True)
        lock = FileLock(output / _RUNNING, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise FinegrainError(
                f"Another batch is running in {output}. Wait for it, or choose another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _check_not_moved(output: Path) -> None:
    if not (output / _RUNNING).exists():
        raise FinegrainError(
            f"{output} was moved or deleted during the batch. If it was moved, it has the finished cores: "
            "run the batch again with its new place."
        )
