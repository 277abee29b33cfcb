"""The fast step after a threshold moves: refit the blind rule, and give each pixel its category."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..core.scratch import release, scratch
from ..uncertainty.blind import fit_blind_rule
from ..uncertainty.thresholds import Category, Thresholds
from .maps import Analysis


@dataclass(frozen=True, eq=False)
class Categories:
    thresholds: Thresholds
    categories: Array
    uar_score: (
        Array  # the UAR score in UA, and 1 elsewhere: during a drag, new doubt is taken to be resolvable
    )
    to_uar: Array  # the distance to the UAR set
    note: str | None = None

    @property
    def uar(self) -> Array:
        """The UAR score, NaN outside UA."""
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


def sort_pixels(analysis: Analysis, thresholds: Thresholds, progress: Progress = silent) -> Categories:
    rule = fit_blind_rule(analysis.model.calibration, analysis.survey.start, thresholds)
    scores = scratch((2, *analysis.shape), np.float32)
    uar_score, to_uar = scores
    is_richest = analysis.survey.start == len(analysis.model.modes) - 1
    uar_score[:] = -1 if is_richest else 1
    unfamiliar = thresholds.unfamiliar(analysis.eu, analysis.drue, analysis.flagged)
    uncertain = (analysis.au >= thresholds.au) & ~unfamiliar & (not is_richest)
    for strip, own, features in analysis.feature_strips(uncertain, progress):
        near, score = rule(features)
        to_uar[strip.slices()][own] = near.numpy()
        uar_score[strip.slices()][own] = score.numpy()
    categories = thresholds.categorise(
        analysis.eu, analysis.au, analysis.drue, uar_score > 0, analysis.flagged
    )
    release(scores)
    return Categories(thresholds, categories, uar_score, to_uar, None if is_richest else rule.note)
