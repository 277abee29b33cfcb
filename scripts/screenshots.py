"""Regenerate the screenshots in docs/images from the sample. Needs a display, such as xvfb-run's."""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from unittest import mock

import napari
import numpy as np
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QWidget
from scipy import ndimage
from skimage.morphology import disk

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.core.sparse_map import Stroke
from napari_finegrain.gui.panels.array_editor import ArrayEditor
from napari_finegrain.gui.panels.view_bar import napari_panels
from napari_finegrain.session import memory
from napari_finegrain.simulation.cohort import write_cohort
from napari_finegrain.simulation.core import CLASSES


def main(folder: Path, theme: str, scratch: Path) -> None:
    os.environ["FINEGRAIN_HOME"] = str(scratch / "home")
    os.chdir(scratch)  # so that the panels show short paths, and none of this machine's
    viewer = napari.Viewer(title="Finegrain")
    viewer.theme = theme
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget("napari-finegrain")

    def settle(*queues) -> None:
        QTest.qWait(300)
        while dock.busy or any(tasks.busy for tasks in queues):
            QTest.qWait(100)
        QTest.qWait(400)

    def shoot(name: str, *queues, window=None) -> None:
        settle(*queues)
        (window or dock.window()).grab().save(str(folder / f"{name}.jpg"), quality=88)

    for panel in napari_panels(dock):
        panel.hide()
    dock.controller.open_sample()
    settle()
    dock.tour.end()
    shoot("diagnosis")
    dock.views.show("Doubt in the survey")
    dock.views.display.prefers_stain = False
    dock.show_tab("Explain").point_at(
        *11 * (np.argwhere(dock.state.snapshot.review.sorting.categories == 2)[-150] + 0.5)
    )
    shoot("doubt")
    dock.views.show("Stain's fit")
    dock.show_tab("Tissue")
    shoot("stain")
    dock.views.display.prefers_stain = True
    dock.views.show("Diagnosis")
    memory.remember_author("your name")
    panel = dock.show_tab("Review")
    settle(panel.tasks)
    panel.list.selectRow(0)
    shoot("review")
    table = write_cohort(Path("cores"), range(20, 26))
    panel = dock.show_tab("Train")
    panel.output.line_edit.value = sample.MODEL.name
    panel.cores.class_names.value = ", ".join(entry.name for entry in CLASSES)
    panel.cores.paint_scan(fg.read_stack(fg.read_cores(table).cores[0].hi))
    settle(panel.tasks)
    truth = fg.read_labels(fg.read_cores(table).cores[0].labels)
    for entry in CLASSES:  # a dab in the thick of each class
        depth = ndimage.distance_transform_edt(truth == entry.value)
        row, col = np.unravel_index(depth.argmax(), depth.shape)
        panel.painting.job.paint(Stroke(disk(12) > 0, int(row) - 12, int(col) - 12), entry.value)
    shoot("paint", panel.painting.tasks)
    panel.painting.stop()

    write_microarray()
    panel = dock.show_tab("Study")
    with mock.patch.object(
        QFileDialog, "getOpenFileName", side_effect=[("slide.ome.tif", ""), ("map.csv", "")]
    ):
        panel.findChild(QWidget, "choose_microarray").click()
        settle(panel.tasks)
        editor = panel.findChild(ArrayEditor)
        editor.findChild(QWidget, "array_map").click()
    editor.first_cell.setCurrentText("First cell: top-left")
    shoot("study-names", window=editor)
    with mock.patch.object(QFileDialog, "getSaveFileName", return_value=("slide.csv", "")):
        editor.findChild(QWidget, "array_save").click()
    settle(panel.tasks)
    panel.findChild(QWidget, "show_gallery").click()
    QTest.keyClicks(panel.gallery.typed, "malignant epithelium > 13\r")
    shoot("study-gallery", panel.tasks, window=panel.gallery)
    panel.gallery.findChild(QWidget, "gallery_next").click()
    settle()
    dock.views.show("Doubt")
    shoot("study-core")
    viewer.close()


def write_microarray(rows: int = 6, cols: int = 6) -> None:
    cores = [fg.simulate_core(seed).li for seed in range(rows * cols)]
    bare = np.median(cores[0].data[:, :4, :4], axis=(1, 2), keepdims=True)
    padded = [np.pad(own.data - bare, ((0, 0), (8, 8), (8, 8))) + bare for own in cores]
    slide = np.block([padded[row * cols : (row + 1) * cols] for row in range(rows)])
    fg.write_stack("slide.ome.tif", replace(cores[0], data=slide))
    patients = [["", *map(str, range(1, cols + 1))]]
    for row, letter in enumerate(ascii_uppercase[:rows]):
        patients.append([letter, *(f"P{(row * cols + col) // 3 + 1}" for col in range(cols))])
    Path("map.csv").write_text("\n".join(map(",".join, patients)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--theme", default="dark")
    chosen = parser.parse_args()
    chosen.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        main(chosen.folder.resolve(), chosen.theme, Path(name))
