"""Aligning a stain to a scan by their tissue alone."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..core.affine import magnification, mapped, zoom
from ..core.arrays import Array, has_data
from ..core.errors import FinegrainError
from ..core.memory import explaining_lack_of_memory
from ..core.progress import Progress, part, silent
from ..core.windows import Window
from ..io.images import read_stack
from ..io.stain_names import PICTURE_SUFFIXES
from ..io.stains import Stain, read_stain
from ..scan.preprocess import amide_index
from ..scan.regrid import Regridded
from ..scan.stack import Stack
from .alignment import Alignment
from .matching import SEARCH_SIDE, Pose, distinct, features, refined, search, shrunk, size_of

# For each round of fitting: pixels across the scan, how many poses take part, and the steps for each.
_ROUNDS = ((64, 48, 2), (96, 12, 3), (160, 8, 3))
_FINAL_SIDE = 320  # pixels across the scan, in the last fit
_SMALL_SIDE = 1024  # pixels across the smallest level that is added to a stain
_MOST_BANDS = 10  # evenly spaced bands that are read from the scan, besides Amide I
_MOST_SEARCHED = 3000  # pixels across the stain, at the search's resolution
_SCAN_SHARES = np.geomspace(0.17, 1.9, 22)  # the scan's size as a share of the stain's, if no scale is stated
_LEAST_MARGIN = 1.6  # a trusted pose's score, as a multiple of the next best
_CHANCE_SCORE = 10.0  # the score that unrelated tissue reaches
_MOST_STRETCH = 1.25  # a trusted pose's longest axis, as a multiple of its shortest
_READ_VALUES = 2**23  # values that are read at once


@explaining_lack_of_memory()
def align(stain: Stain | str | Path, scan: Stack | str | Path, *, progress: Progress = silent) -> Alignment:
    """Find a scan in a stain of the same section or the next, at any angle, mirrored or not.

    Parameters
    ----------
    stain : Stain or path
        If it or the scan has no pixel size, the scale is searched too. The scan must then span a sixth of it.
    scan : Stack or path
        A colour picture serves too.

    Returns
    -------
    Alignment
        `matrix` takes the stain's pixel (x, y, 1) to the scan's, with pixels' centres at whole numbers.
        `trusted` says whether it fits much better than any other place, angle or mirror.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> alignment = fg.align(sample.STAIN, sample.LI)
    >>> alignment.trusted, alignment.mirrored
    (True, True)
    """
    stain = stain if isinstance(stain, Stain) else read_stain(stain)
    scan = scan if isinstance(scan, Stack) else read_scan(Path(scan))
    if min(scan.shape[1:]) < 12:
        raise FinegrainError(f"{scan.name} is too small to align: it needs 12 pixels on each side.")
    stain = _with_small_levels(stain.with_overview(part(progress, 0, 0.1)))
    scan_picture, to_scan = _scan_picture(scan)
    stated_scale = None
    if stain.pixel_um and scan.pixel_size_um:
        stated_scale = to_scan[0, 0] * scan.pixel_size_um[1] / stain.pixel_um
    candidates = _searched(scan_picture, stain, stated_scale, part(progress, 0.1, 0.7))
    poses = _fitted(scan_picture, stain, candidates, part(progress, 0.7, 1))
    if stated_scale and not _is_sure(poses):
        # The stated pixel size may be that of a larger original, so search the scale too.
        candidates = _searched(scan_picture, stain, None, silent)
        poses_at_any_scale = _fitted(scan_picture, stain, candidates, silent)
        if _is_sure(poses_at_any_scale):
            poses = poses_at_any_scale
    best = _refit(scan_picture, stain, poses[:1], _FINAL_SIDE, 3)[0]
    return Alignment(
        to_scan @ np.linalg.inv(best.to_stain),
        stain.shape,
        scan.shape[1:],
        scan.pixel_size_um,
        trusted=_is_sure(poses),
        margin=round(_margin(poses), 2),
    )


def read_scan(path: Path, **details: Any) -> Stack:
    """Read a stack. A plain picture is read as one too, so that two stains can be aligned."""
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        return read_stack(path, **details)
    picture = read_stain(path, details.get("pixel_um"))
    if picture.shrinkage(picture.levels[0]) > 1:
        raise FinegrainError(f"{path} is too large to be the scan. Give the stain first, then the scan.")
    size = (picture.pixel_um, picture.pixel_um) if picture.pixel_um else None
    return Stack(picture.levels[0][:3], None, size, path=path, name=path.name)


def _with_small_levels(stain: Stain) -> Stain:
    """Return the stain with smaller levels added, if its coarsest level is still large.

    Each pose reads the stain again, which is slow from a large level.
    """
    levels = list(stain.levels)
    if max(levels[-1].shape) > 2 * _SMALL_SIDE:
        picture = Image.fromarray(stain.read(levels[-1], slice(None), slice(None)))
        while max(picture.size) > _SMALL_SIDE:
            half_size = math.ceil(picture.width / 2), math.ceil(picture.height / 2)
            picture = picture.resize(half_size, Image.Resampling.BOX)
            levels.append(np.moveaxis(np.asarray(picture), -1, 0))
    return replace(stain, levels=tuple(levels))


def _scan_picture(scan: Stack) -> tuple[Array, Array]:
    """Return a picture of a few bands in square pixels, and the affine from its pixels to the scan's."""
    band_count, rows, cols = scan.shape
    down, across = scan.pixel_size_um or (1, 1)
    pixel = max(math.sqrt(rows * down * cols * across) / (1.5 * _FINAL_SIDE), min(down, across))
    step = pixel / down, pixel / across
    spaced = np.linspace(0, band_count - 1, min(band_count, _MOST_BANDS)).round().astype(int)
    indices = set(spaced.tolist())
    indices.add(amide_index(scan.bands or ()) or 0)
    view = Regridded(scan, tuple(sorted(indices)), step)
    whole = Window(0, 0, max(2, int(rows / step[0])), max(2, int(cols / step[1])))
    strips = whole.strips(int(_READ_VALUES / (len(indices) * step[0] * step[1])))
    values = np.concatenate([view.read(strip) for strip in strips], axis=1)
    values = values[~np.isnan(values).all(axis=(1, 2))]
    if not len(values):
        raise FinegrainError(f"{scan.name} has no data to align. Choose another scan.")
    return _evened(values, 0.002), zoom(step[1], step[0])


def _evened(values: Array, trimmed: float) -> Array:
    """Return at most three channels, in which faint structure counts nearly as much as strong.

    `trimmed` is the share of each band's highest and lowest values that is taken for spikes.
    """
    step = max(1, values[0].size // 200_000)
    sample = values.reshape(len(values), -1)[:, ::step]
    sample = sample[:, has_data(sample)]
    if sample.shape[1] < 2:
        return np.full((1, *values.shape[1:]), np.nan, np.float32)
    low, high = np.quantile(sample, [trimmed, 1 - trimmed], axis=1, keepdims=True).astype(np.float32)
    spans = high - low + 1e-12
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(sample.clip(low, high) / spans)))
    weights = (variances.clip(0) + 0.01 * variances[-1] + 1e-12) ** -0.25
    mixing = ((directions * weights).T[-3:] / spans.T).astype(np.float32)
    above_low = values.clip(low[..., None], high[..., None]) - low[..., None]
    return np.tensordot(mixing, above_low, axes=1)


def _stain_picture(stain: Stain, window: Window, shrinkage: float) -> tuple[Array, Array]:
    """Return a picture of a window of the stain, and the affine from its pixels to the stain's."""
    colours, to_stain = stain.region(window, shrinkage)
    remaining_factor = shrinkage / magnification(to_stain)
    if colours.size > _READ_VALUES and remaining_factor > 1:
        rows, cols = colours.shape[:2]
        size = int(cols / remaining_factor), int(rows / remaining_factor)
        colours = np.asarray(Image.fromarray(colours).resize(size, Image.Resampling.BOX))
        to_stain = to_stain @ zoom(cols / colours.shape[1], rows / colours.shape[0])
    return _evened(np.moveaxis(colours, -1, 0).astype(np.float32), 0), to_stain


def _searched(
    scan_picture: Array, stain: Stain, stated_scale: float | None, progress: Progress
) -> list[Pose]:
    """Return the likeliest poses of the scan in the whole stain.

    A scale counts the stain's pixels along one pixel of `scan_picture`.
    """
    stain_side = math.sqrt(stain.shape[0] * stain.shape[1])
    if stated_scale:
        scales = [stated_scale * 0.94, stated_scale * 1.06]
    else:
        scales = list(_SCAN_SHARES * stain_side / size_of(scan_picture))
    search_pixel = min(scales) * size_of(scan_picture) / SEARCH_SIDE  # in the stain's pixels
    if stated_scale and not SEARCH_SIDE / 4 < stain_side / search_pixel < _MOST_SEARCHED:
        return _searched(scan_picture, stain, None, progress)
    is_large = stain_side / search_pixel > _MOST_SEARCHED / 5
    if stated_scale and is_large:
        scales = [stated_scale]
    shrinkage = search_pixel if is_large else search_pixel * 0.5
    picture, to_stain = _stain_picture(stain, Window.whole(stain.shape), shrinkage)
    picture_scales = [scale / magnification(to_stain) for scale in scales]
    _, pose_count, _ = _ROUNDS[0]
    poses = search(scan_picture, picture, picture_scales, pose_count, progress)
    return [Pose(0, to_stain @ pose.to_stain) for pose in poses]


def _fitted(scan_picture: Array, stain: Stain, poses: list[Pose], progress: Progress) -> list[Pose]:
    """Return the distinct poses that are left after every round of fitting, the best first."""
    for done, (side, count, steps) in enumerate(_ROUNDS):
        progress(done / len(_ROUNDS), "Fitting the stain to the scan")
        refitted = _refit(scan_picture, stain, poses[:count], side, steps)
        poses = distinct(refitted, scan_picture.shape[1:], 0.1, count)
    return poses


def _refit(scan_picture: Array, stain: Stain, poses: Sequence[Pose], side: int, steps: int) -> list[Pose]:
    """Return each pose refined with `side` pixels across the scan, and with this round's score added.

    Each round scores in units of what chance gives. The scores add up because an outline alone fits only when
    coarse, and neighbouring sections differ when fine.
    """
    factor = max(size_of(scan_picture) / side, 0.5)
    scan_features = features(shrunk(scan_picture, factor))
    refitted = []
    rows, cols = scan_picture.shape[1:]
    # The corners lie a tenth outside the scan, which leaves a pose room to move.
    corners = np.array([[-0.1, -0.1], [1.1, -0.1], [-0.1, 1.1], [1.1, 1.1]]) * (cols, rows)
    for pose in poses:
        places = mapped(pose.to_stain, corners)[:, ::-1]  # (y, x)
        box = Window(*places.min(axis=0).astype(int), *places.max(axis=0).astype(int))
        box = box.overlap(Window.whole(stain.shape))
        pixel = factor * magnification(pose.to_stain)
        if min(box.shape) < 4 * pixel:
            refitted.append(pose)
            continue
        picture, to_stain = _stain_picture(stain, box, pixel / 1.5)
        remaining_factor = pixel / magnification(to_stain)
        picture = shrunk(picture, remaining_factor)
        to_stain = to_stain @ zoom(remaining_factor)
        to_picture = np.linalg.inv(to_stain) @ pose.to_stain @ zoom(factor)
        fit = refined(scan_features, picture, to_picture, steps)
        refitted.append(Pose(pose.score + side * fit.score, to_stain @ fit.to_stain @ zoom(1 / factor)))
    return refitted


def _margin(poses: Sequence[Pose]) -> float:
    """Return the best score as a multiple of the next best, or of chance's if that is higher."""
    best, *rivals = [pose.score for pose in poses]
    return max(0.0, best) / max([_CHANCE_SCORE, *rivals])


def _is_sure(poses: Sequence[Pose]) -> bool:
    longest, shortest = np.linalg.svd(poses[0].to_stain[:2, :2], compute_uv=False)
    return bool(_margin(poses) >= _LEAST_MARGIN and longest <= _MOST_STRETCH * shortest)
