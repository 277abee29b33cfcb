"""Sharing one budget among a study's cores. Each is asked, on the cluster, what it would do with more."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import FinegrainError
from ..core.progress import Progress, part
from ..planning.settings import Settings
from ..planning.sharing import GainCurve, shared_settings
from ..report.measures import Measure
from .cluster import Cluster
from .question import SPOT_CHECKS, CoreStatus, demands_for


def with_shares[Job: Any](
    cluster: Cluster,
    ask: Callable[[Job, Progress], CoreStatus],
    jobs: Sequence[Job],
    settings: Settings,
    question: Sequence[Measure],
    progress: Progress,
) -> tuple[list[Job], str | None]:
    """The jobs with their shares of the budget, and a mode in which a uniform scan would do better."""

    def with_settings(each: Sequence[Settings]) -> list[Job]:
        return [replace(job, settings=own) for job, own in zip(jobs, each, strict=True)]

    def demands(each: Sequence[Settings]) -> list[GainCurve | None]:
        found: dict[int, CoreStatus | FinegrainError] = {}
        done = len(each[0].round_budgets)
        own = part(progress, done / settings.rounds, (done + 1) / settings.rounds)
        cluster.run(ask, with_settings(each), found.__setitem__, own)
        standings = [one if isinstance(one, CoreStatus) else None for _, one in sorted(found.items())]
        return demands_for(question, standings)

    if question:
        if settings.uniform:
            raise FinegrainError("A uniform scan cannot follow the question. Choose one of the two.")
        settings = settings.changed(spot_checks=SPOT_CHECKS)
    shares, uniform = shared_settings(demands, settings, len(jobs))
    return with_settings(shares), uniform
