"""Opening a scan in any supported format. Each format's library is imported only when it is needed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import get_args

import numpy as np

from ...core.bands import Band, parse_band
from ...core.errors import FinegrainError
from ...scan.stack import Signal, Stack
from ..files import check_present, reading
from .choice import Hints
from .formats import IMAGE_SUFFIXES, find_stacks, identify
from .metadata import oriented

__all__ = ["IMAGE_SUFFIXES", "find_stacks", "read_stack", "with_details"]


def read_stack(
    path: str | Path,
    *,
    pixel_um: float | tuple[float, float] | None = None,
    bands: Sequence[Band] | None = None,
    signal: Signal | None = None,
    variable: str | None = None,
    orientation: str | None = None,
) -> Stack:
    """Open a scan. Its pixels are read when they are indexed, wherever the format allows.

    Parameters
    ----------
    pixel_um : float or (float, float), optional
        In µm, as one size or along y and x. Like `bands` and `signal`, it supplies or overrides the file's.
    bands : sequence of float or str, optional
        One for each of the file's bands, in its order: wavenumbers in cm⁻¹, or names.
    signal : {"absorbance", "transmittance", "percent transmittance"}, optional
    variable : str, optional
        The image to read, in a file that holds several.
    orientation : str, optional
        What to do to the image as it is read: "flip-x", "flip-y", "turn-90" (clockwise), "turn-180",
        "turn-270", "transpose" or "transverse".

    Returns
    -------
    Stack
        Its `data` is (band, row, col).

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> stack = fg.read_stack(sample.LI)
    >>> stack.shape, stack.pixel_size_um
    ((4, 64, 64), (11.0, 11.0))
    """
    path = Path(path)
    with reading(path):
        check_present(path)
        reader, source = identify(path)
        hints = Hints(variable, None if bands is None else len(bands))
        stack: Stack = import_module(f".{reader}", __name__).read(source, hints)
    stack = replace(stack, path=path, name=path.name or path.resolve().name)
    return with_details(stack, pixel_um=pixel_um, bands=bands, signal=signal, orientation=orientation)


def with_details(
    stack: Stack,
    *,
    pixel_um: float | tuple[float, float] | None = None,
    bands: Sequence[Band] | None = None,
    signal: Signal | None = None,
    orientation: str | None = None,
) -> Stack:
    """Return the stack, with what the user has said of it."""
    path = stack.path or Path(stack.name)
    if orientation is not None:
        stack = oriented(stack, orientation)
    if pixel_um is not None:
        stack = replace(stack, pixel_size_um=_checked_pixel_size(path, pixel_um))
    if bands is not None:
        stack = replace(stack, bands=_checked_bands(path, bands, stack.shape[0]))
    if signal is not None:
        if signal not in get_args(Signal):
            kinds = ", ".join(get_args(Signal))
            raise FinegrainError(f"{path}: {signal!r} is no kind of signal. Choose from {kinds}.")
        stack = replace(stack, signal=signal, signal_doubt=None)
    return stack


def _checked_pixel_size(path: Path, pixel_um: float | tuple[float, float]) -> tuple[float, float]:
    sizes = np.ravel(pixel_um).astype(float).tolist()
    if len(sizes) not in (1, 2) or not all(0 < size < math.inf for size in sizes):
        raise FinegrainError(f"{path}: {pixel_um} is no pixel size. Give a positive number of µm.")
    return sizes[0], sizes[-1]


def _checked_bands(path: Path, typed_bands: Sequence[Band], count: int) -> tuple[Band, ...]:
    bands = tuple(parse_band(band) if isinstance(band, str) else float(band) for band in typed_bands)
    if len(bands) != count:
        raise FinegrainError(
            f"{path} has {count} bands, and {len(bands)} were given. Give one for each, in the file's order."
        )
    seen = set()
    for band in bands:
        if isinstance(band, str):
            key: Band = band.casefold()
            is_valid = band != ""
        else:
            key = band
            is_valid = 0 < band < math.inf
        if key in seen or not is_valid:
            raise FinegrainError(f"{path}: {band!r} cannot be a band. Give each its own name or wavenumber.")
        seen.add(key)
    return bands
