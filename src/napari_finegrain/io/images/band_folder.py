"""A folder with one TIFF for each band."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..files import reading, visible_files
from ..limits import MAX_BANDS, check_count
from . import tiff
from .band_names import bands_in_names
from .choice import Hints
from .formats import TIFF_SUFFIXES
from .lazy import JoinedBands


def read(folder: Path, hints: Hints) -> Stack:
    files = [file for file in visible_files(folder) if file.suffix.lower() in TIFF_SUFFIXES]
    check_count(folder, len(files), MAX_BANDS, "bands")
    files.sort(key=_natural_order)
    planes = [_plane(file) for file in files]
    first = planes[0]
    if len(planes) == 1 and first.shape[0] > 1:
        return first
    for file, plane in zip(files, planes, strict=True):
        if plane.shape[0] > 1:
            raise FinegrainError(
                f"{folder} is not a folder with one TIFF a band: {file.name} has {plane.shape[0]} bands. "
                "Choose one of its files."
            )
        if difference := _difference(first, plane):
            raise FinegrainError(
                f"{folder}: {file.name} and {files[0].name} differ in {difference}. "
                "Keep only the bands of one scan in the folder."
            )
    stated = tuple(plane.bands[0] for plane in planes if plane.bands)
    bands = stated if len(set(stated)) == len(files) else bands_in_names([_stem(file) for file in files])
    if bands and len(set(bands)) < len(bands):
        raise FinegrainError(f"{folder} has two files for one band. Keep only the bands of one scan in it.")
    calibration = tuple(plane.calibration[0] if plane.calibration else (1.0, 0.0) for plane in planes)
    return replace(
        first,
        data=JoinedBands(folder, [plane.data for plane in planes]),
        bands=bands,
        calibration=calibration if any(plane.calibration for plane in planes) else None,
    )


def _plane(file: Path) -> Stack:
    with reading(file):
        return tiff.read(file, Hints())


def _difference(first: Stack, other: Stack) -> str | None:
    if first.shape != other.shape:
        return "size"
    if not np.allclose(first.pixel_size_um or 0, other.pixel_size_um or 0, rtol=1e-3):
        return "pixel size"
    if first.signal != other.signal:
        return "kind of signal"
    return None


def _stem(file: Path) -> str:
    return file.stem.removesuffix(".ome")


def _natural_order(file: Path) -> list[str]:
    """Return a key that sorts files as a file manager does: band2 before band10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file.name.casefold())]
