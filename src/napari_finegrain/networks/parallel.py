"""Pieces of work side by side, so that reading, computing and writing overlap.

A core that has a tile to itself keeps it in its cache, and never waits for another between torch's calls.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

import torch

from ..core.progress import Progress
from .runtime import Runtime

_MOST_WORKERS = 4  # each holds a tile in memory, and they share Python's lock
_starting = threading.Lock()


def in_parallel[Piece, Result](
    work: Callable[[Piece], Result], pieces: Sequence[Piece], runtime: Runtime, progress: Progress
) -> Iterator[Result]:
    """Yield the results in order. `progress` is called on the caller's thread, with no stage."""
    with _starting:
        threads = torch.get_num_threads()
        workers = 1 if runtime.device.type == "mps" else min(threads, _MOST_WORKERS)  # MPS is not thread-safe
        pool = _pool(workers, threads, os.getpid()) if 1 < workers <= len(pieces) else None
    if pool is None:
        for done, piece in enumerate(pieces):
            progress(done / len(pieces), "")
            yield work(piece)
        return
    started: deque[Future[Result]] = deque()
    with runtime.precise():  # once for all, since the setting is the process's
        try:
            for done in range(len(pieces)):
                progress(done / len(pieces), "")
                ahead = pieces[done + len(started) : done + 2 * workers]
                started.extend(pool.submit(work, piece) for piece in ahead)
                yield started.popleft().result()
        finally:
            wait([future for future in started if not future.cancel()])


def for_each[Piece](
    work: Callable[[Piece], object], pieces: Sequence[Piece], runtime: Runtime, progress: Progress
) -> None:
    for _ in in_parallel(work, pieces, runtime, progress):
        pass


@cache
def _pool(workers: int, threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool whose workers share out torch's `threads`. A forked `process` needs one of its own."""
    pool = ThreadPoolExecutor(workers, "finegrain")
    all_started = threading.Barrier(workers)

    def start(_: int) -> None:
        torch.get_num_threads()  # or torch would reset this thread's count at its first call
        torch.set_num_threads(threads // workers)
        all_started.wait()

    list(pool.map(start, range(workers)))
    torch.set_num_threads(threads)  # what a new thread starts with is the last that was set
    return pool
