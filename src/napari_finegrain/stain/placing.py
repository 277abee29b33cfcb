"""Putting a cores table's stain and labels on a core's grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.affine import mapped, shift, zoom
from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..core.windows import Window
from ..io.annotations import is_drawn, read_labels, read_outlines
from ..io.cores_table import Core
from ..io.stains import Stain
from ..scan.regrid import Pair, described
from ..scan.stack import Stack
from ..scan.survey import Grid
from .aligning import align
from .alignment import Alignment, read_alignment


@dataclass(frozen=True)
class Frame:
    """A frame says how many of a file's pixels an LI pixel spans, and where the survey's corner lies."""

    name: str
    shape: tuple[int, ...]
    step: Pair
    offset: Pair = (0.0, 0.0)

    @classmethod
    def of(
        cls, name: str, shape: tuple[int, ...], pixel_um: Pair, grid: Grid, offset: Pair = (0, 0)
    ) -> Frame:
        step = grid.pixel_um[0] / pixel_um[0], grid.pixel_um[1] / pixel_um[1]
        return cls(name, shape, step, offset)

    def in_file_of(self, stack: Stack, pixel_um: Pair | None = None) -> Frame:
        """Return the whole mosaic's frame if the stack is one core of it, since labels are drawn on that."""
        if stack.in_file_um is None:
            return self
        pixel_um = pixel_um or described(stack)[1]
        top, left, rows, cols = np.divide(stack.in_file_um, np.tile(pixel_um, 2)).round()
        offset = float(self.offset[0] + top), float(self.offset[1] + left)
        return replace(self, shape=(int(rows), int(cols)), offset=offset)

    @property
    def to_grid(self) -> Array:
        return np.asarray(zoom(1 / self.step[1], 1 / self.step[0]) @ shift(-self.offset[1], -self.offset[0]))


def alignment_of(core: Core, stain: Stain, scan: Stack, progress: Progress = silent) -> Alignment:
    """Read the alignment that the core's row names, or else find a new one."""
    if core.alignment is None:
        return align(stain, scan, progress=progress)
    alignment = read_alignment(core.alignment)
    if alignment.stain_shape != stain.shape:
        raise FinegrainError(f"{core.alignment.name} was made for another stain than {stain.path.name}.")
    return alignment


def on_li_grid(alignment: Alignment, frames: Sequence[Frame], grid: Grid) -> Alignment:
    """Return the alignment on the LI grid. It was made on one of `frames`, or on any grid of the survey."""
    for frame in frames:
        if frame.shape == alignment.scan_shape:
            return alignment.moved(frame.to_grid, grid.shape, grid.pixel_um)
    scan_pixel_um = np.array(alignment.scan_pixel_um or (0, 0))
    gap = np.abs(scan_pixel_um * alignment.scan_shape - np.multiply(grid.shape, grid.pixel_um))
    if (gap > 2 * np.maximum(scan_pixel_um, grid.pixel_um)).any():
        raise FinegrainError(f"The stain's alignment was made for another scan than {frames[0].name}.")
    return alignment.on(grid.shape, grid.pixel_um)


def labels_on_grid(
    core: Core,
    classes: Sequence[TissueClass],
    frames: Sequence[Frame],
    grid: Grid,
    scale: int,
    stain: Callable[[], Alignment],
) -> Array:
    """Return the core's labels as the classes' values, on the grid made `scale` times as fine.

    The first of `frames` is the HI stack's, and `stain` gives the alignment on the LI grid.
    """
    assert core.labels is not None
    path = core.labels
    hi = frames[0]
    shape = (grid.shape[0] * scale, grid.shape[1] * scale)
    needs_shape = is_drawn(path) or core.labels_scale is not None
    if core.stain and needs_shape and not core.labels_on:
        raise FinegrainError(
            f"{path.name} may have been drawn on the scan or on the stain. "
            "Add a labels_on column that says scan or stain."
        )
    if core.labels_on == "stain":
        return _from_stain(path, core.labels_scale, classes, stain(), scale, shape)
    drawn_shape = (hi.shape[0], hi.shape[1]) if needs_shape else None
    values = read_labels(path, drawn_shape, classes, scale=core.labels_scale)
    frame = next((frame for frame in frames if frame.shape == values.shape), None)
    if frame is None:
        hint = " If it was drawn on the stain, write stain in a labels_on column." if core.stain else ""
        raise FinegrainError(
            f"{path.name} is {values.shape[1]} x {values.shape[0]} pixels, and {hi.name} is "
            f"{hi.shape[1]} x {hi.shape[0]}. "
            f"Give its scale in a labels_scale column, or draw it on that stack.{hint}"
        )

    def nearest_pixels(axis: int) -> Array:
        middles = frame.offset[axis] + (np.arange(shape[axis]) + 0.5) * frame.step[axis] / scale
        return np.asarray(middles.astype(int).clip(0, values.shape[axis] - 1))

    rows = nearest_pixels(0)
    cols = nearest_pixels(1)
    return np.asarray(values.take(cols, axis=1).take(rows, axis=0))


def _from_stain(
    path: Path,
    labels_scale: float | None,
    classes: Sequence[TissueClass],
    alignment: Alignment,
    scale: int,
    shape: tuple[int, int],
) -> Array:
    if not alignment.is_usable:
        raise FinegrainError(
            f"{path.name} was drawn on a stain whose alignment is not trusted. "
            "Open the core and its stain in the dock, mend or accept the fit, and save. "
            "Then name that review's alignment.json in an alignment column."
        )
    label_pixel = labels_scale or 1  # in the stain's pixels
    to_grid = zoom(scale) @ alignment.to_scan @ zoom(label_pixel)
    if is_drawn(path):
        return read_outlines(path, shape, classes, to_grid)
    values = read_labels(path, None, classes)
    gap = np.abs(np.multiply(values.shape, label_pixel) - alignment.stain_shape)
    if (gap >= max(1, label_pixel)).any():
        raise FinegrainError(
            f"{path.name} is {values.shape[1]} x {values.shape[0]} pixels, and the stain is "
            f"{alignment.stain_shape[1]} x {alignment.stain_shape[0]}. "
            "Give the stain's pixels to one of its own in a labels_scale column."
        )
    labels = np.zeros(shape, values.dtype)
    to_values = np.linalg.inv(to_grid)
    for strip in Window.whole(shape).strips(2**20):
        rows, cols = np.mgrid[strip.slices()]
        middles = np.stack([cols, rows], axis=-1) + 0.5
        pixels = np.floor(mapped(to_values, middles)).astype(int)
        x, y = np.moveaxis(pixels, -1, 0)
        inside = (x >= 0) & (y >= 0) & (x < values.shape[1]) & (y < values.shape[0])
        labels[strip.slices()][inside] = values[y[inside], x[inside]]
    return labels
