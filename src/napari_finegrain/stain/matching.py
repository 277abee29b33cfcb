"""Finding one picture of tissue in another, whatever their contrast, angle, mirror and scale.

Pictures are (channel, row, col), and NaN where there is no data. Affines act on (x, y, 1), counted from the
top-left corner. What is compared is the direction of edges, which holds where the contrast is inverted.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from skimage.transform import warp

from ..core.affine import magnification, mapped, shift, zoom
from ..core.arrays import Array, block_mean
from ..core.progress import Progress, silent
from ..core.windows import Window

SEARCH_SIDE = 48  # pixels across the scan, in the search
_ANGLES = 60  # evenly spaced turns that are tried, each also mirrored
_PIECE = 240  # pixels of the stain that are searched at once
_MOST_MOVE = 3  # pixels by which a block may move in one step


class Pose(NamedTuple):
    score: float
    to_stain: Array  # from the scan


def resampled(picture: Array, to_picture: Array, shape: tuple[int, ...]) -> Array:
    """Return the picture on another grid, without averaging."""
    centres = shift(-0.5, -0.5) @ to_picture @ shift(0.5, 0.5)
    return np.stack(
        [warp(channel, centres, output_shape=shape, cval=np.nan, clip=False) for channel in picture]
    )


def blurred(picture: Array, sigma: float) -> Array:
    """Return the picture blurred. Pixels with no data stay so, and do not spread."""
    known = ~np.isnan(picture[:1])
    total = ndimage.gaussian_filter(np.where(known, picture, 0), (0, sigma, sigma))
    share = ndimage.gaussian_filter(known.astype(np.float32), (0, sigma, sigma))
    return np.asarray(total / np.where(known, share, np.nan))


def shrunk(picture: Array, factor: float) -> Array:
    """Return the picture with pixels `factor` times as large, and the same top-left corner."""
    while factor > 3:
        rows, cols = (side // 2 * 2 for side in picture.shape[1:])
        picture = block_mean(picture[:, :rows, :cols], 2)
        factor /= 2
    shape = tuple(max(2, int(side / factor)) for side in picture.shape[1:])
    smooth_channels = (blurred(channel[None], 0.4 * factor) for channel in picture)
    return np.concatenate([resampled(channel, zoom(factor), shape) for channel in smooth_channels])


def features(picture: Array) -> Array:
    """Return (3, row, col) features of the picture's edges.

    The first two give their direction, and the third how much stronger they are than those nearby.
    """
    # This is filled in place, because a slide's is large.
    edges = np.zeros((3, *picture.shape[1:]), np.float32)
    strength = edges[2]
    for channel in picture:
        down, across = np.gradient(channel)
        # The angle is doubled, so that an edge from light to dark equals one from dark to light.
        edges[0] += across**2 - down**2
        edges[1] += 2 * across * down
        strength += down**2 + across**2
        del down, across
    known = ~np.isnan(strength)
    usual = strength[known].mean() if known.any() else 0
    if not usual > 0:
        return np.zeros(edges.shape, np.float32)
    edges[:2] /= strength + 0.3 * usual
    edges[2] = 0.4 * np.log(strength + 0.1 * usual)
    for feature in edges:
        feature -= blurred(feature[None], 3)[0]
    return np.asarray(np.nan_to_num(edges, copy=False))


def search(
    scan: Array, stain: Array, scales: Sequence[float], count: int, progress: Progress = silent
) -> list[Pose]:
    """Return the `count` best poses among all places, angles, mirrors and `scales`.

    A scale counts the stain's pixels along one pixel of the scan.
    """
    factor = size_of(scan) / SEARCH_SIDE
    small = shrunk(scan, factor)
    side = math.ceil(math.hypot(*small.shape[1:]))
    turns = list(_turns(small.shape[1:], side))
    templates = np.stack([features(resampled(small, turn, (side, side))) for turn in turns])
    templates /= np.sqrt((templates**2).sum(axis=(1, 2, 3), keepdims=True)) + 1e-9
    poses = []
    for done, scale in enumerate(scales):
        progress(done / len(scales), "Looking for the scan in the stain")
        target = features(shrunk(stain, factor * scale))
        places = sorted(_best_places(templates, target), reverse=True)
        for score, turn, x, y in places[: 8 * count]:
            place = shift(x - side // 2, y - side // 2) @ np.linalg.inv(turns[turn])
            poses.append(Pose(score, zoom(factor * scale) @ place @ zoom(1 / factor)))
    return distinct(poses, scan.shape[1:], 0.1, count)


def size_of(picture: Array) -> float:
    """Return the side, in pixels, of a square with the picture's area."""
    return math.sqrt(picture.shape[1] * picture.shape[2])


def distinct(poses: Sequence[Pose], shape: tuple[int, ...], apart: float, count: int) -> list[Pose]:
    """Return the `count` best poses, leaving out any that lies close to a better one.

    Two are close if their corners lie within a share `apart` of the scan's size from each other.
    """
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * shape[::-1]
    kept: list[Pose] = []
    for pose in sorted(poses, key=lambda pose: -pose.score):
        least_gap = apart * math.hypot(*shape) * magnification(pose.to_stain)
        gaps = (mapped(pose.to_stain - better.to_stain, corners) for better in kept)
        if all(np.linalg.norm(gap, axis=1).mean() > least_gap for gap in gaps):
            kept.append(pose)
        if len(kept) == count:
            break
    return kept


def _turns(shape: tuple[int, ...], side: int) -> Iterator[Array]:
    """Yield an affine for each turn and mirror, from a square of this side to a picture in its middle."""
    for mirror in (1, -1):
        for angle in np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False):
            cos = math.cos(angle)
            sin = math.sin(angle)
            turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ zoom(mirror, 1)
            yield shift(shape[1] / 2, shape[0] / 2) @ turn @ shift(-side / 2, -side / 2)


def _best_places(templates: Array, target: Array) -> Iterator[tuple[float, int, int, int]]:
    """Yield the best place of each template in each piece of the target, skipping bare glass.

    A place is the normalised correlation, the template's number, and the x and y of its middle.
    """
    side = templates.shape[-1]
    whole = Window.whole(target.shape)
    fft_shape = [fft.next_fast_len(min(_PIECE, length + side), real=True) for length in whole.shape]
    fft_rows, fft_cols = fft_shape
    template_spectra = [fft.rfft2(template, fft_shape).conj() for template in templates]
    # The target's energy under the scan is taken as the same at every angle.
    energy = ndimage.uniform_filter((target**2).sum(axis=0), SEARCH_SIDE, mode="constant") * SEARCH_SIDE**2
    weights = 1 / np.sqrt(energy.clip(0) + 0.3 * energy.max() + 1e-9)
    least_energy = 0.02 * energy.max()
    padded = np.pad(target, ((0, 0), (side // 2, side), (side // 2, side)))
    for piece in whole.tiles(fft_rows - side, fft_cols - side):
        if energy[piece.slices()].max() < least_energy:
            continue
        rows, cols = piece.shape
        searched = padded[:, piece.top : piece.top + fft_rows, piece.left : piece.left + fft_cols]
        spectrum = fft.rfft2(searched, fft_shape)
        for number, template_spectrum in enumerate(template_spectra):
            correlations = fft.irfft2((template_spectrum * spectrum).sum(axis=0), fft_shape)
            scores = correlations[:rows, :cols] * weights[piece.slices()]
            y, x = np.unravel_index(scores.argmax(), scores.shape)
            yield float(scores[y, x]), number, piece.left + int(x), piece.top + int(y)


def refined(scan_features: Array, stain: Array, to_stain: Array, steps: int) -> Pose:
    """Return the pose after `steps` corrections, scored by the correlation of both pictures' features."""
    shape = scan_features.shape[1:]
    stain_features = features(resampled(stain, to_stain, shape))
    for _ in range(steps):
        to_stain = to_stain @ _correction(scan_features, stain_features)
        stain_features = features(resampled(stain, to_stain, shape))
    energies = float((scan_features**2).sum()) * float((stain_features**2).sum())
    correlation = float((scan_features * stain_features).sum()) / (math.sqrt(energies) + 1e-9)
    return Pose(correlation, to_stain)


def _correction(scan_features: Array, stain_features: Array) -> Array:
    """Move each block of the scan to its best place in the stain, and return the affine that fits best."""
    block = max(4, round(size_of(scan_features) / 12))
    down, across = (max(1, side // block) for side in scan_features.shape[1:])
    rows = min(down * block, scan_features.shape[1])
    cols = min(across * block, scan_features.shape[2])
    padded = np.pad(stain_features, ((0, 0), (_MOST_MOVE, _MOST_MOVE), (_MOST_MOVE, _MOST_MOVE)))
    span = 2 * _MOST_MOVE + 1
    matches = np.empty((span, span, down, across), np.float32)
    for top, left in np.ndindex(span, span):
        moved = padded[:, top : top + rows, left : left + cols]
        product = np.einsum("cij,cij->ij", scan_features[:, :rows, :cols], moved)
        strip_sums = product.reshape(down, -1, cols).sum(axis=1)
        matches[top, left] = strip_sums.reshape(down, across, -1).sum(axis=2)
    # Each block takes in some of its neighbours, so that one with little to show is not lost.
    matches = ndimage.gaussian_filter(matches, (0, 0, 0.6, 0.6), mode="constant").reshape(span**2, -1)

    # A block's move is the weighted mean of the offsets near the top of its peak.
    peaks = matches.max(axis=0)
    heights = peaks - np.median(matches, axis=0)
    shares = (matches - (peaks - 0.4 * heights)).clip(0)
    offsets = _grid_points(span, span) - _MOST_MOVE
    moves = shares.T @ offsets / (shares.sum(axis=0)[:, None] + 1e-9)

    middles = (_grid_points(down, across) + 0.5) * block
    centre = middles.mean(axis=0)
    size = size_of(scan_features)
    places = np.column_stack([(middles - centre) / size, np.ones(len(middles))])
    sureness = np.sqrt(heights / (heights.max() + 1e-9))
    weights = sureness
    # With each pass, blocks that disagree with the rest count less.
    for _ in range(4):
        weighted = places.T * weights
        fit = np.linalg.solve(weighted @ places + 0.02 * np.eye(3), weighted @ moves)
        weights = sureness / (1 + ((moves - places @ fit) ** 2).sum(axis=1) / 4)
    change = np.vstack([fit.T, np.zeros(3)]) @ zoom(1 / size) @ shift(*-centre)
    return np.asarray(np.eye(3) + change)


def _grid_points(rows: int, cols: int) -> Array:
    """Return the (x, y) of every point of a grid, row by row."""
    return np.indices((rows, cols)).reshape(2, -1)[::-1].T
