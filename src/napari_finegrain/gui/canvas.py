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
    """napari places a pixel's centre, and our µm count from the image's corner."""
    translate = tuple(corner + size / 2 for corner, size in zip(corner_um, pixel_um, strict=True))
    return {
        "scale": (1,) * bands + pixel_um,
        "translate": (0,) * bands + translate,
        "units": ("pixel",) * bands + ("um", "um"),
    }


def legend(entries: Legend) -> dict[str, Any]:
    """The names appear in the status bar, which would take `<b>` as markup."""
    colours: dict[int | None, str] = {None: "transparent", 0: "transparent"}
    colours |= {
        value: "transparent" if key.texture == "none" else key.colour for value, key in entries.items()
    }
    names = ["", *(key.name.replace("<", "<\u200b") for key in entries.values())]
    features = {"index": [0, *entries], "name": names}
    return {"colormap": DirectLabelColormap(color_dict=colours), "features": features}


class Canvas:
    added = Signal(str, object)  # a role, and its new layer

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self._layers: dict[str, Any] = {}
        self._outdated: set[str] = set()
        self._styles: dict[str, object] = {}  # what each map's options were made from

    def get(self, role: str) -> Any:
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self.viewer.layers else None

    def was_deleted(self, role: str) -> bool:
        return role in self._layers and self.get(role) is None

    def outdate(self, *roles: str) -> None:
        """These layers, or all, take their options again. That spares removing them, which takes napari
        a third of a second each."""
        self._outdated |= set(roles or self._layers)

    def needs(self, role: str) -> bool:
        return role in self._outdated or self.get(role) is None

    def put(self, role: str, data: Any, options: Callable[[], dict[str, Any]], *, labels: bool = True) -> Any:
        """Give the role's layer this data. If there is none, one is made, hidden, with these options."""
        layer = self.get(role)
        outdated = role in self._outdated
        self._outdated.discard(role)
        if (
            layer is not None
            and _shapes(data) != _shapes(layer.data)
            and (layer.multiscale or isinstance(data, list))
        ):
            self.remove(role)
        elif layer is not None:
            layer.data = data
            for name, value in options().items() if outdated else ():
                if name not in ("name", "rgb", "multiscale", "opacity"):
                    setattr(layer, name, value)
                if name == "contrast_limits":
                    layer.contrast_limits_range = value
            return layer
        own = {
            "name": LAYERS[role].name,
            "metadata": {ROLE: role},
            "visible": False,
            "multiscale": isinstance(data, list),
        }
        layer = (
            Labels(data, **own, **{"opacity": 1} | options()) if labels else Image(data, **options() | own)
        )
        if labels and not LAYERS[role].paintable:
            layer.editable = False
            layer.events.editable.connect(lambda: setattr(layer, "editable", False))  # new data turns it on
        above = [
            self.viewer.layers.index(other)
            for name in list(LAYERS)[list(LAYERS).index(role) + 1 :]
            if (other := self.get(name)) is not None
        ]
        selected = list(self.viewer.layers.selection)
        self.viewer.layers.insert(min(above, default=len(self.viewer.layers)), layer)
        if selected:
            self.viewer.layers.selection = selected
        self._layers[role] = layer
        self.added.emit(role, layer)
        return layer

    def restyle(self, role: str, style: object) -> None:
        """The layer takes its options again if what they are made from has changed."""
        if self._styles.get(role) != style:
            self._styles[role] = style
            self.outdate(role)

    def put_map(self, role: str, own: LabelMap, grid: Grid, dtype: Any = None) -> Any:
        self.restyle(role, (dict(own.legend), own.scale, grid))
        shape = grid.shape[0] * own.scale, grid.shape[1] * own.scale
        data = layer_data(own.source, shape, dtype or np.min_scalar_type(max(own.legend, default=1)))
        return self.put(role, data, lambda: placement(grid.fine_pixel_um(own.scale)) | legend(own.legend))

    def remove(self, *roles: str) -> None:
        for role in roles:
            if (layer := self.get(role)) is not None:
                self.viewer.layers.remove(layer)
            self._layers.pop(role, None)

    def remove_strays(self) -> None:
        """Layers that the sample, the reader or an earlier dock left with our roles."""
        for layer in list(self.viewer.layers):
            if layer.metadata.get(ROLE) in LAYERS and not any(layer is own for own in self._layers.values()):
                self.viewer.layers.remove(layer)

    def look_at(self, box_um: Any, margin: float = 1.05) -> None:
        """Fit (top, left, bottom, right) in the window."""
        corner, far = np.reshape(box_um, (2, 2))
        self.viewer.scene.camera.center = tuple((corner + far) / 2)
        self.viewer.scene.camera.zoom = float(
            np.min(np.divide(self.viewer.canvas.size, margin * (far - corner)))
        )


def _shapes(data: Any) -> list[tuple[int, ...]]:
    return [data.shape] if isinstance(data, np.ndarray) else [level.shape for level in data]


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
