"""The one callback through which long work reports progress and is cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""It is told the share done (0 to 1) and what is happening. It raises `Cancelled` to stop the work."""


def silent(share: float, stage: str) -> None:
    """Report nothing and never cancel."""


def part(progress: Progress, start: float, stop: float, stage: str | None = None) -> Progress:
    """Map a step's own 0 to 1 onto its stretch of the whole job, under the name `stage` if given."""
    return lambda share, step_stage: progress(start + share * (stop - start), stage or step_stage)
