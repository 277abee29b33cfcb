"""The plugin's layers, known by their role. Any of them may be renamed or deleted by the user."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils.colormaps import DirectLabelColormap
from psygnal import Signal

from ..report.textures import LabelMap, Legend
from ..session.levels import layer_data
from .roles import LAYERS

if TYPE_CHECKING:
    from ..scan.survey import Grid

Pair = tuple[float, float]

ROLE = "finegrain"


def placement(pixel_um: Pair, corner_um: Pair = (0, 0), bands: bool = False) -> dict[str, Any]:
    """Return the layer options that place an image in µm.

    napari places a pixel's centre, and our µm count from the image's corner.
    """
    translate = tuple(corner + size / 2 for corner, size in zip(corner_um, pixel_um, strict=True))
    if bands:
        return {"scale": (1, *pixel_um), "translate": (0, *translate), "units": ("pixel", "um", "um")}
    return {"scale": pixel_um, "translate": translate, "units": ("um", "um")}


def legend(entries: Legend) -> dict[str, Any]:
    """Return the layer options that give each label its colour and its name."""
    colours: dict[int | None, str] = {None: "transparent", 0: "transparent"}
    names = [""]
    for value, key in entries.items():
        colours[value] = "transparent" if key.texture == "none" else key.colour
        # The names appear in the status bar, which would take `<b>` as markup.
        names.append(key.name.replace("<", "<\u200b"))
    features = {"index": [0, *entries], "name": names}
    return {"colormap": DirectLabelColormap(color_dict=colours), "features": features}


class Canvas:
    added = Signal(str, object)  # It carries a role and its new layer.

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self._layers: dict[str, Any] = {}
        self._outdated: set[str] = set()
        self._styles: dict[str, object] = {}  # Each map's options were made from these.

    def get(self, role: str) -> Any:
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self.viewer.layers else None

    def was_deleted(self, role: str) -> bool:
        return role in self._layers and self.get(role) is None

    def outdate(self, *roles: str) -> None:
        """Make these layers, or all, take their options again when they are next put.

        That spares removing them, which takes napari a third of a second each.
        """
        self._outdated |= set(roles or self._layers)

    def needs(self, role: str) -> bool:
        return role in self._outdated or self.get(role) is None

    def put(self, role: str, data: Any, options: Callable[[], dict[str, Any]], *, labels: bool = True) -> Any:
        """Give the role's layer this data. If there is none, one is made, hidden, with these options."""
        layer = self.get(role)
        is_outdated = role in self._outdated
        self._outdated.discard(role)
        if layer is not None:
            if _can_take(layer, data):
                layer.data = data
                if is_outdated:
                    _apply_options(layer, options())
                return layer
            self.remove(role)
        layer = _new_layer(role, data, options(), labels=labels)
        self._insert(role, layer)
        self._layers[role] = layer
        self.added.emit(role, layer)
        return layer

    def _insert(self, role: str, layer: Any) -> None:
        """Add the layer beneath those that follow it in `LAYERS`, and keep the user's selection."""
        roles = list(LAYERS)
        layers_above = [self.get(higher_role) for higher_role in roles[roles.index(role) + 1 :]]
        positions = [self.viewer.layers.index(above) for above in layers_above if above is not None]
        selected = list(self.viewer.layers.selection)
        self.viewer.layers.insert(min(positions, default=len(self.viewer.layers)), layer)
        if selected:
            self.viewer.layers.selection = selected

    def restyle(self, role: str, style: object) -> None:
        """Outdate the layer if `style`, from which its options are made, has changed."""
        if self._styles.get(role) != style:
            self._styles[role] = style
            self.outdate(role)

    def put_map(self, role: str, label_map: LabelMap, grid: Grid, dtype: Any = None) -> Any:
        self.restyle(role, (dict(label_map.legend), label_map.scale, grid))
        shape = grid.shape[0] * label_map.scale, grid.shape[1] * label_map.scale
        dtype = dtype or np.min_scalar_type(max(label_map.legend, default=1))
        data = layer_data(label_map.source, shape, dtype)

        def options() -> dict[str, Any]:
            return placement(grid.fine_pixel_um(label_map.scale)) | legend(label_map.legend)

        return self.put(role, data, options)

    def remove(self, *roles: str) -> None:
        for role in roles:
            if (layer := self.get(role)) is not None:
                self.viewer.layers.remove(layer)
            self._layers.pop(role, None)

    def remove_strays(self) -> None:
        """Remove the layers with our roles that the sample, the reader or an earlier dock has left."""
        for layer in list(self.viewer.layers):
            is_ours = any(layer is our_layer for our_layer in self._layers.values())
            if layer.metadata.get(ROLE) in LAYERS and not is_ours:
                self.viewer.layers.remove(layer)

    def look_at(self, box_um: Any, margin: float = 1.05) -> None:
        """Fit (top, left, bottom, right) in the window."""
        top_left, bottom_right = np.reshape(box_um, (2, 2))
        zooms = np.divide(self.viewer.canvas.size, margin * (bottom_right - top_left))
        self.viewer.scene.camera.center = tuple((top_left + bottom_right) / 2)
        self.viewer.scene.camera.zoom = float(np.min(zooms))


def _new_layer(role: str, data: Any, options: dict[str, Any], *, labels: bool) -> Any:
    role_options = {
        "name": LAYERS[role].name,
        "metadata": {ROLE: role},
        "visible": False,
        "multiscale": isinstance(data, list),
    }
    if not labels:
        return Image(data, **(options | role_options))
    layer = Labels(data, **role_options, **({"opacity": 1} | options))
    if not LAYERS[role].paintable:
        layer.editable = False
        # New data makes a layer editable again.
        layer.events.editable.connect(lambda: setattr(layer, "editable", False))
    return layer


def _apply_options(layer: Any, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in ("name", "rgb", "multiscale", "opacity"):
            setattr(layer, name, value)
        if name == "contrast_limits":
            layer.contrast_limits_range = value


def _can_take(layer: Any, data: Any) -> bool:
    """Return whether the layer can be given this data. Its shape can change only if neither is multiscale."""
    is_multiscale = layer.multiscale or isinstance(data, list)
    return _shapes(data) == _shapes(layer.data) or not is_multiscale


def _shapes(data: Any) -> list[tuple[int, ...]]:
    if isinstance(data, np.ndarray):
        return [data.shape]
    return [level.shape for level in data]


def number_points(layer: Any, numbers: Any) -> None:
    if len(numbers):
        texts = {"array": [str(number) for number in numbers], "default": ""}
        layer.text = {
            "string": texts,
            "size": 20,
            "color": "#0040FF",
            "anchor": "upper_left",
            "translation": [-layer.current_size / 2, layer.current_size / 2],
        }
