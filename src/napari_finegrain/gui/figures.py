"""Saving what is in view as a figure."""

from pathlib import Path

import numpy as np

from ..report.figures import write_figure
from ..report.templating import RESEARCH_ONLY
from ..session.snapshot import ReviewSnapshot
from .views import Views

_ZOOM = 2  # The figure has this many pixels to one of the screen.


def save_view(path: Path, views: Views, snapshot: ReviewSnapshot) -> None:
    """Save the part of the scan that is on screen, with every layer that shows."""
    viewer = views.canvas.viewer
    case = snapshot.review.case
    camera = viewer.scene.camera
    grid = case.analysis.survey.grid
    shown_um = np.divide(viewer.canvas.size, camera.zoom)
    corner_um = np.subtract(camera.center[-2:], shown_um / 2)
    overlays = [overlay for overlay in viewer.canvas.overlays.values() if overlay.visible]
    background = viewer.canvas.background_color_override
    try:
        for overlay in overlays:
            overlay.visible = False
        viewer.canvas.background_color_override = "white"
        picture = viewer.screenshot(scale=_ZOOM, flash=False)[..., :3]
    finally:
        viewer.canvas.background_color_override = background
        for overlay in overlays:
            overlay.visible = True
    pixel_um = shown_um[1] / picture.shape[1]
    top, left = (-corner_um / pixel_um).round().astype(int).clip(0)
    scan_um = np.multiply(grid.shape, grid.pixel_um)
    bottom, right = ((scan_um - corner_um) / pixel_um).round().astype(int).clip(0)
    if views.current != "Stain beside the scan" and picture[top:bottom, left:right].size:
        picture = picture[top:bottom, left:right]
    notes = [f"Patient {case.patient}, core {case.name}." if case.patient else f"{case.name}."]
    if case.analysis.model.card.simulated:
        notes.append("Simulated model.")
    notes.append(RESEARCH_ONLY)
    width_um = pixel_um * picture.shape[1]
    write_figure(path, picture, width_um, views.caption, " ".join(notes))
