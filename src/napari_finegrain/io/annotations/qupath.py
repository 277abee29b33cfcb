"""QuPath's GeoJSON."""

import gzip
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import FinegrainError
from ..limits import MAX_DRAWING_BYTES, check_count
from .drawing import ERASED, Region
from .legend import Classes, class_values, erases, name_key

# Cells, other detections and the grid of a microarray are not tissue classes.
_NOT_ANNOTATIONS = ("cell", "detection", "tile", "tmacore", "root")
_VISIBLE_JSON = re.compile(r"(^|/)[^./][^/]*json$")


def read_regions(path: Path, classes: Classes | None) -> list[Region]:
    """Return the areas that have a class. One with only a name counts if that name is a class."""
    features = list(_features(path, json.loads(_unpacked(path))))
    annotations = [feature for feature in features if not _is_detection(feature)]
    geometries = [feature.get("geometry") or {} for feature in annotations]
    planes = [geometry.get("plane") or {} for geometry in geometries]
    if len({(plane.get("z", 0), plane.get("t", 0)) for plane in planes}) > 1:
        raise FinegrainError(f"{path} has annotations on several focal planes or time points. Export one's.")
    areas = [
        (feature.get("properties") or {}, polygon)
        for feature in annotations
        for polygon in _polygons(feature.get("geometry"))
    ]
    known = {name_key(name) for name in class_values(classes or ())}
    names_are_classes = classes is None and not any(_class_name(properties) for properties, _ in areas)
    regions = []
    for properties, polygon in areas:
        name = _class_name(properties)
        title = str(properties.get("name") or "").strip()
        if not name and (names_are_classes or name_key(title) in known):
            name = title
        is_ignored = name.endswith("*") and name_key(name) not in known
        if name and (not is_ignored or erases(name)):
            rings = [np.array(ring, float)[:, :2] for ring in polygon if len(ring) > 2]
            regions.append(Region(ERASED if is_ignored else name, rings))
    if features and not any(region.name for region in regions) and classes is not None:
        raise FinegrainError(
            f"{path} has no annotated area with a class. In QuPath, set a class on each annotation "
            "(points, lines and cells are skipped), and export again."
        )
    return regions


def _unpacked(path: Path) -> bytes:
    """Return the GeoJSON's bytes. QuPath's export can be compressed, with gzip or as a zip file."""
    check_count(path, path.stat().st_size, MAX_DRAWING_BYTES, "bytes")
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _VISIBLE_JSON.search(member.filename)]
            if len(members) != 1:
                raise FinegrainError(f"{path} holds {len(members)} GeoJSON files. Unpack it, and choose one.")
            check_count(path, members[0].file_size, MAX_DRAWING_BYTES, "bytes")
            return archive.read(members[0])
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = bytearray()
    with gzip.open(path) as file:
        while block := file.read(2**24):
            content += block
            check_count(path, len(content), MAX_DRAWING_BYTES, "bytes")
    return bytes(content)


def _features(path: Path, node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for child in node:
            yield from _features(path, child)
    elif isinstance(node, dict) and "features" in node:
        yield from _features(path, node["features"])
    elif isinstance(node, dict) and "geometry" in node:
        yield node
        properties = node.get("properties") or {}
        yield from _features(path, properties.get("childObjects", []))
    else:
        raise FinegrainError(f"{path} holds no GeoJSON features. In QuPath, use Export objects as GeoJSON.")


def _is_detection(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    # QuPath 0.2 gave the kind as the id, such as PathCellObject, and 0.3 as object_type.
    kind = str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))
    return kind.lower().removeprefix("path").removesuffix("object").replace("_", "") in _NOT_ANNOTATIONS


def _class_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification") or ""
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names") or ""
    if isinstance(classification, list):
        return ": ".join(classification).strip()
    return str(classification).strip()


def _polygons(geometry: dict[str, Any] | None) -> Iterator[Any]:
    if geometry is None:
        return
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _polygons(part)
    elif kind in ("Polygon", "MultiPolygon"):
        polygons = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
        yield from (rings for rings in polygons if rings and len(rings[0]) > 2)
    elif kind not in ("Point", "MultiPoint", "LineString", "MultiLineString"):
        raise ValueError(f"{kind!r} is no kind of geometry")
