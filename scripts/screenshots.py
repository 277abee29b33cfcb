"""Regenerate the screenshots in docs/images from the sample. Needs a display, such as xvfb-run's."""

import argparse
import os
import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest

from napari_finegrain import sample
from napari_finegrain.simulation.cohort import write_cohort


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

    def shoot(name: str, *queues, whole: bool = True) -> None:
        settle(*queues)
        (dock.window() if whole else dock).grab().save(str(path := folder / f"{name}.png"))
        Image.open(path).convert("RGB").save(path, optimize=True)

    dock.controller.open_sample()
    settle()
    dock.views.show("Compare")
    shoot("compare")
    dock.views.show("Plan")
    bar = dock.tabs.currentWidget().verticalScrollBar()
    bar.setValue(dock.plan.y())
    shoot("plan")
    dock.views.show("Doubt")
    row, col = np.argwhere(
        (dock.controller.state.snapshot.review.sorting.categories == 2)
        & (dock.controller.state.snapshot.review.plan.modes > 0)
    )[-40]
    dock.show_tab("Explain").point_at(11 * row + 5, 11 * col + 5)
    shoot("explain")
    panel = dock.show_tab("Review")
    settle(panel.tasks)
    panel.list.selectRow(1)
    shoot("review")
    dock.show_tab("Re-scan")
    shoot("rescan", whole=False)
    table = write_cohort(Path("cores"), range(20, 26))
    panel = dock.show_tab("Cores")
    panel.open(table)
    shoot("cores", panel.tasks, whole=False)
    panel = dock.show_tab("Train")
    panel.output.line_edit.value = sample.MODEL.name
    panel.cores.open(table)
    shoot("train", whole=False)
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "docs" / "images")
    parser.add_argument("--theme", default="dark")
    chosen = parser.parse_args()
    chosen.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        main(chosen.folder.resolve(), chosen.theme, Path(name))
