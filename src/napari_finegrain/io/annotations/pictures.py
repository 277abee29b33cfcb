"""PNG and BMP annotations: integer labels, or colours with a legend."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, Image, ImageOps, PngImagePlugin

from ...core.arrays import Array
from ...core.classes import TissueClass
from ...core.errors import FinegrainError
from ..classes_table import find_classes, read_classes
from ..files import find_beside
from ..limits import MAX_INFLATION, check_holds, check_loadable, check_shape
from .legend import Classes, class_values, label_dtype, listed, name_key, values_for

BLACK = 0x000000
WHITE = 0xFFFFFF
TRANSPARENT = 1 << 24
BLOCK_ROWS = 1024


def read_picture(path: Path, classes: Classes | None) -> Array:
    with _opened(path) as image:
        if image.mode == "P":
            return from_palette(path, np.array(image), _palette(image), classes)
        if image.mode in ("RGB", "RGBA", "LA"):
            coloured = image.convert("RGBA") if image.mode == "LA" else image
            return from_colours(path, np.asarray(coloured), classes)
        if image.mode == "1":
            return np.array(image).astype(np.uint8)
        return np.array(image)


def read_mask(path: Path) -> Array:
    with _opened(path) as image:
        if image.mode == "P":
            return mask_from_palette(np.array(image), _palette(image))
        if image.mode in ("RGB", "RGBA", "LA"):
            return mask_from_colours(np.asarray(image.convert("RGBA")))
        return np.array(image)


def mask_from_palette(indices: Array, palette: Array) -> Array:
    """Return a mask from the pixels of a palette image."""
    # Fiji's inverting LUT shows a mask black on white, and leaves its values as they are.
    white_to_black = np.arange(255, -1, -1)[:, None]
    is_inverting = len(palette) == 256 and (palette[:, :3] == white_to_black).all()
    return indices if is_inverting else mask_from_colours(palette[indices])


def mask_from_colours(pixels: Array) -> Array:
    """Return the brightness of (row, col, RGB or RGBA) pixels, as a mask.

    Transparent pixels are outside it. So are white ones, if the picture has any colour.
    """
    colours = pixels[..., :3]
    brightness = colours.max(axis=-1)
    darkest = colours.min(axis=-1)
    inside = pixels[..., 3] > 0 if pixels.shape[-1] == 4 else np.ones(brightness.shape, bool)
    if not inside.all() and not brightness[inside].any():
        # The mask is black on a clear background.
        return np.asarray(inside)
    if (brightness != darkest)[inside].any():
        inside &= darkest < 255
    return np.asarray(brightness * inside)


def from_colours(path: Path, pixels: Array, classes: Classes | None) -> Array:
    """Return a label map from (row, col, RGB or RGBA) pixels.

    Black, white and transparent are unlabelled unless they are in the legend.
    """
    blocks = [slice(top, top + BLOCK_ROWS) for top in range(0, len(pixels), BLOCK_ROWS)]
    present = np.zeros(TRANSPARENT + 1, bool)
    for block in blocks:
        present[_packed(pixels[block])] = True
    used = np.flatnonzero(present)
    legend = {BLACK: 0, WHITE: 0, TRANSPARENT: 0} | _legend(path, classes)
    is_grey = ((used & WHITE) == (used & 0xFF) * 0x010101).all()
    if is_grey and not any(legend.get(colour) for colour in used.tolist()):
        # These are integer labels that were saved as grey RGB.
        legend = {colour: colour & 0xFF for colour in used.tolist()}
    if unknown := [f"#{colour:06x}" for colour in used.tolist() if colour not in legend]:
        raise FinegrainError(
            f"{path} has colours that no class has: {listed(unknown, 6)}. Give each class its colour in "
            "classes.csv, and paint with hard edges, without anti-aliasing."
        )
    lookup = np.zeros(TRANSPARENT + 1, label_dtype(path, max(legend.values())))
    lookup[list(legend)] = list(legend.values())
    return np.concatenate([lookup[_packed(pixels[block])] for block in blocks])


def _opened(path: Path) -> Image.Image:
    # Image.open would refuse a whole slide: its own limit is far below ours.
    opener = PngImagePlugin.PngImageFile if path.suffix.lower() == ".png" else BmpImagePlugin.BmpImageFile
    with opener(path) as image:
        check_shape(path, 1, image.height, image.width)
        check_loadable(path, image.size, len(image.getbands()))
        check_holds(path, image.height * image.width // 8 // MAX_INFLATION)
        image.verify()  # Decoding alone skips the checksums.
    image = opener(path)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _packed(pixels: Array) -> Array:
    """Return each pixel's colour as the number 0xRRGGBB, or as `TRANSPARENT`."""
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    colours = red << 16 | green << 8 | blue
    return np.where(pixels[..., 3] == 0, TRANSPARENT, colours) if pixels.shape[-1] == 4 else colours


def _palette(image: Image.Image) -> Array:
    swatches = image.crop((0, 0, 256, 1))
    swatches.putdata(range(256))
    return np.asarray(swatches.convert("RGBA")).reshape(256, 4)


def from_palette(path: Path, indices: Array, palette: Array, classes: Classes | None) -> Array:
    """Return a label map from the pixels of a palette image.

    The colours count if the legend has them all. Otherwise the palette only tints integer labels.
    """
    present = np.zeros(len(palette), bool)
    present[indices] = True
    used = np.flatnonzero(present).tolist()
    colours = _packed(palette).tolist()
    legend = _legend(path, classes)
    matched = {index: legend[colours[index]] for index in used if colours[index] in legend}
    if all(index == value for index, value in matched.items()) and (not matched or 0 in used):
        return indices
    lookup = np.zeros(len(palette), label_dtype(path, max(legend.values())))
    lookup[used] = from_colours(path, palette[None, used], classes)[0]
    labels: Array = lookup[indices]
    return labels


def _legend(path: Path, classes: Classes | None) -> dict[int, int]:
    """Return the class value of each colour, from a legend beside the picture, or else from the classes."""
    table = find_beside(path, f"{path.stem}.legend.csv", "legend.csv")
    entries: Sequence[TissueClass] = [entry for entry in classes or () if isinstance(entry, TissueClass)]
    if table is None and not entries:
        table = find_classes(path)
    if table is not None:
        entries = read_classes(table)
    colours = [int(entry.colour[1:7], 16) for entry in entries]
    if classes is None or table is None:
        values = {entry.name: entry.value for entry in entries}
    else:
        known = {name_key(name) for name in class_values(classes)}
        known_names = [entry.name for entry in entries if name_key(entry.name) in known]
        values = values_for(table, known_names, classes)
    # A colour that two classes share identifies neither.
    return {
        colour: values[entry.name]
        for colour, entry in zip(colours, entries, strict=True)
        if colours.count(colour) == 1 and entry.name in values
    }
