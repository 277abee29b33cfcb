"""The fast step after a threshold moves: refit the blind rule, and give each pixel its category."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch

from ..core.arrays import Array
from ..core.progress import Progress, part, silent
from ..core.scratch import release, scratch
from ..core.windows import Window
from ..networks.parallel import for_each, in_parallel
from ..uncertainty.blind import BlindRule, fit_blind_rule
from ..uncertainty.thresholds import Category, Thresholds
from .maps import Analysis

_STRIP_PIXELS = 2**17
_RELEASE_PIXELS = 2**19


@dataclass(frozen=True, eq=False)
class Categories:
    thresholds: Thresholds
    categories: Array
    # The UAR score in UA, and 1 elsewhere: during a drag, new doubt is taken to be resolvable.
    uar_score: Array
    to_uar: Array  # the distance to the UAR set
    note: str | None = None

    @property
    def uar(self) -> Array:
        """Return the UAR score, with NaN outside UA."""
        return where_uncertain(self.categories, self.uar_score)

    @cached_property
    def counts(self) -> dict[Category, int]:
        return category_counts(self.categories)

    @property
    def fractions(self) -> dict[str, float]:
        return shares_of(self.counts)


def category_counts(categories: Array) -> dict[Category, int]:
    return {category: int(np.count_nonzero(categories == category.value)) for category in Category}


def shares_of(counts: dict[Category, int]) -> dict[str, float]:
    total = max(1, sum(counts.values()))
    return {category.name: count / total for category, count in counts.items()}


def where_uncertain(categories: Array, uar_score: Array) -> Array:
    uncertain = (categories == Category.UAR.value) | (categories == Category.UAI.value)
    return np.where(uncertain, uar_score, np.float32("nan"))


_fitted_rule = lru_cache(maxsize=2)(fit_blind_rule)  # a study's cores share theirs


def rule_for(analysis: Analysis, thresholds: Thresholds) -> BlindRule:
    if analysis.is_richest:
        return BlindRule(None, None)
    return _fitted_rule(analysis.model.calibration, analysis.survey.start, thresholds)


def sort_part(
    analysis: Analysis, thresholds: Thresholds, rule: BlindRule, rows: slice, cols: slice
) -> tuple[Array, Array, Array]:
    """Return the categories, UAR scores and distances to the UAR set in these rows and columns."""
    eu = analysis.eu[rows, cols]
    au = analysis.au[rows, cols]
    drue = analysis.drue[rows, cols]
    flagged = analysis.flagged[rows, cols]
    uar_score = np.full(au.shape, -1 if analysis.is_richest else 1, np.float32)
    to_uar = np.zeros(au.shape, np.float32)
    uncertain = (au >= thresholds.au) & ~thresholds.unfamiliar(eu, drue, flagged)
    if uncertain.any():
        answers = [rule(features) for features in analysis.feature_parts(rows, cols, uncertain)]
        distances, scores = zip(*answers, strict=True)
        places = np.flatnonzero(uncertain)
        to_uar.ravel()[places] = torch.cat(distances).cpu().numpy()
        uar_score.ravel()[places] = torch.cat(scores).cpu().numpy()
    return thresholds.categorise(eu, au, drue, uar_score > 0, flagged), uar_score, to_uar


def sort_view(analysis: Analysis, thresholds: Thresholds, rule: BlindRule, rows: slice, cols: slice) -> Array:
    """Return the categories alone, for a screenful."""
    shown = range(analysis.shape[0])[rows]
    # Reading a row also brings the few around it into memory.
    height = max(1, _RELEASE_PIXELS // (analysis.shape[1] * min(shown.step, 4)))

    def sort(start: int) -> Array:
        strip = shown[start : start + height]
        strip_rows = slice(strip.start, strip.stop, strip.step)
        categories, _, _ = sort_part(analysis, thresholds, rule, strip_rows, cols)
        analysis.release()
        return categories

    starts = range(0, max(1, len(shown)), height)
    return np.concatenate(list(in_parallel(sort, starts, analysis.runtime, silent)))


def sort_pixels(analysis: Analysis, thresholds: Thresholds, progress: Progress = silent) -> Categories:
    rule = rule_for(analysis, thresholds)
    categories = np.zeros(analysis.shape, np.uint8)
    scores = scratch((2, *analysis.shape), np.float32)
    strips = list(Window.whole(analysis.shape).strips(analysis.runtime.batch_size(_STRIP_PIXELS)))

    def sort(strip: Window) -> None:
        box = strip.slices()
        categories[box], scores[0][box], scores[1][box] = sort_part(analysis, thresholds, rule, *box)
        # Memory is given back whenever a strip ends just past a multiple of `_RELEASE_PIXELS`.
        pixels_so_far = strip.bottom * analysis.shape[1]
        if pixels_so_far % _RELEASE_PIXELS < strip.shape[0] * analysis.shape[1]:
            analysis.release()
            release(scores)

    for_each(sort, strips, analysis.runtime, part(progress, 0, 1, "Sorting pixels"))
    release(scores)
    note = None if analysis.is_richest else rule.note
    return Categories(thresholds, categories, uar_score=scores[0], to_uar=scores[1], note=note)
