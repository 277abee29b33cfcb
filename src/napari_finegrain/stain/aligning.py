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
_FINAL_SIDE = 320
_SMALL_SIDE = 1024
_MOST_BANDS = 10
_MOST_SEARCHED = 3000  # pixels across the stain, at the search's resolution
_COVERED = np.geomspace(0.17, 1.9, 22)  # the scan's size as a share of the stain's, if no scale is stated
_LEAST_MARGIN = 1.6
_CHANCE = 10.0  # the score that unrelated tissue reaches
_MOST_STRETCH = 1.25
_READ_VALUES = 2**23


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
    own, to_scan = _scan_picture(scan)
    stated = None
    if stain.pixel_um and scan.pixel_size_um:
        stated = to_scan[0, 0] * scan.pixel_size_um[1] / stain.pixel_um
    poses = _fitted(
        own, stain, _searched(own, stain, stated, part(progress, 0.1, 0.7)), part(progress, 0.7, 1)
    )
    if stated and not _is_sure(poses):  # the stated size may be that of a larger original
        unscaled = _fitted(own, stain, _searched(own, stain, None, silent), silent)
        poses = unscaled if _is_sure(unscaled) else poses
    best = _refit(own, stain, poses[:1], _FINAL_SIDE, 3)[0]
    return Alignment(
        to_scan @ np.linalg.inv(best.to_stain),
        stain.shape,
        scan.shape[1:],
        scan.pixel_size_um,
        trusted=_is_sure(poses),
        margin=round(_margin(poses), 2),
    )


def read_scan(path: Path, **details: Any) -> Stack:
    """A stack or, so that two stains can be aligned, a plain picture."""
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        return read_stack(path, **details)
    picture = read_stain(path, details.get("pixel_um"))
    if picture.shrinkage(picture.levels[0]) > 1:
        raise FinegrainError(f"{path} is too large to be the scan. Give the stain first, then the scan.")
    size = (picture.pixel_um, picture.pixel_um) if picture.pixel_um else None
    return Stack(picture.levels[0][:3], None, size, path=path, name=path.name)


def _with_small_levels(stain: Stain) -> Stain:
    """Each pose reads the stain again, which is slow if its coarsest level is still large."""
    levels = list(stain.levels)
    if max(levels[-1].shape) > 2 * _SMALL_SIDE:
        picture = Image.fromarray(stain.read(levels[-1], slice(None), slice(None)))
        while max(picture.size) > _SMALL_SIDE:
            picture = picture.resize((-(-picture.width // 2), -(-picture.height // 2)), Image.Resampling.BOX)
            levels.append(np.moveaxis(np.asarray(picture), -1, 0))
    return replace(stain, levels=tuple(levels))


def _scan_picture(scan: Stack) -> tuple[Array, Array]:
    """A few bands in square pixels, and the affine from those to the scan's."""
    count, rows, cols = scan.shape
    down, across = scan.pixel_size_um or (1, 1)
    pixel = max(math.sqrt(rows * down * cols * across) / (1.5 * _FINAL_SIDE), min(down, across))
    step = pixel / down, pixel / across
    indices = {*np.linspace(0, count - 1, min(count, _MOST_BANDS)).round().astype(int).tolist()}
    indices |= {amide_index(scan.bands or ()) or 0}
    view = Regridded(scan, tuple(sorted(indices)), step)
    whole = Window(0, 0, max(2, int(rows / step[0])), max(2, int(cols / step[1])))
    strips = whole.strips(int(_READ_VALUES / (len(indices) * step[0] * step[1])))
    values = np.concatenate([view.read(strip) for strip in strips], axis=1)
    values = values[~np.isnan(values).all(axis=(1, 2))]
    if not len(values):
        raise FinegrainError(f"{scan.name} has no data to align. Choose another scan.")
    return _evened(values, 0.002), zoom(step[1], step[0])


def _evened(values: Array, trimmed: float) -> Array:
    """At most three channels, in which faint structure counts nearly as much as strong. This share of each
    band's highest and lowest values is taken for spikes."""
    few = values.reshape(len(values), -1)[:, :: max(1, values[0].size // 200_000)]
    if (few := few[:, has_data(few)]).shape[1] < 2:
        return np.full((1, *values.shape[1:]), np.nan, np.float32)
    low, high = np.quantile(few, [trimmed, 1 - trimmed], axis=1, keepdims=True).astype(np.float32)
    spans = high - low + 1e-12
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(few.clip(low, high) / spans)))
    weights = (variances.clip(0) + 0.01 * variances[-1] + 1e-12) ** -0.25
    mixing = ((directions * weights).T[-3:] / spans.T).astype(np.float32)
    return np.tensordot(mixing, values.clip(low[..., None], high[..., None]) - low[..., None], axes=1)


def _stain_picture(stain: Stain, window: Window, shrinkage: float) -> tuple[Array, Array]:
    colours, to_stain = stain.region(window, shrinkage)
    if colours.size > _READ_VALUES and (rest := shrinkage / magnification(to_stain)) > 1:
        rows, cols = colours.shape[:2]
        colours = np.asarray(
            Image.fromarray(colours).resize((int(cols / rest), int(rows / rest)), Image.Resampling.BOX)
        )
        to_stain = to_stain @ zoom(cols / colours.shape[1], rows / colours.shape[0])
    return _evened(np.moveaxis(colours, -1, 0).astype(np.float32), 0), to_stain


def _searched(own: Array, stain: Stain, stated: float | None, progress: Progress) -> list[Pose]:
    """Scales are the stain's pixels to one of `own`."""
    size = math.sqrt(stain.shape[0] * stain.shape[1])
    scales = [stated * each for each in (0.94, 1.06)] if stated else list(_COVERED * size / size_of(own))
    pixel = min(scales) * size_of(own) / SEARCH_SIDE  # in the search
    if stated and not SEARCH_SIDE / 4 < size / pixel < _MOST_SEARCHED:
        return _searched(own, stain, None, progress)
    is_large = size / pixel > _MOST_SEARCHED / 5
    if stated and is_large:
        scales = [stated]
    picture, to_stain = _stain_picture(stain, Window.whole(stain.shape), pixel * (1 if is_large else 0.5))
    poses = search(own, picture, [each / magnification(to_stain) for each in scales], _ROUNDS[0][1], progress)
    return [Pose(0, to_stain @ pose.to_stain) for pose in poses]


def _fitted(own: Array, stain: Stain, poses: list[Pose], progress: Progress) -> list[Pose]:
    for done, (side, count, steps) in enumerate(_ROUNDS):
        progress(done / len(_ROUNDS), "Fitting the stain to the scan")
        poses = distinct(_refit(own, stain, poses[:count], side, steps), own.shape[1:], 0.1, count)
    return poses


def _refit(own: Array, stain: Stain, poses: Sequence[Pose], side: int, steps: int) -> list[Pose]:
    """Scores add up over the rounds, each in units of what chance gives: an outline alone fits only when
    coarse, and neighbouring sections differ when fine."""
    factor = max(size_of(own) / side, 0.5)
    wanted = features(shrunk(own, factor))
    fitted = []
    corners = np.array([[-0.1, -0.1], [1.1, -0.1], [-0.1, 1.1], [1.1, 1.1]]) * own.shape[:0:-1]
    for pose in poses:
        places = mapped(pose.to_stain, corners)[:, ::-1]
        box = Window(*places.min(axis=0).astype(int), *places.max(axis=0).astype(int))
        box = box.overlap(Window.whole(stain.shape))
        pixel = factor * magnification(pose.to_stain)
        if min(box.shape) < 4 * pixel:
            fitted.append(pose)
            continue
        picture, to_stain = _stain_picture(stain, box, pixel / 1.5)
        rest = pixel / magnification(to_stain)
        picture = shrunk(picture, rest)
        to_stain = to_stain @ zoom(rest)
        found = refined(wanted, picture, np.linalg.inv(to_stain) @ pose.to_stain @ zoom(factor), steps)
        fitted.append(Pose(pose.score + side * found.score, to_stain @ found.to_stain @ zoom(1 / factor)))
    return fitted


def _margin(poses: Sequence[Pose]) -> float:
    """The best score as a multiple of the next."""
    return max(0.0, poses[0].score) / max([_CHANCE, *(pose.score for pose in poses[1:])])


def _is_sure(poses: Sequence[Pose]) -> bool:
    longest, shortest = np.linalg.svd(poses[0].to_stain[:2, :2], compute_uv=False)
    return bool(_margin(poses) >= _LEAST_MARGIN and longest <= _MOST_STRETCH * shortest)
