"""What napari calls to open our formats and the sample."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import FinegrainError
from ..scan.stack import Stack

SOURCE = "finegrain_source"  # This key of a layer's metadata holds its file, which knows its bands.

LayerData = tuple[Any, dict[str, Any], str]


def stack_layer(stack: Stack, role: str, corner_um: tuple[float, float] = (0, 0)) -> LayerData:
    from ..session.levels import stack_data
    from ..stain.rendering import display_range
    from .canvas import ROLE, placement

    band_count, rows, cols = stack.shape
    # The contrast comes from at most eight bands of the central 256 × 256 pixels.
    band_step = math.ceil(band_count / 8)
    middle_rows, middle_cols = (slice(max(0, size // 2 - 128), size // 2 + 128) for size in (rows, cols))
    middle = np.asarray(stack.data[::band_step, middle_rows, middle_cols], float)
    options: dict[str, Any] = {
        "name": stack.name,
        "rgb": False,
        "contrast_limits": display_range(middle),
        "metadata": {ROLE: role, SOURCE: str(stack.path or "")},
    }
    if stack.pixel_size_um:
        options |= placement(stack.pixel_size_um, corner_um, bands=True)
    data = stack_data(stack)
    options["multiscale"] = isinstance(data, list)
    return data, options, "image"


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    from ..io.images import read_stack
    from ..io.images.formats import identify

    if not isinstance(path, str):
        return None
    try:
        identify(Path(path))
    except FinegrainError, OSError:
        return None
    return lambda path: [stack_layer(read_stack(path), "li")]


def sample_layers() -> list[LayerData]:
    from .. import sample
    from ..io.images import read_stack

    return [stack_layer(read_stack(sample.HI), "hi"), stack_layer(read_stack(sample.LI), "li")]
