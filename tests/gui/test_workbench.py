import shutil
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel
from support import MAPS, SAMPLE, cut, saved_map, summary, table, written

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.session import memory, unsaved


def paint(window, button, row, col):
    window.dock.show_tab("Review")
    window.click(button)
    layer = window.viewer.layers.selection.active
    assert layer.mode == "paint"
    layer.paint((row, col), layer.selected_label)
    window.settle()


def test_the_whole_way_from_training_to_a_reopened_review(window, cohort, tmp_path):
    cores = shutil.copytree(cohort.parent, tmp_path / "cores") / "cores.csv"
    known = fg.read_cores(cores)
    write_cores(
        cores,
        known.cores,
        [replace(c, name={1: "<b>x</b>", 2: "=1+1"}.get(c.value, c.name)) for c in known.classes],
    )
    training = window.dock.show_tab("Train")
    training.cores.open(cores)
    training.steps.value, training.output.value = 30, tmp_path / "tiny.finegrain"
    window.click("train", wait=False)
    window.settle(training.tasks)
    assert window.widget("model_card").item(0, 0).text() == "<b>x</b>"

    window.dock.show_tab("Inspect")
    window.dock.open_stack(known.cores[0].li)
    window.dock.open_hi(known.cores[0].hi)
    window.settle()
    window.widget("tau_au").setValue(0.2)
    window.widget("budget").setValue(5)
    window.settle()
    row, col = np.argwhere(window.data("plan") > 0)[20]
    cost = window.dock.controller.state.snapshot.summary.cost
    paint(window, "paint_never", row, col)
    assert window.data("plan")[row, col] == 0
    assert window.dock.controller.state.snapshot.summary.cost != cost
    paint(window, "paint_always", 14, 14)
    assert window.data("plan")[14, 14] > 0
    assert window.dock.show_tab("Areas").classes.item(0, 0).text() == "<b>x</b>"
    window.click("view_diagnosis")
    assert window.widget("legend").keys[0].name == "<b>x</b>"
    assert not [
        w
        for w in window.dock.window().findChildren(QLabel)
        if "<b>x" in w.text() and w.textFormat() != Qt.TextFormat.PlainText
    ]

    before = {role: window.data(role) for role in (*MAPS, "li", "hi", "plan", "fused", "paint")}
    window.dock.save(tmp_path / "review")
    assert table(tmp_path / "review" / "plan.csv")
    assert "&lt;b&gt;x" in (tmp_path / "review" / "report.html").read_text("utf-8")
    (tmp_path / "tiny.finegrain").unlink()
    window.dock.show_tab("Inspect")
    window.click("try_sample")
    window.dock.open_stack((tmp_path / "review").rename(tmp_path / "moved"))
    window.settle()
    for role, data in before.items():
        np.testing.assert_array_equal(window.data(role), data, err_msg=role)
    assert (window.widget("tau_au").value(), window.widget("budget").value()) == (
        0.2,
        5,
    )
    assert not unsaved.kept()


@pytest.mark.parametrize("how", ["another stack", "the dock closes", "napari closes"])
def test_unsaved_painting_is_kept(sample, core_files, how):
    paint(sample, "paint_never", 30, 30)
    marks = sample.data("paint")
    if how == "another stack":
        sample.dock.open_stack(core_files[0])
        sample.settle()
        assert sample.layer("paint") is None
        sample.dock.show_tab("Inspect")
        sample.widget("unsaved").menu().actions()[0].trigger()
        sample.settle()
        np.testing.assert_array_equal(sample.data("paint"), marks)
        sample.dock.close()
    elif how == "the dock closes":
        sample.viewer.window.remove_dock_widget(sample.holder)
    else:
        sample.dock.window().hide()  # as closing does; the fixture still needs the window
    (kept,) = unsaved.kept()
    np.testing.assert_array_equal(saved_map(kept, "pathologist-rescan"), marks)


def test_work_survives_a_model_that_does_not_fit_and_follows_one_that_does(sample, model, tmp_path):
    sample.widget("tau_au").setValue(0.53)
    paint(sample, "paint_never", 30, 30)
    marks, li = sample.data("paint"), model.card.modes[0]
    finer = replace(li, mode=replace(li.mode, pixel_um=5))
    for name, first in (("unfit", finer), ("fit", replace(li, tau_eu=8))):
        fg.save_model(
            replace(model, card=replace(model.card, modes=(first, *model.card.modes[1:]))), tmp_path / name
        )
    sample.dock.open_model(tmp_path / "unfit")
    sample.settle()
    assert "still those of" in sample.dock.warnings.stale.text()
    assert sample.widget("tau_au").value() == 0.53
    sample.dock.open_model(tmp_path / "fit")
    sample.settle()
    assert sample.widget("tau_eu").value() == 8
    assert not sample.dock.warnings.stale.text()
    np.testing.assert_array_equal(sample.data("paint"), marks)


def test_regions_are_reviewed_and_the_corrections_become_training_data(sample, tmp_path):
    panel = sample.dock.show_tab("Review")
    sample.settle(panel.tasks)
    fused = sample.data("fused")
    sample.click("next")
    first = sample.data("finding") == 0
    assert len(set(fused[first])) == 1
    sample.click("mark_class_6")
    second = sample.data("finding") == 0
    sample.click("mark_confirm")
    panel.reason.value = ""
    sample.click("mark_exclude")
    assert "reason" in sample.message
    panel.reason.value = "fold"
    sample.click("mark_exclude")
    assert not sample.message
    assert "3 of" in sample.widget("reviewed").text()
    expected = 6 * first + fused * second
    np.testing.assert_array_equal(sample.data("corrections"), expected)
    training = sample.dock.show_tab("Train")
    training.output.value = tmp_path / "next.finegrain"
    sample.click("add_corrections", wait=False)
    sample.settle(training.tasks)
    (core,) = fg.read_cores(tmp_path / "next-training" / "cores.csv", need=("li", "hi", "labels")).cores
    np.testing.assert_array_equal(fg.read_labels(core.labels), expected)


def test_the_mask_can_be_adjusted_and_is_saved(sample, tmp_path):
    panel = sample.dock.show_tab("Review")
    tissue = np.count_nonzero(sample.data("classes"))
    panel.masks.level.value = 0.5
    sample.click("apply_level")
    assert 0 < np.count_nonzero(sample.data("classes")) < 0.9 * tissue
    sample.dock.views.show("Tissue mask")
    sample.layer("mask").data[:, :20] = 0
    sample.click("apply_mask")
    classes = sample.data("classes")
    assert not classes[:, :20].any()
    assert not sample.data("plan")[:, :20].any()
    sample.dock.save(tmp_path / "r")
    sample.dock.open_stack(tmp_path / "r")
    sample.settle()
    np.testing.assert_array_equal(sample.data("classes"), classes)


def test_to_the_instrument_and_back(window, core, core_files, tmp_path):
    window.open(SAMPLE, core_files[0])
    window.dock.plan.instrument.box.value = next(
        choice for choice in window.dock.plan.instrument.box.choices if "laser" in choice
    )
    window.settle()
    window.widget("budget").box.setValue(3.5)
    window.settle()
    assert 0 < window.dock.controller.state.snapshot.summary.minutes <= 3.5
    assert memory.recall("instrument").stem == "laser"
    panel = window.dock.show_tab("Re-scan")
    window.click("pick_landmarks")
    for k, (y, x) in enumerate([(50, 50), (50, 600), (600, 300)]):
        window.viewer.layers.selection.active.add([y, x])
        panel.landmarks.item(k, 1).setText(str(x + 2000))
        panel.landmarks.item(k, 2).setText(str(y - 100))
    assert "fit to 0.0 µm" in panel.fit.text()
    window.dock.save(tmp_path / "r")
    regions = table(tmp_path / "r" / "plan.csv")
    assert float(regions[0]["stage_x_um"]) == pytest.approx(float(regions[0]["x_um"]) + 2000)
    stack = cut(core.hi, regions[0])
    window.dock.controller.add_rescans([written(tmp_path / "files" / stack.name, stack)])
    window.settle()
    assert window.layer("fused") is not None
    assert panel.regions.rowCount() == len(regions)
    window.click("show_outcomes")
    assert {1, 2} <= set(np.unique(window.data("lines")))
    window.click("next_round")
    window.dock.save(tmp_path / "r")
    assert summary(tmp_path / "r")["round"] == 2
    assert summary(tmp_path / "r")["rescans"]["counts"]["fused"] == 1


def test_a_folder_of_cores_becomes_a_sortable_table(window, cohort, tmp_path):
    folder = tmp_path / "scans"
    folder.mkdir()
    for path in cohort.parent.glob("*.ome.tif"):
        shutil.copy(path, folder)
    window.dock.open_model(SAMPLE)
    window.settle()
    panel = window.dock.show_tab("Study")
    panel.open(folder)
    window.settle(panel.tasks)
    panel.cores.table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    window.qtbot.mouseClick(
        panel.cores.table.viewport(),
        Qt.MouseButton.LeftButton,
        pos=panel.cores.table.visualItemRect(panel.cores.table.item(0, 0)).center(),
    )
    window.settle()
    results = folder / "finegrain-results"
    assert panel.cores.table.rowCount() == 4
    assert window.dock.controller.state.case.name == "simulated23"
    window.assert_shows(results / "simulated23")
    window.dock.show_tab("Review").reason.value = "torn"
    window.click("exclude_core")
    for core in ("simulated21", "simulated23"):  # the marks are there on coming back, though never saved
        window.dock.open_stack(results / core)
        window.settle()
    window.dock.show_tab("Inspect")
    window.click("save")
    window.settle(panel.tasks)
    assert table(results / "cohort.csv")[-1]["status"] == "excluded"
    assert len(list(results.rglob("*.finegrain"))) == 1


def test_labels_are_painted_and_bands_picked_and_a_cancelled_run_changes_nothing(window, cohort, tmp_path):
    panel, before = window.dock.show_tab("Train"), cohort.read_bytes()
    panel.output.value = shutil.copy(SAMPLE, tmp_path / "m.finegrain")
    panel.cores.open(cohort)
    panel.cores.rows.selectRow(1)
    window.click("paint_labels")
    window.settle(panel.tasks)
    window.click("stroke_class_6")
    window.layer("brush").paint((140, 140), 1)
    window.settle()
    assert fg.read_labels(panel.cores.ready().cores[1].labels)[140, 140] == 6
    assert cohort.read_bytes() == before
    window.click("pick_bands", wait=False)
    window.settle(panel.tasks)
    for wavenumber in (1660, 1100, 1230, 1090):
        panel.picker.toggle(wavenumber)
    assert panel.hi_bands.value == "1655, 1238"
    panel.hi_bands.value = ""
    window.click("train", wait=False)
    window.qtbot.waitUntil(lambda: "Loss" in panel.state.text(), timeout=60_000)
    window.click("cancel_training", wait=False)
    window.settle(panel.tasks)
    assert (tmp_path / "m.finegrain").read_bytes() == SAMPLE.read_bytes()
