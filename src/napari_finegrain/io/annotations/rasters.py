"""Annotations that are images: integer labels, one-hot planes, ENVI classes, a mask for each class."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError, MissingDetailError
from ...scan.stack import Stack
from ..files import reading, visible_files
from ..images import IMAGE_SUFFIXES, read_stack
from ..images.band_names import distinct_parts
from ..images.formats import TIFF_SUFFIXES, identify
from ..limits import MAX_CLASSES, check_count, check_loadable
from .legend import Classes, class_values, erases, in_order, label_dtype, listed, name_key, values_for
from .napari_shapes import class_in_file_name
from .pictures import (
    from_colours,
    from_palette,
    mask_from_colours,
    mask_from_palette,
    read_mask,
    read_picture,
)

PICTURE_SUFFIXES = (".png", ".bmp")
BLOCK_PIXELS = 2**22


def read_raster(path: Path, classes: Classes | None) -> Array:
    if _is_mask_folder(path):
        return _from_masks(path, classes)
    if path.suffix.lower() in PICTURE_SUFFIXES:
        labels = _whole_numbers(path, read_picture(path, classes))
    elif path.suffix.lower() in (".jpg", ".jpeg"):
        raise FinegrainError(
            f"{path} is a JPEG, which blurs labels into one another. Save the original as PNG."
        )
    else:
        labels = _from_image(path, classes)
    used = _used_values(labels)
    check_count(path, len(used), MAX_CLASSES, "classes")
    if classes is None:
        return labels
    if unknown := sorted(set(used) - set(class_values(classes).values())):
        raise FinegrainError(
            f"{path} has values that are no class: {listed(unknown)}. "
            "Add them to classes.csv, or set those pixels to 0 (unlabelled)."
        )
    return labels


def raster_class_names(path: Path) -> list[str]:
    if _is_mask_folder(path):
        return sorted(set(_mask_names(path, None).values()), key=str.casefold)
    if path.suffix.lower() in TIFF_SUFFIXES:
        return in_order(name for name in _plane_names(_image(path)) if not _is_no_class(name, None))
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return []
    reader, _ = identify(path)
    if reader != "envi":
        return []
    from ..images.envi import class_names

    return class_names(path)[1:]  # The first is "Unclassified".


def _image(path: Path) -> Stack:
    try:
        return read_stack(path)
    except MissingDetailError as error:
        if "variable" not in error.details:
            raise FinegrainError(f"{path} has several time points or focal planes. Export one.") from error
    try:
        return read_stack(path, variable="labels")
    except MissingDetailError as error:
        raise FinegrainError(f"{path} holds several images. Name the annotation 'labels'.") from error


def _palette_of(path: Path) -> Array | None:
    from ..images.tiff import palette

    return palette(path) if path.suffix.lower() in TIFF_SUFFIXES else None


def _plane_names(stack: Stack) -> list[str]:
    names = [band for band in stack.bands or () if isinstance(band, str)]
    is_colour = [name.casefold() for name in names[:3]] in (["red", "green", "blue"], ["r", "g", "b"])
    return names if 1 < len(names) == stack.shape[0] and not is_colour else []


def _is_no_class(name: str, classes: Classes | None) -> bool:
    """Return whether this is QuPath's background plane, or a class that it stars to be ignored."""
    is_known = name_key(name) in map(name_key, class_values(classes or ()))
    return not is_known and (name.endswith("*") or name_key(name) == "background")


def _from_named_planes(path: Path, names: list[str], planes: Array, classes: Classes | None) -> Array:
    values = values_for(path, (name for name in names if not _is_no_class(name, classes)), classes)
    if not values:
        return np.zeros(planes.shape[1:], np.uint8)
    masks = ((path, values[name], plane) for name, plane in zip(names, planes, strict=True) if name in values)
    labels = _merged(path, masks, max(values.values()))
    for name, plane in zip(names, planes, strict=True):
        if name not in values and erases(name):
            labels[plane != 0] = 0
    return labels


def _from_image(path: Path, classes: Classes | None) -> Array:
    stack = _image(path)
    check_loadable(path, stack.shape, stack.data.dtype.itemsize)
    planes = np.asarray(stack.data)
    if len(planes) == 1:
        labels = _whole_numbers(path, planes[0])
        if (palette := _palette_of(path)) is not None:
            return from_palette(path, labels, palette, classes)
        names = raster_class_names(path)
        return _renumbered(path, labels, names, classes) if names and classes is not None else labels
    check_count(path, len(planes), MAX_CLASSES, "classes")
    if names := _plane_names(stack):
        return _from_named_planes(path, names, planes, classes)
    is_colour = len(planes) in (3, 4) and planes.dtype == np.uint8 and planes.max() > 1
    if is_colour and path.suffix.lower() in TIFF_SUFFIXES:
        return from_colours(path, planes.transpose(1, 2, 0), classes)
    values = list(range(1, len(planes) + 1))
    if classes is not None:
        values = list(class_values(classes).values())
        if len(values) != len(planes):
            raise FinegrainError(
                f"{path} has {len(planes)} planes for {len(values)} classes. "
                "Save one plane for each class, in their order, or one image of class values."
            )
    masks = ((path, value, plane) for value, plane in zip(values, planes, strict=True))
    return _merged(path, masks, max(values))


def _renumbered(path: Path, labels: Array, names: list[str], classes: Classes) -> Array:
    """Return the labels with the values of `classes`, in place of a classification file's own numbers."""
    used = _used_values(labels)
    if used and used[-1] > len(names):
        raise FinegrainError(
            f"{path} has the value {used[-1]}, and names {len(names)} classes. Export it again."
        )
    values = values_for(path, (names[number - 1] for number in used), classes)
    lookup = np.zeros(len(names) + 1, label_dtype(path, max(values.values(), default=0)))
    lookup[used] = [values[names[number - 1]] for number in used]
    renumbered: Array = lookup[labels]
    return renumbered


def _is_mask_folder(path: Path) -> bool:
    return path.is_dir() and path.suffix.lower() not in IMAGE_SUFFIXES


def _mask_names(folder: Path, classes: Classes | None) -> dict[Path, str]:
    files = [
        file for file in visible_files(folder) if file.suffix.lower() in PICTURE_SUFFIXES + TIFF_SUFFIXES
    ]
    if not files:
        raise FinegrainError(
            f"{folder} holds no masks. Put one PNG for each class in it, named after the class."
        )
    # Without known classes, `core1_tumour` and `core1_stroma` are tumour and stroma.
    short_names = distinct_parts([file.stem for file in files])
    return {
        file: class_in_file_name(file, classes) or name for file, name in zip(files, short_names, strict=True)
    }


def _from_masks(folder: Path, classes: Classes | None) -> Array:
    names = _mask_names(folder, classes)
    values = values_for(folder, names.values(), classes)
    masks = ((file, values[name], _mask(file)) for file, name in names.items())
    return _merged(folder, masks, max(values.values()))


def _mask(file: Path) -> Array:
    with reading(file):
        if file.suffix.lower() in PICTURE_SUFFIXES:
            return read_mask(file)
        stack = read_stack(file)
        check_loadable(file, stack.shape, stack.data.dtype.itemsize)
        planes = np.asarray(stack.data[:4])
        if (palette := _palette_of(file)) is not None:
            return mask_from_palette(_whole_numbers(file, planes[0]), palette)
        if len(planes) > 2 and planes.dtype == np.uint8:
            return mask_from_colours(planes.transpose(1, 2, 0))
        return np.asarray(np.nan_to_num(planes[:3]).max(axis=0))


def _merged(path: Path, masks: Iterable[tuple[Path, int, Array]], highest: int) -> Array:
    """Return one label map from a binary mask for each class. A pixel in none of them is unlabelled."""
    labels = None
    for source, value, mask in masks:
        if labels is None:
            labels = np.zeros(mask.shape, label_dtype(path, highest))
        if mask.shape != labels.shape:
            raise FinegrainError(
                f"{source} is {mask.shape} pixels, and other masks {labels.shape}. Use one size."
            )
        inside = mask != 0
        if (mask[inside] != mask.max()).any():
            raise FinegrainError(
                f"{source} is neither one image of class values nor a binary mask for each class. "
                "Check that it is the annotation, and that each mask has only 0 and one other value."
            )
        beneath = labels[inside]
        if shared := np.count_nonzero((beneath != 0) & (beneath != value)):
            raise FinegrainError(
                f"{source} puts {shared:,} pixels in a second class. Give each pixel one class."
            )
        labels[inside] = value
    assert labels is not None
    return labels


def _whole_numbers(path: Path, values: Array) -> Array:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
    if values.min() < 0 or (values.dtype.kind == "f" and (values != np.floor(values)).any()):
        raise FinegrainError(
            f"{path} has negative or fractional values. Use 0 for unlabelled, and whole numbers for classes."
        )
    return values.astype(label_dtype(path, values.max()))


def _used_values(labels: Array) -> list[int]:
    present = np.zeros(2**16, bool)
    step = max(1, BLOCK_PIXELS // labels.shape[1])
    for top in range(0, len(labels), step):
        present[labels[top : top + step]] = True
    return [value for value in np.flatnonzero(present).tolist() if value]
