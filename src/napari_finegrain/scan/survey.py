"""A stack matched to a model: its bands on the model's grid, and where the tissue is."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, block_mean, enlarge, has_data
from ..core.bands import Band, find_band
from ..core.errors import FinegrainError
from ..core.modes import SAME_PIXEL, Mode, Sampling, richness, same_size
from ..core.progress import Progress, silent
from ..core.scratch import release, scratch
from ..core.windows import Window
from .levelling import Levels, UsualLevels, measure_levels
from .preprocess import Preprocessing, amide_index
from .regrid import Pair, Regridded, band_indices, described
from .stack import Stack
from .stage import stage_of
from .tensors import as_tensor, like

if TYPE_CHECKING:
    from torch import Tensor

_READ_VALUES = 2**23  # values that are read at once
_LEVELLED_PIXELS = 2**17  # LI pixels that are sampled to measure a scan's levels
_SAME_SCAN = 0.99  # correlation; the same pixels, give or take a gain or a regridding
_SAME_DETAIL = 0.8  # Two cores share at most their rim, which is far less than this.


@dataclass(frozen=True)
class Grid:
    """A stack's LI grid has the stack's own pixel size, which may be 2% off the model's."""

    shape: tuple[int, int]
    pixel_um: Pair

    @property
    def pixel_mm2(self) -> float:
        return self.pixel_um[0] * self.pixel_um[1] / 1e6

    def to_um(self, boxes: ArrayLike) -> Array:
        """Return boxes in µm, from their (..., 4) top, left, bottom and right in pixels."""
        return np.asarray(np.asarray(boxes) * np.tile(self.pixel_um, 2))

    def fine_pixel_um(self, scale: int) -> Pair:
        return self.pixel_um[0] / scale, self.pixel_um[1] / scale


@dataclass(frozen=True, eq=False)
class Survey:
    stack: Stack  # in memory or scratch: float32 absorbance, on the grid of the mode `start`
    grid: Grid
    start: int  # the richest of the model's modes that the file holds
    measured: Array  # LI grid: where there is data
    file_pixel_um: Pair  # of the file itself, in whose pixels QuPath counts
    blank: Array  # LI grid: where there is none, or every LI band is exactly zero
    notes: tuple[str, ...] = ()
    levels: Levels | None = None  # measured for a model that levels its scans; `stack` stays as it was read

    @property
    def bands(self) -> tuple[Band, ...]:
        return self.stack.bands or ()

    @property
    def scale(self) -> int:
        return self.stack.shape[1] // self.grid.shape[0]

    @cached_property
    def digest(self) -> str:
        return content_digest(replace(self.stack, origin_um=None), self.bands)

    def read(self, bands: Sequence[Band], window: Window, scale: int, sampling: Sampling) -> Array:
        step = self.scale / scale
        indices = tuple(self.bands.index(band) for band in bands)
        if step == 1 and window.overlap(Window.whole(self.grid.shape)) == window:
            # These values were checked as they were loaded.
            values = np.asarray(self.stack.data[list(indices), *window.slices(scale)])
        else:
            values = Regridded(self.stack, indices, (step, step), sampling).read(window, scale)
        if window.right == self.grid.shape[1]:
            release(self.stack.data)
        return values

    def levelled[Values: (Array, Tensor)](self, raw: Values, bands: Sequence[Band], window: Window) -> Values:
        return self.levels.apply(raw, bands, window) if self.levels else raw

    def missing_bands(self, mode: Mode) -> tuple[Band, ...]:
        """Return the bands that a re-scan in this mode must acquire.

        Those that the survey holds at the mode's pixel size are not paid for twice.
        """
        return tuple(band for band in mode.bands if mode.scale > self.scale or band not in self.bands)


def content_digest(stack: Stack, bands: Sequence[Band]) -> str:
    """Return a digest of the stack's geometry, and of its values in those of `bands` that it has."""
    held, size = described(stack)
    indices = {}
    for band in bands:
        index = find_band(band, held)
        if index is not None:
            indices[band] = index
    description = f"{list(indices)}{stack.shape[1:]}{np.round(size, 4).tolist()}{stack.origin_um}"
    digest = hashlib.sha256(description.encode())
    if indices:
        for strip in Window.whole(stack.shape).strips(_READ_VALUES // len(indices)):
            values = stack.read(list(indices.values()), *strip.slices())
            digest.update(np.ascontiguousarray(values).data)
            release(stack.data)
    return digest.hexdigest()[:16]


def grid_of(stack: Stack, li: Mode) -> Grid:
    _, size = described(stack)
    if max(size) > li.pixel_um * (1 + SAME_PIXEL):
        raise FinegrainError(
            f"{stack.name} has {max(size):.4g} µm pixels, coarser than the model's {li.pixel_um:.4g} µm. "
            "Scan with finer pixels, or train a model at this pixel size."
        )
    ratios = (li.pixel_um / pixel_um for pixel_um in size)
    down, across = (round(ratio) if same_size(round(ratio), ratio) else ratio for ratio in ratios)
    shape = int(stack.shape[1] / down + 1e-6), int(stack.shape[2] / across + 1e-6)
    if min(shape) == 0:
        raise FinegrainError(f"{stack.name} is smaller than one of the model's {li.pixel_um:.4g} µm pixels.")
    return Grid(shape, (size[0] * down, size[1] * across))


def on_grid(stack: Stack, bands: Sequence[Band], grid: Grid, scale: int, sampling: Sampling) -> Regridded:
    """Return the stack's bands on the grid made `scale` times as fine, with top-left corners together."""
    _, size = described(stack)
    steps = (grid_um / stack_um for grid_um, stack_um in zip(grid.fine_pixel_um(scale), size, strict=True))
    down, across = (round(step) if abs(step - round(step)) < 1e-5 * step else step for step in steps)
    return Regridded(stack, band_indices(stack, bands), (down, across), sampling)


def aligned(scan: Stack, survey: Stack, grid: Grid, mode: Mode) -> tuple[Stack, Pair]:
    """Check that a second scan covers the survey in `mode`.

    Return the scan, with the pixel size that makes it fit if that is within 2%, and where the survey's corner
    lies in its pixels.
    """
    _, size = described(scan)
    band_indices(scan, mode.bands)
    if max(size) > mode.pixel_um * (1 + SAME_PIXEL):
        raise FinegrainError(
            f"{scan.name} has {max(size):.4g} µm pixels, coarser than the {mode.pixel_um:.4g} µm of the "
            f"mode {mode.name}. Choose the full-resolution scan."
        )
    survey_um = np.multiply(grid.shape, grid.pixel_um)
    fitting_size = survey_um / scan.shape[1:]
    ratios = np.divide(scan.shape[1:], grid.shape)
    if all(map(same_size, fitting_size, size, strict=True)) and (ratios == ratios.round()).all():
        size = float(fitting_size[0]), float(fitting_size[1])
    corner = stage_of(scan).to_image(stage_of(survey).to_stage(np.zeros(2)))
    # A stated origin may mark a pixel's centre or its corner, so half a pixel is no shift.
    corner = np.where(np.abs(corner) < np.multiply(grid.pixel_um, 0.51), 0, corner)

    def covers(corner: Array, slack: float) -> bool:
        spare = np.multiply(scan.shape[1:], size) - corner - survey_um
        return bool((np.minimum(corner, spare) > -slack * np.array(grid.pixel_um)).all())

    # With no origin stated, a crop keeps its place in its file. Failing that, the corners coincide.
    if None in (scan.origin_um, survey.origin_um) and not covers(corner, 0.01):
        corner = np.zeros(2)
    if not covers(corner, 1):
        scan_um = np.multiply(scan.shape[1:], size)
        shifted = f", starting {-corner[1]:.0f}, {-corner[0]:.0f} µm from its corner" if corner.any() else ""
        raise FinegrainError(
            f"{scan.name} does not cover {survey.name}: "
            f"it is {scan_um[1]:.0f} x {scan_um[0]:.0f} µm{shifted}, and the survey is "
            f"{survey_um[1]:.0f} x {survey_um[0]:.0f} µm. Choose the scan of the same tissue."
        )
    down, across = (corner / size).round(4)
    return replace(scan, pixel_size_um=size), (float(down), float(across))


def matching(
    scan: Stack, survey: Stack, grid: Grid, mode: Mode, bands: Sequence[Band], sampling: Sampling
) -> Regridded:
    """Return some bands of a second scan of the survey's tissue, on the grid of `mode`."""
    scan, offset = aligned(scan, survey, grid, mode)
    return replace(on_grid(scan, bands, grid, mode.scale, sampling), offset=offset)


def load_survey(
    stack: Stack, modes: Sequence[Mode], sampling: Sampling, progress: Progress = silent
) -> Survey:
    held, size = described(stack)
    band_indices(stack, modes[0].bands)
    grid = grid_of(stack, modes[0])
    held_modes = [index for index, mode in enumerate(modes) if mode.is_held_by(held, size)]
    start = max(held_modes, key=lambda index: richness(modes[index]))
    scale = modes[start].scale
    wanted = dict.fromkeys(band for mode in modes for band in mode.bands)
    bands = tuple(band for band in wanted if find_band(band, held) is not None)
    source = on_grid(stack, bands, grid, scale, sampling)
    needed = [bands.index(band) for band in {*modes[0].bands, *modes[start].bands}]
    values = scratch((len(bands), grid.shape[0] * scale, grid.shape[1] * scale), np.float32)
    measured = np.zeros(grid.shape, bool)
    blank = np.zeros(grid.shape, bool)
    strip_pixels = _READ_VALUES / (len(bands) * source.step[0] * source.step[1] * scale**2)
    # A power of two of rows takes a file's tiles whole, which then need no place in the cache.
    height = 2 ** max(0, math.floor(math.log2(strip_pixels / grid.shape[1])))
    strips = list(Window.whole(grid.shape).tiles(height, grid.shape[1]))
    for strip, piece in zip(strips, _read_ahead(source, strips, scale), strict=True):
        progress(strip.top / grid.shape[0], "Reading")
        values[:, *strip.slices(scale)] = piece
        with_data = has_data(piece if len(needed) == len(piece) else piece[needed])
        measured[strip.slices()] = with_data if scale == 1 else block_mean(with_data, scale) >= 0.5
        is_nonzero = (piece[: len(modes[0].bands)] != 0).any(axis=0)
        blank[strip.slices()] = ~is_nonzero if scale == 1 else block_mean(is_nonzero, scale) == 0
        release(values)
    notes = []
    if max(source.step) > 1 + SAME_PIXEL:
        how = "averaged down" if sampling == "average" else "sampled"
        notes.append(f"The {min(size):.4g} µm pixels were {how} to {modes[start].pixel_um:.4g} µm.")
    if start:
        notes.append(f"The file already holds {modes[start].label}, so the analysis starts from that.")
    row, col = stack.origin_pixel
    loaded = replace(
        stack,
        data=values,
        calibration=None,
        bands=bands,
        pixel_size_um=grid.fine_pixel_um(scale),
        signal="other" if stack.signal == "other" else "absorbance",
        origin_pixel=(row / source.step[0], col / source.step[1]),
    )
    return Survey(loaded, grid, start, measured, size, blank | ~measured, tuple(notes))


def _read_ahead(source: Regridded, strips: Sequence[Window], scale: int) -> Iterator[Array]:
    """Yield each strip's values, reading the next strip while the caller works on this one."""
    piece = source.read(strips[0], scale)
    with ThreadPoolExecutor(1) as reader:
        for strip in strips[1:]:
            following = reader.submit(source.read, strip, scale)
            yield piece
            piece = following.result()
    yield piece


def with_levels(survey: Survey, li: Preprocessing, usual: UsualLevels | None, sampling: Sampling) -> Survey:
    already_used = survey.levels.usual if survey.levels else None
    if usual == already_used:
        return survey
    if usual is None:
        return replace(survey, levels=None)
    shape = survey.grid.shape
    step = math.ceil(math.sqrt(shape[0] * shape[1] / _LEVELLED_PIXELS))
    values = []
    places = []
    for strip in Window.whole(shape).tiles(64 * step, shape[1]):
        sampled = survey.read(li.bands, strip, 1, sampling)[:, ::step, ::step]
        values.append(sampled.reshape(len(li.bands), -1))
        places.append(np.mgrid[strip.top : strip.bottom : step, : shape[1] : step].reshape(2, -1))
    return replace(survey, levels=measure_levels(np.hstack(values), np.hstack(places), li, usual))


def is_tissue[Values: (Array, Tensor)](
    li_raw: Values, preprocessing: Preprocessing, level: float | None
) -> Values:
    """Return where Amide I reaches `level`, since bare slide absorbs almost nothing there.

    With no level, all that has data is tissue.
    """
    values = as_tensor(li_raw)
    amide = amide_index(preprocessing.bands)
    tissue = ~values.sum(dim=0).isnan()
    if level is not None and amide is not None:
        tissue &= preprocessing.without_baseline(values)[amide] >= level
    return like(li_raw, tissue)


def only_where(values: Array, where: Array) -> Array:
    """Return (band, row, col) values with NaN outside a mask on the LI grid."""
    if where.all():
        return values
    return np.where(enlarge(where, values.shape[-1] // where.shape[-1]), values, np.float32("nan"))


def is_same_scan(survey: Stack, other_survey: Stack) -> bool:
    """Return whether two surveys show the same tissue in the same place, even if kept for two models."""
    bands, size = described(survey)
    other_bands, other_size = described(other_survey)
    shared = [band for band in bands if find_band(band, other_bands) is not None]
    pixel = np.maximum(size, other_size)
    extent = np.multiply(survey.shape[1:], size)
    other_extent = np.multiply(other_survey.shape[1:], other_size)
    if not shared or (np.abs(extent - other_extent) > 2 * pixel).any():
        return False
    rows, cols = np.maximum(1, np.minimum(extent, other_extent) // pixel).astype(int).tolist()
    grid = Grid((rows, cols), (float(pixel[0]), float(pixel[1])))
    whole = Window.whole(grid.shape)
    values = on_grid(survey, shared[-1:], grid, 1, "average").read(whole)
    other_values = on_grid(other_survey, shared[-1:], grid, 1, "average").read(whole)
    # Any two round cores on bare slide correlate well, so their fine detail must agree too.
    details = _clipped_steps(values), _clipped_steps(other_values)
    return _correlation(values, other_values) > _SAME_SCAN and _correlation(*details, flat=1) > _SAME_DETAIL


def _clipped_steps(values: Array) -> Array:
    """Return the steps between neighbours, cut off so that a core's rim does not outweigh its inside."""
    steps = np.diff(values)
    limit = np.nanquantile(np.abs(steps), 0.8) if np.isfinite(steps).any() else 0
    return steps.clip(-limit, limit) if limit else steps


def _correlation(first: Array, second: Array, flat: float = 0) -> float:
    """Return Pearson's, where both have data, or `flat` if either does not vary there."""
    both = ~np.isnan(first + second)
    if not both.any() or np.ptp(first[both]) == 0 or np.ptp(second[both]) == 0:
        return flat
    return float(np.corrcoef(first[both], second[both])[0, 1])
