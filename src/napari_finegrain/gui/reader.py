"""What napari calls to open our formats and the sample."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import FinegrainError
from ..scan.stack import Stack

SOURCE = "finegrain_source"  # in a layer's metadata: the file, which knows its bands

LayerData = tuple[Any, dict[str, Any], str]


def stack_layer(stack: Stack, role: str, corner_um: tuple[float, float] = (0, 0)) -> LayerData:
    from ..session.levels import stack_data
    from ..stain.rendering import display_range
    from .canvas import ROLE, placement

    count, rows, cols = stack.shape
    middle = (slice(max(0, n // 2 - 128), n // 2 + 128) for n in (rows, cols))
    options = {
        "name": stack.name,
        "rgb": False,
        "contrast_limits": display_range(np.asarray(stack.data[:: -(-count // 8), *middle], float)),
        "metadata": {ROLE: role, SOURCE: str(stack.path or "")},
        **(placement(stack.pixel_size_um, corner_um, bands=True) if stack.pixel_size_um else {}),
    }
    data = stack_data(stack)
    return data, options | {"multiscale": isinstance(data, list)}, "image"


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

    return [stack_layer(read_stack(path), role) for path, role in ((sample.HI, "hi"), (sample.LI, "li"))]
