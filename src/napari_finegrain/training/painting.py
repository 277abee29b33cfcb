"""What a core's training labels are painted on: its full scan and, if it fits, its stain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.progress import Progress, silent
from ..io.cores_table import Core
from ..io.images import read_stack
from ..io.stains import read_stain
from ..review.attachments import PlacedStain
from ..scan.regrid import described
from ..scan.stack import Stack
from ..scan.survey import Grid
from ..stain.alignment import Alignment
from ..stain.placing import Frame, alignment_of, labels_on_grid, on_li_grid


@dataclass(frozen=True, eq=False)
class Ground:
    stack: Stack
    labels: Array  # so far, in the stack's pixels
    stain: PlacedStain | None


def ground_of(core: Core, classes: Sequence[TissueClass], progress: Progress = silent) -> Ground:
    assert core.hi is not None
    stack, stain = read_stack(core.hi), None
    grid = Grid(stack.shape[1:], described(stack)[1])
    scans = [stack, *([read_stack(core.li)] if core.li else [])]
    frames = [
        Frame.of(own.name, own.shape[1:], own.pixel_size_um, grid) for own in scans if own.pixel_size_um
    ]
    if core.stain:
        image = read_stain(core.stain, core.stain_pixel_um).with_overview(progress)
        alignment = on_li_grid(alignment_of(core, image, stack, progress), frames, grid)
        stain = PlacedStain(core.stain, image.pixel_um, alignment, image)

    def placed() -> Alignment:
        assert stain is not None
        return stain.alignment

    if core.labels is None:
        return Ground(stack, np.zeros(grid.shape, np.uint8), stain)
    return Ground(stack, labels_on_grid(core, classes, frames, grid, 1, placed), stain)
