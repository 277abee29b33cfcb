"""Photothermal's PTIR Studio files, versions 4 and 5. Only the infrared amplitude is read."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...core.bands import Band
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from .choice import Hints, choose
from .hdf5 import dataset_cube, loaded, nodes, opened
from .lazy import JoinedBands
from .stage_grid import gridded
from .units import pair, pixel_size, wavenumbers

_AMPLITUDE_SIGNAL = re.compile(r"//zi/[^()]*/demods/\d+/r", re.IGNORECASE)
_OTHER_CHANNEL = re.compile(r"\bDC\b|raman|phase", re.IGNORECASE)

Measurement = tuple[str, Callable[[], Stack]]  # its label, and how to open it


def read(path: Path, hints: Hints) -> Stack:
    with opened(path) as file:
        measurements = list(_version_5(path, file) if "MEASUREMENTS" in file else _version_4(path, file))
        if not measurements:
            raise FinegrainError(
                f"{path} holds no infrared image. Choose a file with O-PTIR images or a cube."
            )
        repeats = Counter(label for label, _ in measurements)
        openers = {}
        for number, (label, open_stack) in enumerate(measurements, 1):
            distinct_label = label if repeats[label] == 1 else f"{label} ({number})"
            openers[distinct_label] = open_stack
        open_chosen = choose(path, openers, hints.variable)
        return open_chosen()


def _version_4(path: Path, file: Any) -> Iterator[Measurement]:
    for name, dataset in nodes(file):
        if re.fullmatch(r"Measurement_\d+/Channel_\d+/Raw_Data", name) and dataset.shape[0] > 1:
            channel = dataset.parent
            if _is_amplitude(channel) and not _number(channel.parent, "IsRaman"):
                yield _text(channel.parent, "Label") or name, partial(_point_spectra, path, dataset)


def _point_spectra(path: Path, dataset: Any) -> Stack:
    # The Range attributes can disagree with these two datasets, in direction and in value.
    measurement = dataset.parent.parent
    x, y = loaded(path, measurement["Position_Values"]).T[:2]
    bands = wavenumbers(loaded(path, measurement["Spectroscopic_Values"]).ravel())
    if bands and len(bands) != dataset.shape[1]:
        raise ValueError(f"it lists {len(bands)} wavenumbers for spectra of {dataset.shape[1]}")
    return gridded(path, dataset_cube(path, dataset, "xb"), x, y, bands, "other")


def _version_5(path: Path, file: Any) -> Iterator[Measurement]:
    fields: dict[tuple[Any, ...], list[Any]] = {}
    for group in file["MEASUREMENTS"].values():
        kind = _text(group, "TYPE")
        if not kind.startswith("OPTIR") or not _is_amplitude(group.get("Channel", group)):
            continue
        if kind in ("OPTIRHyperspectra", "OPTIRImageStack"):
            yield _text(group, "Label") or kind, partial(_cube, path, group)
        elif kind == "OPTIRImage":
            place = [_number(group, key) for key in ("PositionX", "PositionY", "ImageWidth", "ImageHeight")]
            fields.setdefault((group["DATA"].shape, *place), []).append(group)
    # Single-wavenumber images of one field are the bands of one stack. A repeated band starts another.
    for images in fields.values():
        passes: list[dict[float | None, Any]] = [{}]
        for image in sorted(images, key=lambda image: _number(image, "Timestamp") or 0):
            wavenumber = _number(image, "Wavenumber")
            if wavenumber in passes[-1]:
                passes.append({})
            passes[-1][wavenumber] = image
        for by_band in passes:
            yield "images", partial(_joined_images, path, by_band)


def _cube(path: Path, group: Any) -> Stack:
    cube = dataset_cube(path, group["DATA"], "byx")
    start = _number(group, "XStart")
    step = _number(group, "XIncrement")
    if _text(group, "TYPE") == "OPTIRImageStack":
        bands = _frame_wavenumbers(path, group, cube.shape[0])
    else:
        bands = wavenumbers(start + step * np.arange(cube.shape[0])) if start and step else None
    return _placed(cube, bands, group)


def _frame_wavenumbers(path: Path, group: Any, count: int) -> tuple[Band, ...] | None:
    """Return each frame's wavenumber. They are not evenly spaced, whatever XStart and XIncrement say."""
    for key in ("Wavenumber", "Wavenumbers"):
        if isinstance(group.get(key), h5py.Dataset):
            values = loaded(path, group[key])
        else:
            values = group.attrs.get(key, ())
        if np.size(values) == count:
            return wavenumbers(np.ravel(values))
    return None


def _joined_images(path: Path, by_band: dict[float | None, Any]) -> Stack:
    order = sorted(by_band, key=lambda band: band or 0)
    cube = JoinedBands(path, [dataset_cube(path, by_band[band]["DATA"], "yx") for band in order])
    bands = wavenumbers(band for band in order if band) if all(order) else None
    return _placed(cube, bands, by_band[order[0]])


def _placed(cube: Any, bands: tuple[Band, ...] | None, group: Any) -> Stack:
    """Return the stack with its pixel size and stage position.

    The file's extent runs from the first pixel's centre to the last's. Its position is the image's centre.
    """
    _, rows, cols = cube.shape
    height = _number(group, "ImageHeight")
    width = _number(group, "ImageWidth")
    size = None
    if height and width and min(rows, cols) > 1:
        size = pixel_size(height / (rows - 1), width / (cols - 1))
    origin = pair(_number(group, "PositionY"), _number(group, "PositionX"))
    return Stack(
        cube, bands, size, "other", origin_um=origin, origin_pixel=(rows / 2, cols / 2), stage_y_up=True
    )


def _is_amplitude(channel: Any) -> bool:
    if signal := _text(channel, "DataSignal"):
        return bool(_AMPLITUDE_SIGNAL.fullmatch(signal))
    return not _OTHER_CHANNEL.search(_text(channel, "Label"))


def _text(node: Any, key: str) -> str:
    value = node.attrs.get(key, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _number(node: Any, key: str) -> float | None:
    return float(np.ravel(node.attrs[key])[0]) if key in node.attrs else None
