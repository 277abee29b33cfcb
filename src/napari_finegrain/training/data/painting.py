"""What a core's training labels are painted on: its full scan and, if it fits, its stain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.classes import TissueClass
from ...core.progress import Progress, silent
from ...core.sparse_map import DTYPE, SparseMap
from ...io.atomic import atomic_file
from ...io.cores_table import Core
from ...io.images import read_stack
from ...io.ome_writer import write_map
from ...io.stains import read_stain
from ...review.attachments import PlacedStain
from ...scan.mosaic import core_in, under
from ...scan.regrid import described
from ...scan.stack import Stack
from ...scan.survey import Grid
from ...stain.alignment import Alignment
from ...stain.placing import Frame, alignment_of, labels_on_grid, on_li_grid

_TILE_FACTOR = 4  # makes the tiles about as large as a stroke


@dataclass(frozen=True, eq=False)
class Ground:
    stack: Stack
    labels: SparseMap  # so far, in the stack's pixels
    stain: PlacedStain | None


@dataclass(frozen=True, eq=False)
class _Trimmed:
    """This shows painted labels without the few pixels by which their tiles overhang the scan."""

    labels: SparseMap
    shape: tuple[int, ...]
    dtype = DTYPE

    def __getitem__(self, key: Any) -> Array:
        spans = tuple(slice(*span.indices(size)) for span, size in zip(key, self.shape, strict=True))
        return self.labels[spans]


def labels_in(stack: Stack, values: Array | None = None) -> SparseMap:
    """Return a map of labels in the stack's pixels. It is blank unless `values` are given."""
    rows, cols = (math.ceil(size / _TILE_FACTOR) for size in stack.shape[1:])
    if values is None:
        return SparseMap((rows, cols), _TILE_FACTOR)
    padding = [(0, -size % _TILE_FACTOR) for size in values.shape]
    return SparseMap.of(np.pad(values, padding), _TILE_FACTOR)


def write_painting(path: Path, stack: Stack, labels: SparseMap) -> None:
    with atomic_file(path) as draft:
        write_map(draft, _Trimmed(labels, stack.shape[1:]), described(stack)[1], name="training labels")


def ground_of(
    core: Core, classes: Sequence[TissueClass], progress: Progress = silent, *, shown: bool = True
) -> Ground:
    """Return a core's full scan, its labels so far and its stain.

    Unless the core is `shown`, its stain is aligned only if its labels were drawn on that.
    """
    assert core.hi is not None
    stack = read_stack(core.hi)
    stain = None
    survey = core_in(read_stack(core.li) if core.li else stack, core.box_um)
    stack = under(survey, stack)
    grid = Grid(stack.shape[1:], described(stack)[1])
    scans = [
        (scan, Frame.of(scan.name, scan.shape[1:], scan.pixel_size_um, grid))
        for scan in (stack, survey)
        if scan.pixel_size_um
    ]
    frames = [frame.in_file_of(scan) for scan, frame in scans] + [frame for _, frame in scans]
    if core.stain and (shown or core.labels_on == "stain"):
        image = read_stain(core.stain, core.stain_pixel_um).with_overview(progress)
        alignment = on_li_grid(alignment_of(core, image, stack, progress), frames, grid)
        stain = PlacedStain(core.stain, image.pixel_um, alignment, image)

    def placed() -> Alignment:
        assert stain is not None
        return stain.alignment

    if core.labels is None:
        return Ground(stack, labels_in(stack), stain)
    return Ground(stack, labels_in(stack, labels_on_grid(core, classes, frames, grid, 1, placed)), stain)
