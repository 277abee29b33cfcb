"""OME-Zarr 0.4 to 0.6, at full resolution."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..limits import check_loadable
from .choice import Hints, choose
from .lazy import LazyCube
from .metadata import check_is_bands, oriented
from .units import named_bands, pair, pixel_size, to_um
from .variables import cube_axis, cube_shape, upright


def read(path: Path, hints: Hints) -> Stack:
    root = zarr.open(LocalStore(path.absolute(), read_only=True), mode="r")
    groups: dict[str, Any] = {"": root}
    if isinstance(root, zarr.Group) and "multiscales" not in _metadata(root):
        # bioformats2raw puts each image in a group of its own.
        groups = dict(root.groups())
    images = {name: group for name, group in groups.items() if "multiscales" in _metadata(group)}
    group = choose(path, images, hints.variable)
    metadata = _metadata(group)
    pyramid = metadata["multiscales"][0]
    level = pyramid["datasets"][0]
    array = _checked_array(path, group[level["path"]])
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in _axes(pyramid, level)]
    names = [axis["name"].lower() for axis in axes]
    letters = "".join(cube_axis(name, size) for name, size in zip(names, array.shape, strict=True))
    if sorted(letters.replace("-", "")) not in (["x", "y"], ["b", "x", "y"]):
        raise FinegrainError(
            f"{path} has the axes {', '.join(names)}, of sizes {array.shape}. "
            "Export one time point and one focal plane, with only bands, rows and columns."
        )
    cube = _ZarrCube(path, array, letters)
    for axis, name, size in zip(axes, names, array.shape, strict=True):
        if name == "t" or axis.get("type") == "time":
            check_is_bands(path, "time points", size, hints)
    # From 0.6, the pyramid's own transformations lead on to other coordinate systems.
    overall = [] if "coordinateSystems" in pyramid else pyramid.get("coordinateTransformations", [])
    scale, shift = _transform(path, [*level.get("coordinateTransformations", []), *overall])

    def in_um(values: Array | None, letter: str) -> float | None:
        if values is None:
            return None
        index = letters.index(letter)
        return to_um(values[index], axes[index].get("unit"))

    labels = [channel.get("label") for channel in metadata.get("omero", {}).get("channels", [])]
    height = in_um(scale, "y") or 0
    width = in_um(scale, "x") or 0
    origin = pair(in_um(shift, "y"), in_um(shift, "x"))
    stack = Stack(cube, named_bands(labels, cube.shape[0]), pixel_size(abs(height), abs(width)), path=path)
    if origin:
        # The translation marks the first pixel's centre.
        col = cube.shape[2] - 0.5 if width < 0 else 0.5
        stack = replace(stack, origin_um=origin, origin_pixel=(0.5, col), stage_y_up=height < 0)
    return oriented(stack, "flip-x") if width < 0 else stack


def _axes(pyramid: dict[str, Any], level: dict[str, Any]) -> Any:
    if "coordinateSystems" not in pyramid:
        return pyramid.get("axes", "tczyx")
    systems = {system["name"]: system["axes"] for system in pyramid["coordinateSystems"]}
    output = level["coordinateTransformations"][0].get("output")
    output_name = output.get("name") if isinstance(output, dict) else output
    if axes := systems.get(output_name):
        return axes
    return next(iter(systems.values()))


class _ZarrCube(LazyCube):
    def __init__(self, path: Path, array: Any, axes: str) -> None:
        super().__init__(path, cube_shape(array.shape, axes), array.dtype)
        self._array = array
        self._axes = axes

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        keys = {"b": np.array(bands), "y": rows, "x": cols, "-": slice(1)}
        stored_key = tuple(keys[axis] for axis in self._axes)
        return upright(self._array.oindex[stored_key], self._axes)


class _BloscStore(LocalStore):
    """This store refuses a chunk that was cut short.

    Blosc trusts the length in a chunk's header, and would read past the end.
    """

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        is_metadata = key.endswith((".json", ".zarray", ".zattrs", ".zgroup"))
        if chunk is not None and byte_range is None and not is_metadata:
            header = chunk[:16].to_bytes()
            stated_length = int.from_bytes(header[12:], "little")
            if not 16 <= stated_length <= len(chunk):
                raise EOFError(f"the chunk {key} is cut short")
        return chunk


def _metadata(node: Any) -> dict[str, Any]:
    attributes = dict(node.attrs)
    return dict(attributes.get("ome", attributes))


def _checked_array(path: Path, array: Any) -> Any:
    stored = array.metadata.to_dict()
    codecs = json.dumps([stored.get(key) for key in ("filters", "compressor", "codecs")], default=str).lower()
    if "pickle" in codecs:
        raise FinegrainError(f"{path} holds pickled objects, which are unsafe. Export plain numbers.")
    check_loadable(path, array.shards or array.chunks, array.dtype.itemsize)
    if "blosc" in codecs and not array.shards:
        return zarr.open_array(_BloscStore(path.absolute(), read_only=True), path=array.path, mode="r")
    return array


def _transform(path: Path, steps: list[dict[str, Any]]) -> tuple[Array | None, Array | None]:
    """Return the overall scale and translation of each axis. Either is None if no step gives one."""
    scale = None
    shift = None
    # A step may be a sequence of steps.
    single_steps = [inner for outer in steps for inner in outer.get("transformations", [outer])]
    for step in single_steps:
        if step["type"] == "scale":
            factors = np.array(step["scale"], float)
            scale = factors if scale is None else scale * factors
            shift = None if shift is None else shift * factors
        elif step["type"] == "translation":
            shift = np.array(step["translation"], float) + (0 if shift is None else shift)
        elif step["type"] != "identity":
            raise FinegrainError(
                f"{path} places its pixels by a transformation of type {step['type']}. Export it resampled, "
                "with only a scale and a translation."
            )
    return scale, shift
