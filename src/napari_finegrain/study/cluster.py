"""Running one function over many cores on Dask, so that a bad core fails alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from dask.base import compute
from dask.callbacks import Callback
from dask.delayed import delayed

from ..core.errors import FinegrainError
from ..core.progress import Progress, silent

T = TypeVar("T")
Job = TypeVar("Job")

_LOCAL_WORKERS = 2  # one can write while the other's network, which uses every core, runs


class Cluster:
    """Dask's own threads, which open no port, or an existing cluster."""

    def __init__(self, scheduler: str | None) -> None:
        self._client = None
        if scheduler is not None:
            try:
                from distributed import Client

                self._client = Client(scheduler, set_as_default=False, timeout=15)
            except ImportError:
                raise FinegrainError(
                    "--scheduler needs Dask's distributed package. Install the cluster extra."
                ) from None
            except (OSError, ValueError) as error:
                raise FinegrainError(
                    f"No Dask scheduler answers at {scheduler}. Check the address."
                ) from error

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        if self._client:
            self._client.close()

    def map(
        self, work: Callable[[Job, Progress], T], jobs: Sequence[Job], progress: Progress
    ) -> list[T | FinegrainError]:
        done: list[object] = []

        def report(*_: object) -> None:
            progress(len(done) / len(jobs), f"Core {min(len(done) + 1, len(jobs))} of {len(jobs)}")

        if self._client is None:
            tasks = [delayed(partial(_alone, work, job, report))() for job in jobs]
            with Callback(posttask=lambda key, *_: done.append(key)):
                return list(compute(*tasks, scheduler="threads", num_workers=_LOCAL_WORKERS))
        from distributed import KilledWorker

        futures = [self._client.submit(partial(_alone, work, job, silent), pure=False) for job in jobs]
        for future in futures:
            report()
            try:
                done.append(future.result())
            except KilledWorker:
                done.append(
                    FinegrainError("Every worker that tried this core died. It may need more memory.")
                )
        return done  # type: ignore[return-value]


def _alone(work: Callable[[Job, Progress], T], job: Job, progress: Progress) -> T | FinegrainError:
    try:
        return work(job, progress)
    except FinegrainError as error:
        return FinegrainError(str(error))
    except (OSError, MemoryError) as error:
        return FinegrainError(f"{type(error).__name__}: {error}")
