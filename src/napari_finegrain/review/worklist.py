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

_MOSTLY = 0.5
_LISTED_SHARE = 0.18  # of the tissue
_MOST_LISTED = 200
_LEAST_PIXELS = 0.5  # LI pixels
_MOST_FINE_PIXELS = 2500**2  # of the HI grid; a larger scan's regions are whole LI pixels
_SMOOTHING = 0.15  # LI pixels
_WRONG_PER_AU = 0.7
_CELL = 12  # LI pixels; a long border is cut into pieces that can be judged at a glance


@dataclass(frozen=True, eq=False)
class RegionToReview:
    is_unfamiliar: bool
    value: int  # of its class
    where: Stroke  # on the HI grid
    area_mm2: float

    def marked(self, marks: Marks) -> tuple[float, int, int]:
        """The share of it that has a mark, and the commonest class and reason there; 0 for none."""
        top, left, bottom, right = self.where.window
        step = self.where.step
        spans = slice(top + step // 2, bottom, step), slice(left + step // 2, right, step)
        classes, excluded = (
            own[spans][self.where.mask] if own else np.zeros(1, int)
            for own in (marks.classes, marks.excluded)
        )
        share = float(np.mean((classes > 0) | (excluded > 0)))
        return share, int(np.bincount(classes).argmax()), int(np.bincount(excluded).argmax())


def is_mostly_unfamiliar(review: Review) -> bool:
    return review.current.fractions["UE"] > _MOSTLY


def findings(review: Review) -> list[RegionToReview]:
    """There are none when most of the stack is unfamiliar: that is one finding, about the whole scan."""
    analysis = review.case.analysis
    fine = review.case.analysis.model.hi.scale
    if is_mostly_unfamiliar(review) or not analysis.tissue.any():
        return []
    is_small = analysis.tissue.size * fine**2 <= _MOST_FINE_PIXELS
    rescans = review.fused.rescans if review.fused and is_small else None
    scale = fine if rescans else 1
    step = fine // scale
    classes = model_source(review)(slice(step // 2, None, step), slice(step // 2, None, step))
    strange = enlarge(review.current.categories == Category.UE, scale)
    risk = _risk(review, rescans)
    is_listed = strange | (risk >= max(np.quantile(risk[classes > 0], 1 - _LISTED_SHARE), 0.05))
    down, across = (np.arange(size) // (_CELL * scale) % 2 for size in classes.shape)
    kinds = np.where(strange, 4, 2 * down[:, None] + across) + 5 * classes.astype(np.int32)
    regions = label(kinds * (is_listed & (classes > 0)), connectivity=1)
    sizes = np.bincount(regions.ravel())
    ranks = np.bincount(regions.ravel(), risk.ravel()) / sizes.clip(1)
    # Unfamiliar tissue has no doubt to go by, and the more there is of it together, the likelier it is real.
    unfamiliar = np.bincount(regions.ravel(), strange.ravel()) > 0
    ranks = np.where(unfamiliar, np.maximum(ranks, sizes / (sizes + 20 * scale**2)), ranks)
    listed = [k for k in np.argsort(-ranks, kind="stable") if k and sizes[k] >= _LEAST_PIXELS * scale**2][
        :_MOST_LISTED
    ]
    renumbered = np.zeros(len(sizes), np.uint8)
    renumbered[listed] = np.arange(1, len(listed) + 1)
    found = []
    for k, box in zip(listed, ndimage.find_objects(renumbered[regions]), strict=True):
        inside = regions[box] == k
        where = Stroke(inside, box[0].start * step, box[1].start * step, step)
        area = float(sizes[k] * analysis.survey.grid.pixel_mm2 / scale**2)
        found.append(RegionToReview(bool(unfamiliar[k]), int(classes[box][inside][0]), where, area))
    return found


def _risk(review: Review, rescans: Rescans | None) -> Array:
    """Roughly the chance of being wrong: on the HI grid from the re-scans, and else on the LI grid."""
    analysis = review.case.analysis
    if rescans is None:
        return np.asarray(np.nan_to_num(review.current.au) * _WRONG_PER_AU)
    return np.asarray(
        ndimage.gaussian_filter(fine_doubt(analysis, rescans), _SMOOTHING * analysis.model.hi.scale)
    )
