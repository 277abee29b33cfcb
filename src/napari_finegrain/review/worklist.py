"""The regions that need a human: unfamiliar, or uncertain beyond any re-scan's help."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from ..core.windows import Window
from ..uncertainty.thresholds import Category
from .reviewer import Review

_LEAST_PIXELS = 4
_MOST_LISTED = 200
_MOSTLY = 0.5


@dataclass(frozen=True, eq=False)
class Finding:
    category: Category
    window: Window
    inside: Array  # within the window
    area_mm2: float

    def mask(self, shape: tuple[int, int]) -> Array:
        mask = np.zeros(shape, bool)
        mask[self.window.slices()] = self.inside
        return mask


def is_mostly_unfamiliar(review: Review) -> bool:
    return review.current.fractions["UE"] > _MOSTLY


def findings(review: Review) -> list[Finding]:
    """Ranked by area, with unfamiliar pixels counting more the further they are past the threshold.

    There are none when most of the stack is unfamiliar: that is one finding, about the whole scan.
    """
    analysis, current = review.case.analysis, review.current
    ranked = []
    for category in () if is_mostly_unfamiliar(review) else (Category.UE, Category.UAI):
        where = current.categories == category.value
        labels, count = ndimage.label(where)
        sizes = np.bincount(labels[where], minlength=count + 1)
        strangeness = np.clip(current.eu[where] / max(review.sorting.thresholds.eu, 1e-6), 1, 4)
        urgency = np.bincount(labels[where], 2 * strangeness, count + 1) if category == Category.UE else sizes
        listed = [k for k in np.argsort(-urgency, kind="stable")[:_MOST_LISTED] if sizes[k] >= _LEAST_PIXELS]
        renumbered = np.zeros(count + 1, np.uint8)
        renumbered[listed] = np.arange(1, len(listed) + 1)
        for k, (rows, cols) in zip(listed, ndimage.find_objects(renumbered[labels]), strict=True):
            window = Window(rows.start, cols.start, rows.stop, cols.stop)
            area = sizes[k] * analysis.survey.grid.pixel_mm2
            ranked.append((urgency[k], Finding(category, window, labels[rows, cols] == k, float(area))))
    return [finding for _, finding in sorted(ranked, key=lambda pair: -pair[0])[:_MOST_LISTED]]
