"""From one scan of a microarray to each patient's number, in the window alone."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog
from support import SAMPLE, delivered, table, written

import napari_finegrain as fg
from napari_finegrain.gui.panels.array_editor import ArrayEditor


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
    delivered(tmp_path / "returned", slide["hi"], table(study / "plan.csv"))
    with choosing("getExistingDirectory", tmp_path / "returned"):
        window.click("study_rescans")
    window.settle(panel.tasks)
    assert "real re-scans" in gallery.source.text()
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
