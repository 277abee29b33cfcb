"""What a core's training labels are painted on: its full scan and, if it fits, its stain."""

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
    """Painted labels, without the few pixels by which their tiles overhang the scan."""

    labels: SparseMap
    shape: tuple[int, ...]
    dtype = DTYPE

    def __getitem__(self, key: Any) -> Array:
        return self.labels[
            tuple(slice(*span.indices(size)) for span, size in zip(key, self.shape, strict=True))
        ]


def labels_in(stack: Stack, values: Array | None = None) -> SparseMap:
    """Blank, unless there are values for its pixels."""
    rows, cols = (-(-size // _TILE_FACTOR) for size in stack.shape[1:])
    if values is None:
        return SparseMap((rows, cols), _TILE_FACTOR)
    return SparseMap.of(np.pad(values, [(0, -size % _TILE_FACTOR) for size in values.shape]), _TILE_FACTOR)


def write_painting(path: Path, stack: Stack, labels: SparseMap) -> None:
    with atomic_file(path) as draft:
        write_map(draft, _Trimmed(labels, stack.shape[1:]), described(stack)[1], name="training labels")


def ground_of(
    core: Core, classes: Sequence[TissueClass], progress: Progress = silent, *, shown: bool = True
) -> Ground:
    """Unless it is `shown`, its stain is aligned only if its labels were drawn on that."""
    assert core.hi is not None
    stack = read_stack(core.hi)
    stain = None
    survey = core_in(read_stack(core.li) if core.li else stack, core.box_um)
    stack = under(survey, stack)
    grid = Grid(stack.shape[1:], described(stack)[1])
    scans = [
        (own, Frame.of(own.name, own.shape[1:], own.pixel_size_um, grid))
        for own in (stack, survey)
        if own.pixel_size_um
    ]
    frames = [frame.in_file_of(own) for own, frame in scans] + [frame for _, frame in scans]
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
