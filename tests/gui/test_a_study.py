"""From one scan of a microarray to each patient's number, in the window alone."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog
from support import SAMPLE, delivered, finegrain, table, written

import napari_finegrain as fg
from napari_finegrain.gui.panels.array_editor import ArrayEditor
from napari_finegrain.gui.panels.slide_landmarks import SlideLandmarks
from napari_finegrain.io.instrument_file import EXAMPLES


def choosing(dialog, path):
    answer = str(path) if dialog == "getExistingDirectory" else (str(path), "")
    return mock.patch.object(QFileDialog, dialog, return_value=answer)


def test_from_a_mosaic_and_the_labs_map_to_each_patients_share(window, tmp_path):
    cores, slide = [fg.simulate_core(seed, side=32) for seed in range(20, 26)], {}
    for name, margin in (("li", 4), ("hi", 40)):
        stacks = [getattr(core, name) for core in cores]
        padded = [np.pad(own.data, ((0, 0), (margin,) * 2, (margin,) * 2), "edge") for own in stacks]
        slide[name] = replace(stacks[0], data=np.block([padded[:3], padded[3:]]))
    (tmp_path / "map.csv").write_text(",1,2,3\nA,ann,ann,bo\nB,cy,<b>di,ed\n")
    window.dock.open_model(SAMPLE)
    window.settle()
    panel = window.dock.show_tab("Study")
    with choosing("getOpenFileName", written(tmp_path / "slide.ome.tif", slide["li"])):
        window.click("choose_microarray")
    window.settle(panel.tasks)
    editor = panel.findChild(ArrayEditor)
    point = editor.slide.mapFromScene(editor.slide.plotItem.vb.mapViewToScene(pg.Point(63, 63)))
    for count in (5, 6):
        window.qtbot.mouseMove(editor.slide.viewport(), point)
        window.qtbot.mouseDClick(editor.slide.viewport(), Qt.MouseButton.LeftButton, pos=point)
        window.qtbot.mouseRelease(editor.slide.viewport(), Qt.MouseButton.LeftButton, pos=point)
        assert len(editor.result_shown.cores) == count
    (tmp_path / "list.csv").write_text("Position,Patient\nA1,ann\n")
    with choosing("getOpenFileName", tmp_path / "list.csv"):
        window.click("array_map")
    editor.first_cell.setCurrentIndex(1)
    editor.first_cell.setCurrentIndex(0)
    assert "no core has a patient" in editor.notes.text()
    with choosing("getOpenFileName", tmp_path / "map.csv"):
        window.click("array_map")
    assert "more than one way" in editor.notes.text()
    assert not window.widget("array_save").isEnabled()
    editor.first_cell.setCurrentText("First cell: top-right")
    with choosing("getSaveFileName", tmp_path / "cores.csv"):
        window.click("array_save")
    window.settle(panel.tasks)

    study, gallery = tmp_path / "cores-results", panel.gallery
    window.click("show_gallery")
    entry = window.dock.state.model.classes[1]
    window.qtbot.keyClicks(gallery.typed, f"{entry.name} > 20\r")
    window.settle(panel.tasks)
    assert gallery.measure.currentText() == entry.name
    assert (gallery.cores.rowCount(), gallery.cores.columnCount(), gallery.patients.rowCount()) == (2, 3, 5)
    assert "no re-scans" in gallery.source.text()
    panel.day.budget.value = "4 minutes"
    window.click("plan_study")
    assert "choose the instrument" in window.message
    panel.day.instrument.box.value = str(EXAMPLES["laser"])
    panel.day.for_question.value = True
    window.click("plan_study")
    window.settle(panel.tasks)
    minutes = sum(float(own["minutes"]) for own in table(study / "plan.csv"))
    assert 1 < minutes <= 4
    assert f"{minutes:.1f} minutes in all" in panel.day.plan.text()
    with mock.patch.object(QDesktopServices, "openUrl") as browser:
        window.click("study_sheet")
        window.click("study_report")
    sheet, report = (Path(own.args[0].toLocalFile()).read_text("utf-8") for own in browser.call_args_list)
    assert f"{minutes:.1f} minutes in all" in sheet
    assert "Of 5 patients, against 20%" in report
    delivered(tmp_path / "returned", slide["hi"], table(study / "plan.csv"))
    with choosing("getExistingDirectory", tmp_path / "returned"):
        window.click("study_rescans")
    window.settle(panel.tasks)
    assert "real re-scans" in gallery.source.text()
    assert panel.day.plan.text() == "All planned regions have come back."
    assert {own["status"] for own in table(study / "plan.csv")} == {"came back"}
    assert {own["status"] for own in table(study / "cohort.csv")} <= {"re-scanned", "analysed"}
    (row,) = [
        own
        for own in table(study / "measures.csv")
        if (own["core"], own["patient"], own["measure"]) == ("", "bo", entry.name)
    ]
    assert [
        core.patient for core in fg.read_cores(tmp_path / "cores.csv").cores if max(core.box_um[:2]) < 99
    ] == ["bo"]
    assert float(row["low"]) < float(row["value"]) < float(row["high"])
    assert row["call"]

    gallery.cores.setCurrentCell(0, 0)
    window.qtbot.keyClick(gallery.cores, Qt.Key.Key_Down)
    window.settle()
    assert (window.dock.state.case.name, window.dock.state.case.patient) == ("B1", "cy")
    window.click("gallery_next")
    assert window.dock.state.case.name == gallery.ranking.item(0, 0).text()


def test_landmarks_from_three_cores_move_the_slide_and_an_earlier_study_is_offered(window, mosaic, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    panel = window.dock.show_tab("Study")
    for study in (first, second):
        finegrain("batch", SAMPLE, mosaic, "-o", study)
        panel.open(study)
        window.settle(panel.tasks)
    latest, earlier = panel.recent.menu().actions()
    assert (latest.text(), earlier.text()) == (str(second), str(first))
    earlier.trigger()
    window.settle(panel.tasks)
    window.click("study_landmarks")
    dialog = panel.findChild(SlideLandmarks)
    for k in range(3):
        panel.cores.table.cellClicked.emit(k, 0)
        window.settle()
        window.click("pick_slide_landmark")
        window.viewer.mouse_drag_callbacks[-1](window.viewer, SimpleNamespace(position=(100, 50)))
        for col, shift in enumerate((300, -40)):
            dialog.table.item(k, col + 2).setText(str(float(dialog.table.item(k, col).text()) + shift))
    window.click("use_slide_landmarks")
    window.settle(panel.tasks)
    for moved, still in zip(table(first / "plan.csv"), table(second / "plan.csv"), strict=True):
        shift = [float(moved[name]) - float(still[name]) for name in ("stage_x_um", "stage_y_um")]
        np.testing.assert_allclose(shift, (300, -40), atol=0.2)
