"""napari with the dock, for `finegrain open`."""

import os
import sys
from pathlib import Path

from ..core.errors import FinegrainError


def launch(path: Path | None, model: Path | None, hi: Path | None, stain: Path | None, sample: bool) -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise FinegrainError(
            "There is no display to open napari on. Use finegrain analyze, or log in with one."
        )
    if sys.platform == "win32":
        import torch  # noqa: F401 (its DLLs fail to load after Qt's: pytorch/pytorch issue 166628)
    try:
        import qtpy  # noqa: F401
    except ImportError:
        raise FinegrainError(
            'napari needs a Qt binding. Install one with: pip install "napari[pyqt6]"'
        ) from None
    import napari

    from .panels.view_bar import napari_panels

    viewer = napari.Viewer(title="Finegrain")
    _, dock = viewer.window.add_plugin_dock_widget("napari-finegrain")
    dock.window().showMaximized()  # napari's first window leaves the tissue a strip between the docks.
    if sample:
        dock.controller.open_sample()
    for panel in napari_panels(dock):
        panel.hide()  # The Layers button brings them back.
    if model is not None:
        dock.open_model(model)
    if path is not None:
        dock.open_stack(path)
    if hi is not None:
        dock.open_hi(hi)
    if stain is not None:
        dock.open_stain(stain)
    napari.run()
