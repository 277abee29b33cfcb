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
    """From the file's own XML or its companion's, less references to itself, whose name may be old."""
    root = _parsed(path, xml)
    own_uuid = root.get("UUID")
    if (elsewhere := root.find("{*}BinaryOnly")) is not None:
        name = PureWindowsPath(elsewhere.get("MetadataFile", "")).name
        if (companion := find_beside(path, name)) is None:
            raise FinegrainError(f"{path} keeps its description in {name}. Copy that to the same folder.")
        is_tiff = companion.suffix.lower() != ".ome" and companion.suffix.lower() != ".xml"
        root = _parsed(companion, str(tifffile.tiffcomment(companion)) if is_tiff else read_text(companion))
    references = [
        (data, each) for data in root.iterfind(".//{*}TiffData") for each in data.findall("{*}UUID")
    ]
    is_one_file = len({(each.text, each.get("FileName")) for _, each in references}) == 1
    for data, each in references:
        if (own_uuid and each.text == own_uuid) or (is_one_file and not own_uuid):
            data.remove(each)
    return root


def lies_in(root: Element, image_number: int, path: Path) -> bool:
    """Whether the file holds any plane of the image."""
    planes = root.findall("{*}Image")[image_number].findall(".//{*}TiffData")
    return any((each := data.find("{*}UUID")) is None or each.get("FileName") == path.name for data in planes)


def _parsed(path: Path, xml: str) -> Element:
    """Also checks the sizes, because tifffile makes a list of every plane that they claim."""
    root = ElementTree.fromstring(xml)
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        c, z, t, y, x = (int(pixels.get(f"Size{axis}", 1)) for axis in "CZTYX")
        check_shape(path, c * z * t, y, x)
        for planes in pixels.iterfind("{*}TiffData"):
            check_count(path, int(planes.get("PlaneCount", planes.get("NumPlanes", 0))), MAX_BANDS, "planes")
    return root


def image_names(root: Element) -> list[str]:
    return [image.get("Name", "") for image in root.iterfind("{*}Image")]


def described(stack: Stack, root: Element, image_number: int) -> Stack:
    image = root.findall("{*}Image")[image_number]
    pixels = image.findall("{*}Pixels")[0]
    names = [channel.get("Name") or channel.get("Fluor") for channel in pixels.iterfind("{*}Channel")]
    plane = pixels.find("{*}Plane")
    # A position with no unit is in the microscope's own reference frame.
    position = [None if plane is None else _length(plane, f"Position{axis}", None) for axis in "YX"]
    stack = replace(
        stack,
        bands=named_bands(names, stack.shape[0]),
        pixel_size_um=pixel_size(_length(pixels, "PhysicalSizeY"), _length(pixels, "PhysicalSizeX")),
        origin_um=pair(*position),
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
    """What tifffile needs to write the stack's OME-XML."""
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
        names = [b if isinstance(b, str) else repr(float(b)).removesuffix(".0") for b in stack.bands]
        fields["Channel"] = {"Name": names}
    if stack.pixel_size_um:
        fields |= _lengths("PhysicalSize", stack.pixel_size_um)
    if corner := _top_left_um(stack):
        fields["Plane"] = [_lengths("Position", corner)] * count
    # Not tifffile's random one, so that the same stack gives the same bytes.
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
