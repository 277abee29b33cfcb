"""A model that has been taught from the open core's marks, and waits to be accepted or discarded."""

import math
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

# The changed share is counted on a sample with at most this many pixels along a side.
_COUNTED_SIDE = 1000


@dataclass(frozen=True, eq=False)
class Trial:
    taught: Taught
    # These map the core under the old model and the taught one, with the same re-scans.
    before: LabelMap
    after: LabelMap
    changed: float  # This share of the core's tissue has another class.


def tried_teaching(review: Review, progress: Progress) -> Trial:
    case = review.case
    old_analysis = review.case.analysis
    if case.marks.classes is None:
        raise FinegrainError("There is nothing to teach yet. Give some tissue a class, or confirm it.")
    lesson = Lesson(case, case.marks.classes, case.classes)
    taught = taught_model(old_analysis.model, [lesson], part(progress, 0, 0.4))
    analysis = run_analysis(
        taught.model,
        old_analysis.survey,
        old_analysis.runtime,
        tissue=old_analysis.tissue,
        drue=False,
        progress=part(progress, 0.4, 0.7),
    )
    legend = legend_of(taught.model.classes)
    before = LabelMap(sources.of(old_analysis.classes), legend)
    after = LabelMap(sources.of(analysis.classes), legend)
    if review.fused and review.fused.rescans:
        fused = fuse(analysis, review.fused.rescans, part(progress, 0.7, 1))
        before = model_map(review)
        after = LabelMap(sources.of(fused.classes), legend, old_analysis.model.hi.scale)
    step = math.ceil(max(old_analysis.shape) * after.scale / _COUNTED_SIDE)
    sampled = slice(None, None, step)
    classes_before = before.source(sampled, sampled)
    classes_after = after.source(sampled, sampled)
    changed_pixels = np.count_nonzero(classes_before != classes_after)
    tissue_pixels = int((classes_before > 0).sum())
    return Trial(taught, before, after, changed_pixels / max(1, tissue_pixels))
