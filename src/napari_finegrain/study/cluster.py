"""Running one function over many cores on Dask, so that a bad core fails alone."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from dask.base import compute
from dask.delayed import delayed

from ..core.errors import Cancelled, FinegrainError
from ..core.progress import Progress, silent
from ..networks.runtime import computing_on

PATIENCE_SECONDS = 20.0  # for a scheduler to answer, or a cluster to restart its last worker
_POLL_SECONDS = 0.2
_LOCAL_WORKERS = 2  # one can write while the other's network, which uses every core, runs


class Cluster:
    """Dask's own threads, which open no port, or an existing cluster."""

    def __init__(self, scheduler: str | None, device: str = "auto") -> None:
        self.device = device
        self._address = scheduler
        self._client = None
        if scheduler is not None:
            try:
                from distributed import Client

                self._client = Client(scheduler, set_as_default=False, timeout=PATIENCE_SECONDS)
            except ImportError:
                raise FinegrainError(
                    "--scheduler needs Dask's distributed package. Install the cluster extra."
                ) from None
            except (OSError, ValueError) as error:
                raise FinegrainError(
                    f"No Dask scheduler answers at {scheduler}. Check the address."
                ) from error

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        if self._client:
            with suppress(OSError):  # the scheduler may have gone
                self._client.close()

    def run[T, Job](
        self,
        work: Callable[[Job, Progress], T],
        jobs: Sequence[Job],
        on_result: Callable[[int, T | FinegrainError], None],
        progress: Progress,
    ) -> None:
        """Do `work` on every job. `on_result` gets each job's position and its result or failure."""
        finished = 0

        def report(*_: object) -> None:
            progress(finished / len(jobs), f"Core {min(finished + 1, len(jobs))} of {len(jobs)}")

        def finish(position: int, result: T | FinegrainError) -> None:
            nonlocal finished
            finished += 1
            on_result(position, result)

        if self._client is None:
            tasks = [delayed(partial(_alone, work, job, self.device, report))() for job in jobs]
            positions = {task.key: position for position, task in enumerate(tasks)}

            def after_task(key: object, result: Any, *_: object) -> None:
                finish(positions[key], result)

            # Only this run gets the hook, since a registered one would hear every other thread's tasks too.
            # Dask's order is start, start_state, pretask, posttask and finish.
            hooks = [(None, None, None, after_task, None)]
            compute(*tasks, scheduler="threads", num_workers=_LOCAL_WORKERS, callbacks=hooks)
            return
        try:
            futures = [
                self._client.submit(partial(_alone, work, job, self.device, silent), pure=False)
                for job in jobs
            ]
            self._collect(dict(enumerate(futures)), finish, report)
        except (OSError, CancelledError, RuntimeError) as error:
            raise self._lost("no longer answers") from error

    def _collect(
        self, waiting: dict[int, Any], finish: Callable[[int, Any], None], report: Callable[[], None]
    ) -> None:
        from distributed import KilledWorker

        assert self._client is not None
        last_worker_seen = time.monotonic()
        while waiting:
            report()
            done_positions = [position for position, future in waiting.items() if future.done()]
            for position in done_positions:
                try:
                    result = waiting[position].result(timeout=PATIENCE_SECONDS)
                except TimeoutError:
                    # Its worker died before handing the result over, so the job waits for another.
                    continue
                except KilledWorker:
                    result = FinegrainError(
                        "Every worker that tried this core died. It may need more memory."
                    )
                except Exception as error:
                    if waiting[position].status != "error":
                        raise
                    # A job returns its own failures, so this one was never started.
                    raise FinegrainError(
                        f"The Dask cluster at {self._address} answers, but cannot load the job "
                        f"({error.__cause__ or error}). Install the same Python and the same release of "
                        "napari-finegrain on its scheduler and on every worker."
                    ) from error
                del waiting[position]
                finish(position, result)
            if self._client.status != "running":
                raise self._lost("no longer answers")
            if self._client.nthreads():
                last_worker_seen = time.monotonic()
            elif time.monotonic() - last_worker_seen > PATIENCE_SECONDS:
                raise self._lost(f"has had no worker for {PATIENCE_SECONDS:.0f} s")
            if waiting:
                time.sleep(_POLL_SECONDS)

    def _lost(self, how: str) -> FinegrainError:
        return FinegrainError(
            f"The Dask cluster at {self._address} {how}. The finished cores are kept: "
            "mend the cluster, and run the batch again."
        )


def _alone[T, Job](
    work: Callable[[Job, Progress], T], job: Job, device: str, progress: Progress
) -> T | FinegrainError:
    """Return the job's result or its failure, so that one bad core does not stop the others."""
    try:
        with computing_on(device):
            return work(job, progress)
    except Cancelled:
        raise
    except FinegrainError as error:
        return FinegrainError(str(error))
    except Exception as error:
        return FinegrainError(f"{type(error).__name__}: {error}")
