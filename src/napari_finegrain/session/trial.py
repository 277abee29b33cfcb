"""A model that has been taught from the open core's marks, and waits to be accepted or discarded."""

from dataclasses import dataclass

import numpy as np

from ..analysis.maps import run_analysis
from ..core import sources
from ..core.errors import FinegrainError
from ..core.progress import Progress, part
from ..report.maps import legend_of, model_map
from ..report.textures import LabelMap
from ..rescan.fuse import fuse
from ..review.reviewer import Review
from ..teaching.lessons import Lesson
from ..teaching.teach import Taught, taught_model

_COUNTED_SIDE = 1000


@dataclass(frozen=True, eq=False)
class Trial:
    taught: Taught
    before: LabelMap  # the core, with the same re-scans under each model
    after: LabelMap
    changed: float  # the share of its tissue


def tried_teaching(review: Review, progress: Progress) -> Trial:
    case = review.case
    old = review.case.analysis
    if case.marks.classes is None:
        raise FinegrainError("There is nothing to teach yet. Give some tissue a class, or confirm it.")
    taught = taught_model(old.model, [Lesson(case, case.marks.classes, case.classes)], part(progress, 0, 0.4))
    analysis = run_analysis(
        taught.model,
        old.survey,
        old.runtime,
        tissue=old.tissue,
        drue=False,
        progress=part(progress, 0.4, 0.7),
    )
    legend = legend_of(taught.model.classes)
    before = LabelMap(sources.of(old.classes), legend)
    after = LabelMap(sources.of(analysis.classes), legend)
    if review.fused and review.fused.rescans:
        fused = fuse(analysis, review.fused.rescans, part(progress, 0.7, 1))
        before = model_map(review)
        after = LabelMap(sources.of(fused.classes), legend, old.model.hi.scale)
    some = slice(None, None, -(-max(old.shape) * after.scale // _COUNTED_SIDE))
    first = before.source(some, some)
    second = after.source(some, some)
    return Trial(taught, before, after, np.count_nonzero(first != second) / max(1, int((first > 0).sum())))
