"""The OME-XML of a TIFF: what an image's description says, and the description of one that we write."""

import uuid
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, cast, get_args
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from ...core.bands import parse_band
from ...core.errors import FinegrainError
from ...scan.stack import Signal, Stack
from ...scan.stage import stage_of
from ..files import find_beside, read_text
from ..limits import MAX_BANDS, check_count, check_shape
from .metadata import with_signal_checked
from .units import named_bands, pair, pixel_size, signal_described, to_um

# OME has no field for the kind of signal, nor for the pixel that a stage position marks.
OUR_NAMESPACE = "napari-finegrain/stack"


def description_of(path: Path, xml: str) -> Element:
    """Return the OME description, from the file's own XML or from its companion's.

    The file's references to itself are removed, since it may have been renamed.
    """
    root = _parsed(path, xml)
    file_uuid = root.get("UUID")
    elsewhere = root.find("{*}BinaryOnly")
    if elsewhere is not None:
        name = PureWindowsPath(elsewhere.get("MetadataFile", "")).name
        companion = find_beside(path, name)
        if companion is None:
            raise FinegrainError(f"{path} keeps its description in {name}. Copy that to the same folder.")
        is_text = companion.suffix.lower() in (".ome", ".xml")
        companion_xml = read_text(companion) if is_text else str(tifffile.tiffcomment(companion))
        root = _parsed(companion, companion_xml)
    references = [
        (planes, reference)
        for planes in root.iterfind(".//{*}TiffData")
        for reference in planes.findall("{*}UUID")
    ]
    is_one_file = len({(reference.text, reference.get("FileName")) for _, reference in references}) == 1
    for planes, reference in references:
        is_to_itself = reference.text == file_uuid if file_uuid else is_one_file
        if is_to_itself:
            planes.remove(reference)
    return root


def lies_in(root: Element, image_number: int, path: Path) -> bool:
    """Return whether the file holds any plane of the image."""
    image = root.findall("{*}Image")[image_number]
    references = [planes.find("{*}UUID") for planes in image.findall(".//{*}TiffData")]
    return any(reference is None or reference.get("FileName") == path.name for reference in references)


def _parsed(path: Path, xml: str) -> Element:
    """Parse the XML and check its sizes, because tifffile makes a list of every plane that they claim."""
    root = ElementTree.fromstring(xml)
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        channels, depth, times, rows, cols = (int(pixels.get(f"Size{axis}", 1)) for axis in "CZTYX")
        check_shape(path, channels * depth * times, rows, cols)
        for planes in pixels.iterfind("{*}TiffData"):
            plane_count = int(planes.get("PlaneCount", planes.get("NumPlanes", 0)))
            check_count(path, plane_count, MAX_BANDS, "planes")
    return root


def image_names(root: Element) -> list[str]:
    return [image.get("Name", "") for image in root.iterfind("{*}Image")]


def described(stack: Stack, root: Element, image_number: int) -> Stack:
    image = root.findall("{*}Image")[image_number]
    pixels = image.findall("{*}Pixels")[0]
    names = [channel.get("Name") or channel.get("Fluor") for channel in pixels.iterfind("{*}Channel")]
    plane = pixels.find("{*}Plane")
    origin = None
    if plane is not None:
        # A position with no unit is in the microscope's own reference frame.
        origin = pair(_length(plane, "PositionY", None), _length(plane, "PositionX", None))
    stack = replace(
        stack,
        bands=named_bands(names, stack.shape[0]),
        pixel_size_um=pixel_size(_length(pixels, "PhysicalSizeY"), _length(pixels, "PhysicalSizeX")),
        origin_um=origin,
        signal=signal_described(image.findtext("{*}Description") or ""),
    )
    entries = root.iterfind(f".//{{*}}MapAnnotation[@Namespace='{OUR_NAMESPACE}']/{{*}}Value/{{*}}M")
    ours = {entry.get("K"): entry.text or "" for entry in entries}
    if ours.get("signal") not in get_args(Signal):
        return with_signal_checked(stack)
    if len(names) == stack.shape[0] and all(names):
        stack = replace(stack, bands=tuple(parse_band(name or "") for name in names))
    return replace(
        stack,
        signal=cast(Signal, ours["signal"]),
        origin_um=_numbers(ours["origin_um"]) if "origin_um" in ours else None,
        origin_pixel=_numbers(ours["origin_pixel"]),
        stage_y_up=ours["stage_y"] == "up",
        stage_turn_degrees=float(ours.get("stage_turn_degrees", 0)),
    )


def metadata(stack: Stack, name: str) -> dict[str, Any]:
    """Return what tifffile needs to write the stack's OME-XML."""
    count = stack.shape[0]
    ours = {"signal": stack.signal, "stage_y": "up" if stack.stage_y_up else "down"}
    for key, point in (("origin_um", stack.origin_um), ("origin_pixel", stack.origin_pixel)):
        if point:
            ours[key] = f"{float(point[0])} {float(point[1])}"
    if stack.stage_turn_degrees:
        ours["stage_turn_degrees"] = str(stack.stage_turn_degrees)
    fields: dict[str, Any] = {
        "axes": "CYX",
        "Creator": "napari-finegrain",
        "Name": name,
        "MapAnnotation": {"Namespace": OUR_NAMESPACE, **ours},
    }
    if stack.bands:
        names = [
            band if isinstance(band, str) else repr(float(band)).removesuffix(".0") for band in stack.bands
        ]
        fields["Channel"] = {"Name": names}
    if stack.pixel_size_um:
        fields |= _lengths("PhysicalSize", stack.pixel_size_um)
    if corner := _top_left_um(stack):
        fields["Plane"] = [_lengths("Position", corner)] * count
    # tifffile's own UUID is random, and the same stack should give the same bytes.
    return fields | {"UUID": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{stack.shape}{fields}"))}


def _top_left_um(stack: Stack) -> tuple[float, float] | None:
    if stack.origin_um is None or stack.pixel_size_um is None:
        return None
    y, x = stage_of(stack).shift.tolist()
    return y, x


def _length(element: Element, name: str, default_unit: str | None = "µm") -> float | None:
    return to_um(element.get(name), element.get(f"{name}Unit", default_unit))


def _lengths(name: str, lengths: tuple[float, float]) -> dict[str, float | str]:
    y, x = map(float, lengths)
    return {f"{name}Y": y, f"{name}YUnit": "µm", f"{name}X": x, f"{name}XUnit": "µm"}


def _numbers(text: str) -> tuple[float, float]:
    y, x = map(float, text.split())
    return y, x
