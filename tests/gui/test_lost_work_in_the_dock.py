"""Ways in which a pathologist's work in the window was once lost."""

import shutil

import numpy as np
import pytest
from support import SAMPLE, delivered, finegrain, saved_map, summary, table

import napari_finegrain as fg


@pytest.fixture
def review(core_files, tmp_path):
    finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "review", "--budget", "0.3%")
    return tmp_path / "review"


def test_two_windows_keep_each_others_marks_and_ask_where_they_collide(window, another_window, review):
    second = another_window()
    for own in (window, second):
        own.dock.open_stack(review)
        own.settle()
    window.mark(slice(20, 24), slice(20, 24), 1)
    second.mark(slice(22, 30), slice(22, 30), 2)
    window.dock.save(review)
    second.dock.save(review)
    second.settle()
    expected = np.zeros((64, 64))
    expected[22:30, 22:30], expected[20:24, 20:24] = 2, 1
    np.testing.assert_array_equal(saved_map(review, "pathologist-classes"), expected)
    np.testing.assert_array_equal(second.data("corrections")[::10, ::10], expected)
    assert second.widget("dispute").isVisible()
    assert np.count_nonzero(second.data("disputed")) == 4
    second.click("use_later")
    second.dock.save(review)
    expected[22:24, 22:24] = 2
    np.testing.assert_array_equal(saved_map(review, "pathologist-classes"), expected)
    assert not second.widget("dispute").isVisible()
    assert not list(review.glob("*disputed*"))


def test_opening_a_core_does_not_change_the_budget_of_its_batch(window, cohort, tmp_path):
    cores = shutil.copytree(cohort.parent, tmp_path / "cores") / "cores.csv"
    window.dock.open_model(SAMPLE)
    window.dock.controller.change(instrument=fg.read_instrument("laser"), budget="12min")
    window.settle()
    panel, results = window.dock.show_tab("Study"), cores.with_name("finegrain-results")
    panel.share.value = True
    panel.open(cores)
    window.settle(panel.tasks)
    before = table(results / "plan.csv")
    panel.cores.table.cellClicked.emit(0, 0)
    window.settle()
    panel._again.click()
    window.settle(panel.tasks)
    assert table(results / "plan.csv") == before
    panel.day.budget.value = "5 min"
    window.click("run_again", wait=False)
    window.settle(panel.tasks)
    assert 0 < sum(float(row["minutes"]) for row in table(results / "plan.csv")) <= 5


def test_saving_after_a_delivery_adds_no_round_until_one_is_asked_for(window, core, review, tmp_path):
    regions = table(review / "plan.csv")
    window.dock.open_stack(review)
    window.settle()
    window.widget("tau_au").setValue(0.3)
    window.settle()
    window.dock.controller.add_rescans(delivered(tmp_path / "files", core.hi, regions[:5]))
    window.settle()
    window.dock.save(review)
    assert table(review / "plan.csv") == regions
    window.widget("tau_au").setValue(0.2)
    window.mark(30, 30, 1)
    window.dock.save(review)
    assert table(review / "plan.csv") == regions
    window.click("toggle_round")
    assert "draft of round 2" in window.widget("round").text()
    drafted = window.data("plan")
    window.dock.save(review)
    window.settle()
    assert summary(review)["round"] == 2
    np.testing.assert_array_equal(window.data("plan"), drafted)


def test_a_save_that_waits_behind_fusing_is_made_when_the_window_closes(window, core, review, tmp_path):
    files = delivered(tmp_path / "files", core.hi, table(review / "plan.csv")[:5])
    window.dock.open_stack(review)
    window.settle()
    window.dock.controller.add_rescans(files)
    window.click("save", wait=False)
    window.viewer.window.remove_dock_widget(window.holder)
    assert len(list((review / "acquired").iterdir())) == 5


def test_after_a_restart_the_batch_and_the_painting_are_there(window, another_window, cohort, tmp_path):
    cores = shutil.copytree(cohort.parent, tmp_path / "cores") / "cores.csv"
    window.dock.open_model(SAMPLE)
    window.settle()
    batch = window.dock.show_tab("Study")
    batch.open(cores)
    window.settle(batch.tasks)
    training = window.dock.show_tab("Train")
    training.output.value = tmp_path / "mine.finegrain"
    training.cores.open(cores)
    training.cores.rows.selectRow(1)
    window.click("paint_labels")
    window.settle(training.tasks)
    window.click("stroke_class_6")
    window.layer("brush").paint((140, 140), 1)
    window.settle()
    window.dock.close()

    again = another_window()
    batch = again.dock.show_tab("Study")
    again.settle(batch.tasks)
    assert batch.cores.table.rowCount() == 4
    training = again.dock.show_tab("Train")
    assert "Your painting on simulated21" in training.cores.hint.text()
    assert training.output.value == tmp_path / "mine.finegrain"
    assert fg.read_labels(training.cores.ready().cores[1].labels)[140, 140] == 6
