"""The OME-XML of a TIFF: what an image's description says, and the description of one that we write."""

from dataclasses import replace
from pathlib import Path
from typing import cast, get_args
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ...core.bands import parse_band
from ...scan.stack import Signal, Stack
from ..limits import MAX_BANDS, check_count, check_shape
from .units import named_bands, pair, pixel_size, signal_named, to_um

SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
# OME has no field for the kind of signal, nor for the pixel that a stage position marks.
OUR_NAMESPACE = "napari-finegrain/stack"
PIXEL_TYPES = {"float32": "float", "float64": "double"}


def parse(path: Path, xml: str) -> Element:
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
    names = [channel.get("Name") for channel in pixels.iterfind("{*}Channel")]
    plane = pixels.find("{*}Plane")
    stack = replace(
        stack,
        bands=named_bands(names, stack.shape[0]),
        pixel_size_um=pixel_size(_length(pixels, "PhysicalSizeY"), _length(pixels, "PhysicalSizeX")),
        origin_um=None if plane is None else pair(_length(plane, "PositionY"), _length(plane, "PositionX")),
        signal=signal_named(image.findtext("{*}Description") or ""),
    )
    entries = root.iterfind(f".//{{*}}MapAnnotation[@Namespace='{OUR_NAMESPACE}']/{{*}}Value/{{*}}M")
    ours = {entry.get("K"): entry.text or "" for entry in entries}
    if ours.get("signal") not in get_args(Signal):
        return stack
    if len(names) == stack.shape[0] and all(names):
        stack = replace(stack, bands=tuple(parse_band(name or "") for name in names))
    return replace(
        stack,
        signal=cast(Signal, ours["signal"]),
        origin_um=_numbers(ours["origin_um"]) if "origin_um" in ours else None,
        origin_pixel=_numbers(ours["origin_pixel"]),
        stage_y_up=ours["stage_y"] == "up",
    )


def description(stack: Stack, dtype_name: str, name: str) -> str:
    """With no UUID and no date, so that the same stack gives the same bytes."""
    bands, rows, cols = stack.shape
    root = Element("OME", xmlns=SCHEMA, Creator="napari-finegrain")
    image = SubElement(root, "Image", ID="Image:0", Name=name)
    pixels = SubElement(image, "Pixels", ID="Pixels:0", DimensionOrder="XYCZT")
    pixels.set("Type", PIXEL_TYPES.get(dtype_name, dtype_name))
    for axis, size in zip("XYCZT", (cols, rows, bands, 1, 1), strict=True):
        pixels.set(f"Size{axis}", str(size))
    if stack.pixel_size_um:
        _set_lengths(pixels, "PhysicalSize", stack.pixel_size_um)
    for number in range(bands):
        channel = SubElement(pixels, "Channel", ID=f"Channel:0:{number}", SamplesPerPixel="1")
        if stack.bands:
            band = stack.bands[number]
            channel.set("Name", band if isinstance(band, str) else repr(float(band)).removesuffix(".0"))
    SubElement(pixels, "TiffData", IFD="0", PlaneCount=str(bands))
    if corner := _top_left_um(stack):
        for number in range(bands):
            _set_lengths(
                SubElement(pixels, "Plane", TheC=str(number), TheZ="0", TheT="0"), "Position", corner
            )
    SubElement(image, "AnnotationRef", ID="Annotation:0")
    annotations = SubElement(root, "StructuredAnnotations")
    annotation = SubElement(annotations, "MapAnnotation", ID="Annotation:0", Namespace=OUR_NAMESPACE)
    entries = SubElement(annotation, "Value")
    SubElement(entries, "M", K="signal").text = stack.signal
    SubElement(entries, "M", K="stage_y").text = "up" if stack.stage_y_up else "down"
    for key, point in (("origin_um", stack.origin_um), ("origin_pixel", stack.origin_pixel)):
        if point:
            SubElement(entries, "M", K=key).text = f"{float(point[0])} {float(point[1])}"
    return f'<?xml version="1.0" encoding="UTF-8"?>{ElementTree.tostring(root, "us-ascii").decode()}'


def _top_left_um(stack: Stack) -> tuple[float, float] | None:
    if stack.origin_um is None or stack.pixel_size_um is None:
        return None
    (y, x), (row, col), (height, width) = stack.origin_um, stack.origin_pixel, stack.pixel_size_um
    return y + row * height * (1 if stack.stage_y_up else -1), x - col * width


def _length(element: Element, name: str) -> float | None:
    return to_um(element.get(name), element.get(f"{name}Unit", "µm"))


def _set_lengths(element: Element, name: str, lengths: tuple[float, float]) -> None:
    for axis, length in zip("YX", lengths, strict=True):
        element.set(f"{name}{axis}", str(float(length)))
        element.set(f"{name}{axis}Unit", "µm")


def _numbers(text: str) -> tuple[float, float]:
    y, x = map(float, text.split())
    return y, x
