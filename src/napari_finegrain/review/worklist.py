"""The regions that most need a pathologist: each of one class, ranked by the doubt that is left in it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import label

from ..core.arrays import Array, enlarge
from ..core.sparse_map import Stroke
from ..rescan.fuse import fine_doubt
from ..rescan.sources import Rescans
from ..uncertainty.thresholds import Category
from .areas import model_source
from .marks import Marks
from .reviewer import Review

_MOSTLY = 0.5  # of the tissue
_LISTED_SHARE = 0.18  # of the tissue
_MOST_LISTED = 200
_LEAST_PIXELS = 0.5  # LI pixels
_MOST_FINE_PIXELS = 2500**2  # of the HI grid; a larger scan's regions are whole LI pixels
_SMOOTHING = 0.15  # LI pixels
_WRONG_PER_AU = 0.7  # the chance of being wrong, for each unit of AU
_CELL = 12  # LI pixels; a long border is cut into pieces that can be judged at a glance


@dataclass(frozen=True, eq=False)
class RegionToReview:
    is_unfamiliar: bool
    value: int  # of its class
    where: Stroke  # on the HI grid
    area_mm2: float

    def marked(self, marks: Marks) -> tuple[float, int, int]:
        """Return the share of it that has a mark, and the commonest class and reason there, or 0 for none."""
        top, left, bottom, right = self.where.window
        step = self.where.step
        spans = slice(top + step // 2, bottom, step), slice(left + step // 2, right, step)
        unmarked = np.zeros(1, int)
        classes = marks.classes[spans][self.where.mask] if marks.classes else unmarked
        excluded = marks.excluded[spans][self.where.mask] if marks.excluded else unmarked
        share = float(np.mean((classes > 0) | (excluded > 0)))
        return share, int(np.bincount(classes).argmax()), int(np.bincount(excluded).argmax())


def is_mostly_unfamiliar(review: Review) -> bool:
    return review.current.fractions["UE"] > _MOSTLY


def findings(review: Review) -> list[RegionToReview]:
    """Return the regions to review, the most doubtful first.

    There are none when most of the stack is unfamiliar, since that is one finding about the whole scan.
    """
    analysis = review.case.analysis
    hi_scale = review.case.analysis.model.hi.scale
    if is_mostly_unfamiliar(review) or not analysis.tissue.any():
        return []
    is_small = analysis.tissue.size * hi_scale**2 <= _MOST_FINE_PIXELS
    rescans = review.fused.rescans if review.fused and is_small else None
    scale = hi_scale if rescans else 1
    step = hi_scale // scale
    middles = slice(step // 2, None, step)
    classes = model_source(review)(middles, middles)
    is_unfamiliar = enlarge(review.current.categories == Category.UE, scale)
    risk = _risk(review, rescans)
    least_risk = max(np.quantile(risk[classes > 0], 1 - _LISTED_SHARE), 0.05)
    is_listed = is_unfamiliar | (risk >= least_risk)
    # Cells take the numbers 0 to 3 in turn, so that a region ends at its cell's edge. Unfamiliar tissue
    # is number 4 everywhere, and stays whole. Each class has five such numbers of its own.
    down, across = (np.arange(size) // (_CELL * scale) % 2 for size in classes.shape)
    cell_numbers = np.where(is_unfamiliar, 4, 2 * down[:, None] + across)
    kinds = cell_numbers + 5 * classes.astype(np.int32)
    regions = label(kinds * (is_listed & (classes > 0)), connectivity=1)
    sizes = np.bincount(regions.ravel())
    ranks = np.bincount(regions.ravel(), risk.ravel()) / sizes.clip(1)
    # Unfamiliar tissue has no doubt to go by, and the more there is of it together, the likelier it is real.
    region_is_unfamiliar = np.bincount(regions.ravel(), is_unfamiliar.ravel()) > 0
    ranks = np.where(region_is_unfamiliar, np.maximum(ranks, sizes / (sizes + 20 * scale**2)), ranks)
    by_rank = np.argsort(-ranks, kind="stable")
    least_size = _LEAST_PIXELS * scale**2
    listed = [region for region in by_rank if region > 0 and sizes[region] >= least_size]
    listed = listed[:_MOST_LISTED]
    renumbered = np.zeros(len(sizes), np.uint8)
    renumbered[listed] = np.arange(1, len(listed) + 1)
    to_review = []
    for region, box in zip(listed, ndimage.find_objects(renumbered[regions]), strict=True):
        inside = regions[box] == region
        rows, cols = box
        where = Stroke(inside, rows.start * step, cols.start * step, step)
        area = float(sizes[region] * analysis.survey.grid.pixel_mm2 / scale**2)
        value = int(classes[box][inside][0])
        to_review.append(RegionToReview(bool(region_is_unfamiliar[region]), value, where, area))
    return to_review


def _risk(review: Review, rescans: Rescans | None) -> Array:
    """Return roughly the chance of being wrong: on the HI grid from re-scans, and else on the LI grid."""
    analysis = review.case.analysis
    if rescans is None:
        return np.asarray(np.nan_to_num(review.current.au) * _WRONG_PER_AU)
    doubt = fine_doubt(analysis, rescans)
    return np.asarray(ndimage.gaussian_filter(doubt, _SMOOTHING * analysis.model.hi.scale))
