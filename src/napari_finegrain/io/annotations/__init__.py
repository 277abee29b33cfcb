"""Reading any kind of annotation as a label map, in which 0 is unlabelled."""

import math
from pathlib import Path

import numpy as np

from ...core.affine import mapped
from ...core.arrays import Array
from ...core.errors import FinegrainError
from ..files import check_present, reading
from ..limits import check_loadable
from . import napari_shapes, qupath
from .drawing import Region, draw
from .legend import Classes, in_order
from .napari_shapes import rasterise_shapes
from .rasters import raster_class_names, read_raster

__all__ = ["annotation_class_names", "is_drawn", "rasterise_shapes", "read_labels", "read_outlines"]

_REGION_READERS = {
    **dict.fromkeys((".geojson", ".json", ".gz", ".zip"), qupath.read_regions),
    ".csv": napari_shapes.read_regions,
}


def read_labels(
    path: str | Path,
    shape: tuple[int, int] | None = None,
    classes: Classes | None = None,
    *,
    scale: float | None = None,
) -> Array:
    """Read any kind of annotation as a label map, in which 0 is unlabelled.

    Parameters
    ----------
    shape : (int, int), optional
        The stack's rows and columns. Outlines need it; without it an image keeps its own shape.
    classes : sequence of str or TissueClass, optional
        Names get the values 1, 2, and so on. Without them, the file's own names are numbered alphabetically.
    scale : float, optional
        Stack pixels per annotation pixel, for an annotation that was drawn on another grid.

    Returns
    -------
    array of shape (row, col)
        uint8, or uint16 if its values need it.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> import numpy as np
    >>> np.save("labels.npy", [[0, 1], [2, 2]])
    >>> fg.read_labels("labels.npy", (4, 4), ["tumour", "stroma"], scale=2)[0]
    array([0, 0, 1, 1], dtype=uint8)
    """
    path = Path(path)
    if scale is not None and not 0 < scale < math.inf:
        raise FinegrainError(f"{path}: {scale} is no scale. Give stack pixels per annotation pixel, above 0.")
    with reading(path):
        check_present(path)
        if not is_drawn(path):
            labels = read_raster(path, classes)
            return labels if shape is None else _on_grid(path, labels, shape, scale)
        if shape is None:
            raise FinegrainError(f"{path} holds outlines, not pixels. Give the shape of the image.")
        rows, cols = map(int, shape)
        return draw(path, _read_regions(path, classes), (rows, cols), classes, scale or 1.0)


def read_outlines(path: Path, shape: tuple[int, int], classes: Classes, to_grid: Array) -> Array:
    """Return a label map from outlines that were drawn on a larger image.

    `to_grid` is the affine from that image's (x, y) to the map's.
    """
    with reading(path):
        check_present(path)
        regions = [
            Region(region.name, [mapped(to_grid, ring) for ring in region.rings])
            for region in _read_regions(path, classes)
        ]
        return draw(path, regions, shape, classes, 1.0, may_lie_outside=True)


def is_drawn(path: str | Path) -> bool:
    """Return whether the annotation is outlines, which have no shape of their own."""
    return Path(path).suffix.lower() in _REGION_READERS


def annotation_class_names(path: str | Path) -> list[str]:
    """Return the class names that the file carries, in the order of their values. Label images have none."""
    path = Path(path)
    with reading(path):
        check_present(path)
        if is_drawn(path):
            return in_order(region.name for region in _read_regions(path, None) if region.name)
        return raster_class_names(path)


def _read_regions(path: Path, classes: Classes | None) -> list[Region]:
    read_regions = _REGION_READERS[path.suffix.lower()]
    return read_regions(path, classes)


def _on_grid(path: Path, labels: Array, shape: tuple[int, int], scale: float | None) -> Array:
    if labels.shape == tuple(shape) and scale in (None, 1):
        return labels
    sizes = (
        f"{path} is {labels.shape[0]} × {labels.shape[1]} pixels, and the image is {shape[0]} × {shape[1]}"
    )
    if scale is None:
        raise FinegrainError(
            f"{sizes}. If it was drawn on the same field at another size, give its scale "
            "(labels_scale: image pixels per annotation pixel)."
        )
    # Resizing rounds a side by less than one pixel of the coarser grid.
    misfits = [abs(drawn * scale - side) for drawn, side in zip(labels.shape, shape, strict=True)]
    if max(misfits) >= max(1, scale):
        raise FinegrainError(
            f"{sizes}, which a scale of {scale:g} does not explain. Check the scale and the file."
        )
    check_loadable(path, shape, labels.itemsize)
    # Each pixel takes the label that lies under its centre.
    rows = ((np.arange(shape[0]) + 0.5) / scale).astype(np.intp)
    cols = ((np.arange(shape[1]) + 0.5) / scale).astype(np.intp)
    resized = labels.take(rows, axis=0, mode="clip").take(cols, axis=1, mode="clip")
    resized[rows >= labels.shape[0]] = 0
    resized[:, cols >= labels.shape[1]] = 0
    return resized
