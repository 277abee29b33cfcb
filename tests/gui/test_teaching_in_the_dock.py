"""Correcting anywhere, teaching the model, and painting a scan that no model has seen."""

from unittest import mock

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog, QOpenGLWidget
from support import SAMPLE, table

import napari_finegrain as fg
from napari_finegrain.session import memory
from napari_finegrain.simulation.anatomy import Planted


def drag(window, start, end):
    """With the mouse, between two (row, col) of the HI grid."""
    canvas, camera = window.dock.window().findChild(QOpenGLWidget), window.viewer.scene.camera
    places = (1.1 * np.linspace(start, end, 4) - camera.center[-2:]) * camera.zoom
    points = [canvas.rect().center() + QPoint(round(x), round(y)) for y, x in places]
    window.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
    for point in points[1:]:
        window.qtbot.wait(20)
        window.qtbot.mouseMove(canvas, point)
    window.qtbot.wait(20)
    window.qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1])
    window.settle()


def press(window, key, modifier=Qt.KeyboardModifier.NoModifier):
    window.dock.window().activateWindow()
    window.qtbot.waitUntil(window.dock.window().isActiveWindow)
    window.qtbot.keyClick(window.dock, key, modifier)
    window.settle()


def quit_napari(window):
    """Two canvases in one process share their textures, so the first must let go of its own."""
    window.dock.close()
    window.viewer.layers.clear()


def test_paint_undo_teach_save_restart_and_find_it_all_again(
    window, another_window, core, core_files, tmp_path
):
    memory.remember_author("=A. Name")
    window.open(SAMPLE, *core_files)
    window.dock.show_tab("Review")
    press(window, Qt.Key.Key_B)
    press(window, Qt.Key.Key_2)
    drag(window, (300, 200), (300, 330))
    stroke = window.data("corrections")
    assert set(stroke[300, 205:325]) == {2}
    assert not stroke[:280].any()
    window.click("mark_patch")
    window.click("mark_exclude")
    shown = window.data("fused").copy()
    row, col = np.argwhere(shown == 4)[5000]
    window.layer("brush").paint((row, col), 1)
    window.settle()
    assert set(shown[window.data("excluded") > 0]) == {4}
    press(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    press(window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert window.layer("excluded") is window.layer("corrections") is None
    window.click("mark_redo")
    np.testing.assert_array_equal(window.data("corrections"), stroke)
    window.click("mark_undo")

    window.qtbot.keyClicks(window.widget("mark_new_class"), "fold\r")
    window.click("mark_polygon")
    fold = np.argwhere(core.planted == Planted.FOLD)
    ends = [
        fold[pick(fold @ way)]
        for way, pick in (((1, 0), np.argmin), ((0, 1), np.argmax), ((1, 0), np.argmax), ((0, 1), np.argmin))
    ]
    window.layer("brush").paint_polygon(ends, 1)
    window.settle()
    marks = window.data("corrections") > 0
    window.click("teach")
    assert window.dock.views.current == "Before and after teaching"
    assert window.widget("taught").item(0, 1).text() == "0.0%"
    with mock.patch.object(QFileDialog, "getSaveFileName", return_value=(str(tmp_path / "taught"), "")):
        window.click("accept_taught")
    window.dock.save(tmp_path / "review")
    fused = window.data("fused")
    assert np.mean(fused[core.planted == Planted.FOLD] == 7) > 0.7
    quit_napari(window)

    again = another_window()
    assert again.dock.state.model_path == tmp_path / "taught.finegrain"
    again.dock.open_stack(tmp_path / "review")
    again.settle()
    np.testing.assert_array_equal(again.data("corrections"), 7 * marks)
    np.testing.assert_array_equal(again.data("fused"), fused)
    assert "That added fold" in again.dock.state.model.card.notes[-1]
    (line,) = table(tmp_path / "review" / "pathologist-record.csv")
    assert (line["author"].lstrip("'"), line["what"]) == ("=A. Name", "set to fold")


def test_with_no_model_strokes_give_a_prediction_survive_a_restart_and_become_a_model(
    window, another_window, cohort, tmp_path
):
    def stroke(own, panel, row, value):
        truth = fg.read_labels(row.labels) == value
        own.click(f"stroke_class_{(2, 4).index(value) + 1}")
        own.layer("brush").data_setitem(np.nonzero(truth & (np.arange(280) % 40 < 6)), 1)
        own.settle(panel.painting.tasks, panel.painting.saving)

    first, second = [
        row for row in fg.read_cores(cohort).cores if {2, 4} <= set(np.unique(fg.read_labels(row.labels)))
    ][:2]
    memory.remember("folder", tmp_path)
    window.dock.open_stack(first.hi)
    window.settle()
    window.click("offer_train")
    panel = window.dock.panel("Train")
    window.settle(panel.tasks)
    for name in ("tumour", "stroma"):
        window.qtbot.keyClicks(window.widget("stroke_new_class"), f"{name}\r")
    stroke(window, panel, first, 2)
    assert window.layer("prediction") is None
    stroke(window, panel, first, 4)
    truth = fg.read_labels(first.labels)
    assert np.mean(window.data("prediction")[truth == 2] == 1) > 0.85
    assert np.mean(window.data("prediction")[truth == 4] == 2) > 0.85
    assert {"ground", "unsure", "strokes"} <= window.visible
    strokes = window.data("strokes")
    quit_napari(window)

    again = another_window()
    again.dock.open_stack(second.hi)
    again.settle()
    again.click("offer_train")
    panel = again.dock.panel("Train")
    again.settle(panel.tasks, panel.painting.tasks)
    assert np.mean(again.data("prediction")[fg.read_labels(second.labels) == 4] == 2) > 0.8
    np.testing.assert_array_equal(fg.read_labels(panel.cores.table.cores[0].labels), strokes)
    panel.steps.value, panel.li_bands.value, panel.li_pixel.value = 10, "1080, 1238, 1655", 11
    again.click("make_model")
    again.settle(panel.tasks)
    assert "uncalibrated until a patient can be held out" in panel.facts.text()
