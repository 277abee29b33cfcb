"""Step 1: choose a survey, a model and, if there is one, the full scan."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.layers import Image
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ...session.controller import Controller
from ...session.state import INPUTS
from ..reader import SOURCE
from ..widgets import (
    ACCENT,
    Line,
    ask_path,
    button,
    column,
    heading,
    menu_button,
    row,
    scan_patterns,
)


class OpeningPanel(QWidget):
    def __init__(self, viewer: Any, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._viewer = viewer
        self._controller = controller
        self._names = {name: Line("none") for name in ("stack", "model", "hi")}
        sample = button(
            "Try the sample",
            controller.open_sample,
            "A simulated core, with a model trained on simulated cores",
            "try_sample",
        )
        sample.setStyleSheet(f"background: {ACCENT}; color: white;")
        survey = menu_button(
            "Survey (LI)",
            "The fast scan. You can also drop it on this panel.",
            {
                "Open a file…": lambda: self._ask("Open a survey", "file", controller.open_stack),
                "Open a folder or a saved review…": lambda: self._ask(
                    "Open a folder", "folder", controller.open_stack
                ),
                "Use the selected layer": self.open_selected_layer,
            },
        )
        hi = menu_button(
            "Full scan (HI)",
            "Optional. If all the tissue has been scanned in full, the re-scans are simulated from that.",
            {
                "Open a file…": lambda: self._ask("Open the full scan", "file", controller.open_hi),
                "Open a folder…": lambda: self._ask("Open the full scan", "folder", controller.open_hi),
                "None": lambda: controller.open_hi(None),
            },
        )
        model = button("Model…", self._choose_model, "A .finegrain file, made under Train", "open_model")
        rows = []
        for chooser, name in zip((survey, model, hi), self._names.values(), strict=True):
            chooser.setFixedWidth(112)
            rows.append(row(chooser, name, stretch=1))
        self.cpu = CheckBox(
            text="CPU only", tooltip="Leave the GPU unused, from the next analysis or training on."
        )
        self.cpu.native.setObjectName("cpu_only")
        self.cpu.changed.connect(lambda value: controller.choose_device("cpu" if value else "auto"))
        column(self, row(heading("Open"), self.cpu.native, sample, stretch=0), *rows)
        controller.state.on(INPUTS, self._refresh)
        self._refresh()

    def open_selected_layer(self) -> None:
        layer = self._viewer.layers.selection.active
        if not isinstance(layer, Image) or layer.ndim + layer.rgb > 3:
            self._controller.report(
                FinegrainError("Select a layer of bands, rows and columns in the layer list first.")
            )
        else:
            self._controller.open_stack(stack_of_layer(layer))

    def _ask(self, title: str, kind: str, then: Callable[[Path], None]) -> None:
        for path in ask_path(self, title, kind, scan_patterns()):
            then(path)

    def _choose_model(self) -> None:
        for path in ask_path(self, "Choose a model", patterns="Models (*.finegrain);;All files (*)"):
            self._controller.open_model(path)

    def _refresh(self) -> None:
        state = self._state
        names = dict.fromkeys(self._names, "none")
        if state.stack:
            names["stack"] = state.case.name if state.case and state.case_is_current else state.stack.name
        if state.model_path:
            names["model"] = state.model_path.name
        elif state.model:
            names["model"] = "the review's own"
        names["hi"] = state.hi.name if state.hi else "none (optional)"
        for key, text in names.items():
            self._names[key].setText(text)


def stack_of_layer(layer: Any) -> Path | Stack:
    """Return the layer's file if it has one, since that knows its bands.

    Otherwise return its data as a stack, whose details the user is then asked for.
    """
    from ...io.images import read_stack

    data = layer.data[0] if layer.multiscale else layer.data
    if path := layer.metadata.get(SOURCE) or layer.source.path:
        try:
            if np.prod(read_stack(path).shape) == np.prod(data.shape):
                return Path(path)
        except FinegrainError:
            pass  # Only another plugin reads this format.
    if layer.rgb:
        data = np.moveaxis(np.asarray(data), -1, 0)
    elif data.ndim == 2:
        data = data[np.newaxis]
    return Stack(data, pixel_size_um=_pixel_size_um(layer), name=layer.name)


def _pixel_size_um(layer: Any) -> tuple[float, float] | None:
    """Return the height and width of the layer's pixels, or None if its units are not lengths."""
    units = layer.units[-2:]
    if not all(unit.is_compatible_with("um") for unit in units):
        return None
    height, width = (size * unit for size, unit in zip(layer.scale[-2:], units, strict=True))
    return float(height.to("um").magnitude), float(width.to("um").magnitude)
