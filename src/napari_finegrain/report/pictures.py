"""Maps as small colour pictures."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from ..core.arrays import Array
from ..core.scratch import release
from ..scan.stack import Stack

_MOST_SIDE = 900


def thinned(image: Array, most: int = _MOST_SIDE) -> Array:
    step = -(-max(image.shape[-2:]) // most)
    return np.array(image[..., step // 2 % image.shape[-2] :: step, step // 2 % image.shape[-1] :: step])


def composite_bands(count: int) -> Sequence[int]:
    """The bands shown as red, green and blue."""
    return [0, min(1, count - 1), min(2, count - 1)]


def display_range(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.01, 0.995]).tolist() if finite.size else (0.0, 1.0)
    return low, high if high > low else low + 1


def false_colour(stack: Stack, most: int = _MOST_SIDE) -> Array:
    """(row, col, 3) uint8, from three of the survey's bands. For display only: it is scaled to the stack."""
    channels = []
    for k in composite_bands(stack.shape[0]):
        values = thinned(stack.data[k], most)
        release(stack.data)
        low, high = display_range(values)
        channels.append(np.nan_to_num((values - low) / (high - low)).clip(0, 1))
    return np.asarray(255 * np.stack(channels, axis=-1), np.uint8)


def coloured(labels: Array, colours: Mapping[int, str], background: str = "#ffffff") -> Array:
    table = np.tile(np.frombuffer(bytes.fromhex(background[1:]), np.uint8), (max([0, *colours]) + 1, 1))
    for value, colour in colours.items():
        table[value] = list(bytes.fromhex(colour[1:]))
    return np.asarray(table[thinned(labels)])


def data_url(picture: Array) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def hatched(labels: Array) -> Array:
    """Only the outlines and some diagonal lines, so that the map beneath still shows."""
    rows, cols = np.ogrid[: labels.shape[0], : labels.shape[1]]
    width = max(1, max(labels.shape) // 300)
    lines = (rows % (7 * width) // width) == (-cols % (7 * width) // width)
    return np.asarray(
        labels * (lines | (ndimage.minimum_filter(labels, 2 * width + 1, mode="constant") != labels))
    )
