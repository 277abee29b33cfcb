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
_ANGLES = 60
_PIECE = 240  # pixels of the stain that are searched at once
_REACH = 3  # pixels by which a block may move in one step


class Pose(NamedTuple):
    score: float
    to_stain: Array  # from the scan


def resampled(picture: Array, to_picture: Array, shape: tuple[int, ...]) -> Array:
    """On another grid, without averaging."""
    centres = shift(-0.5, -0.5) @ to_picture @ shift(0.5, 0.5)
    return np.stack([warp(each, centres, output_shape=shape, cval=np.nan, clip=False) for each in picture])


def blurred(picture: Array, sigma: float) -> Array:
    """No-data pixels stay so, and do not spread."""
    known = ~np.isnan(picture[:1])
    total = ndimage.gaussian_filter(np.where(known, picture, 0), (0, sigma, sigma))
    share = ndimage.gaussian_filter(known.astype(np.float32), (0, sigma, sigma))
    return np.asarray(total / np.where(known, share, np.nan))


def shrunk(picture: Array, factor: float) -> Array:
    """With pixels `factor` times as large, and the same top-left corner."""
    while factor > 3:
        rows, cols = (side // 2 * 2 for side in picture.shape[1:])
        picture = block_mean(picture[:, :rows, :cols], 2)
        factor /= 2
    shape = tuple(max(2, int(side / factor)) for side in picture.shape[1:])
    return np.concatenate(
        [resampled(blurred(each[None], 0.4 * factor), zoom(factor), shape) for each in picture]
    )


def features(picture: Array) -> Array:
    """(3, row, col): two for the direction of edges, and one for how much stronger they are than nearby."""
    found = np.zeros((3, *picture.shape[1:]), np.float32)  # filled in place: a slide's is large
    strength = found[2]
    for channel in picture:
        down, across = np.gradient(channel)
        # Twice the angle, so that an edge from light to dark equals one from dark to light.
        found[0] += across**2 - down**2
        found[1] += 2 * across * down
        strength += down**2 + across**2
        del down, across
    known = ~np.isnan(strength)
    if not (known.any() and (usual := strength[known].mean()) > 0):
        return np.zeros(found.shape, np.float32)
    found[:2] /= strength + 0.3 * usual
    found[2] = 0.4 * np.log(strength + 0.1 * usual)
    for each in found:
        each -= blurred(each[None], 3)[0]
    return np.asarray(np.nan_to_num(found, copy=False))


def search(
    scan: Array, stain: Array, scales: Sequence[float], count: int, progress: Progress = silent
) -> list[Pose]:
    """The best of all places, angles and mirrors, at each of `scales`: stain pixels to a scan pixel."""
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
        for score, turn, x, y in sorted(_best_places(templates, target), reverse=True)[: 8 * count]:
            place = shift(x - side // 2, y - side // 2) @ np.linalg.inv(turns[turn])
            poses.append(Pose(score, zoom(factor * scale) @ place @ zoom(1 / factor)))
    return distinct(poses, scan.shape[1:], 0.1, count)


def size_of(picture: Array) -> float:
    return math.sqrt(picture.shape[1] * picture.shape[2])


def distinct(poses: Sequence[Pose], shape: tuple[int, ...], apart: float, count: int) -> list[Pose]:
    """The best, without any whose corners lie within a share `apart` of the scan's size from a better's."""
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * shape[::-1]
    kept: list[Pose] = []
    for pose in sorted(poses, key=lambda own: -own.score):
        near = apart * math.hypot(*shape) * magnification(pose.to_stain)
        gaps = (mapped(pose.to_stain - other.to_stain, corners) for other in kept)
        if all(np.linalg.norm(gap, axis=1).mean() > near for gap in gaps):
            kept.append(pose)
        if len(kept) == count:
            break
    return kept


def _turns(shape: tuple[int, ...], side: int) -> Iterator[Array]:
    """From a square of this side to a picture that is turned, and perhaps mirrored, in its middle."""
    for mirror in (1, -1):
        for angle in np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False):
            cos = math.cos(angle)
            sin = math.sin(angle)
            turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ zoom(mirror, 1)
            yield shift(shape[1] / 2, shape[0] / 2) @ turn @ shift(-side / 2, -side / 2)


def _best_places(templates: Array, target: Array) -> Iterator[tuple[float, int, int, int]]:
    """For each template and each piece of the target: its normalised correlation, its number, and where its
    middle lies. Pieces of bare glass are skipped."""
    side = templates.shape[-1]
    whole = Window.whole(target.shape)
    size = [fft.next_fast_len(min(_PIECE, length + side), real=True) for length in whole.shape]
    spectra = [fft.rfft2(each, size).conj() for each in templates]
    # The target's energy under the scan, taken as the same at every angle.
    energy = ndimage.uniform_filter((target**2).sum(axis=0), SEARCH_SIDE, mode="constant") * SEARCH_SIDE**2
    weights = 1 / np.sqrt(energy.clip(0) + 0.3 * energy.max() + 1e-9)
    least = 0.02 * energy.max()
    padded = np.pad(target, ((0, 0), (side // 2, side), (side // 2, side)))
    for piece in whole.tiles(size[0] - side, size[1] - side):
        if energy[piece.slices()].max() < least:
            continue
        spectrum = fft.rfft2(padded[:, piece.top :, piece.left :][:, : size[0], : size[1]], size)
        for number, own in enumerate(spectra):
            scores = fft.irfft2((own * spectrum).sum(axis=0), size)[: piece.shape[0], : piece.shape[1]]
            y, x = np.unravel_index((scores := scores * weights[piece.slices()]).argmax(), scores.shape)
            yield float(scores[y, x]), number, piece.left + int(x), piece.top + int(y)


def refined(own: Array, stain: Array, to_stain: Array, steps: int) -> Pose:
    """`own` is the scan's features. Each step moves blocks to their best places, and fits an affine."""
    for _ in range(steps):
        to_stain = to_stain @ _correction(own, features(resampled(stain, to_stain, own.shape[1:])))
    other = features(resampled(stain, to_stain, own.shape[1:]))
    energies = float((own**2).sum()) * float((other**2).sum())
    return Pose(float((own * other).sum()) / (math.sqrt(energies) + 1e-9), to_stain)


def _correction(own: Array, other: Array) -> Array:
    block = max(4, round(size_of(own) / 12))
    down, across = (max(1, side // block) for side in own.shape[1:])
    rows = min(down * block, own.shape[1])
    cols = min(across * block, own.shape[2])
    padded = np.pad(other, ((0, 0), (_REACH, _REACH), (_REACH, _REACH)))
    span = 2 * _REACH + 1
    matches = np.empty((span, span, down, across), np.float32)
    for i, j in np.ndindex(span, span):
        product = np.einsum("cij,cij->ij", own[:, :rows, :cols], padded[:, i : i + rows, j : j + cols])
        matches[i, j] = product.reshape(down, -1, cols).sum(axis=1).reshape(down, across, -1).sum(axis=2)
    # Each block with some of its neighbours, so that one with little to show is not lost.
    matches = ndimage.gaussian_filter(matches, (0, 0, 0.6, 0.6), mode="constant").reshape(span**2, -1)
    peaks = matches.max(axis=0)
    heights = matches.max(axis=0) - np.median(matches, axis=0)
    shares = (matches - (peaks - 0.4 * heights)).clip(0)
    offsets = np.indices((span, span)).reshape(2, -1)[::-1].T - _REACH
    moves = shares.T @ offsets / (shares.sum(axis=0)[:, None] + 1e-9)
    middles = (np.indices((down, across)).reshape(2, -1)[::-1].T + 0.5) * block
    centre = middles.mean(axis=0)
    size = size_of(own)
    places = np.column_stack([(middles - centre) / size, np.ones(len(middles))])
    sureness = np.sqrt(heights / (heights.max() + 1e-9))
    weights = sureness
    for _ in range(4):  # blocks that disagree with the rest count less and less
        weighted = places.T * weights
        fit = np.linalg.solve(weighted @ places + 0.02 * np.eye(3), weighted @ moves)
        weights = sureness / (1 + ((moves - places @ fit) ** 2).sum(axis=1) / 4)
    change = np.vstack([fit.T, np.zeros(3)]) @ zoom(1 / size) @ shift(*-centre)
    return np.asarray(np.eye(3) + change)
