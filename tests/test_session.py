"""The dock's state and controller, with no window."""

import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from support import (
    SAMPLE,
    delivered,
    finegrain,
    held_open,
    saved_map,
    summary,
    table,
    with_class,
    with_exclusion,
    written,
)

import napari_finegrain as fg
from napari_finegrain.session import memory, preview, unsaved
from napari_finegrain.session.controller import Controller
from napari_finegrain.session.state import DockState
from napari_finegrain.session.tasks import Task, TaskQueue
from napari_finegrain.store.opening import open_review

EVERYTHING = slice(None), slice(None)


@pytest.fixture
def start():
    controllers = []

    def opened(*paths):
        controllers.append(own := Controller(DockState(), TaskQueue()))
        for opener, path in zip((own.open_stack, own.open_model, own.open_hi), paths, strict=False):
            opener(path)
        own.tasks.wait()
        return own

    yield opened
    for own in controllers:
        own.close()


@pytest.fixture
def review(core_files, tmp_path):
    finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "review", "--budget", "0.3%")
    return tmp_path / "review"


def mark(controller, row, col, value):
    where = np.zeros((64, 64), bool)
    where[row, col] = True
    controller.edit(with_class(controller.state.case.marks, where, value))


def test_it_needs_neither_qt_nor_torch_to_start():
    program = (
        "import sys, napari_finegrain.session.controller, napari_finegrain.session.studies;"
        "sys.exit(bool({'torch', 'qtpy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_tasks_run_in_turn_and_a_cancelled_answer_is_dropped():
    tasks, heard = TaskQueue(), []
    tasks.failed.connect(lambda kind, error: heard.append(f"{kind} failed"))
    tasks.run("a", lambda _: "a", heard.append)
    tasks.run("b", lambda _: "b", heard.append)
    tasks.run("c", lambda _: 1 / 0, heard.append)
    tasks.add(Task("d", lambda: None, heard.append))
    tasks.add(Task("e", lambda: lambda _: "e", heard.append), first=True)
    tasks.cancel("a")
    tasks.wait()
    assert heard == ["e", "b", "c failed"]


def test_a_change_is_announced_at_once_and_planned_when_it_rests(start, core_files):
    own, heard = start(core_files[0], SAMPLE), []
    own.state.on("settings", lambda: heard.append("settings"))
    own.state.on("snapshot", lambda: heard.append(own.state.snapshot.summary.tau_au))
    own.change(tau_au=0.2)
    own.change(tau_au=0.3)
    assert own.state.busy
    own.tasks.wait()
    assert heard == ["settings", "settings", 0.3]
    assert not own.state.busy


def test_a_setting_that_fails_or_is_cancelled_goes_back_and_marks_stay(start, core_files):
    own = start(core_files[0], SAMPLE)
    mark(own, 30, 30, 2)
    own.change(uniform="nothing")
    own.tasks.wait()
    assert "no mode 'nothing'" in own.state.message.text
    own.change(budget="9%")
    own.cancel()
    own.tasks.wait()
    assert own.state.settings == own.state.case.settings == fg.Settings()
    assert own.state.case.marks.classes.coarse[30, 30] == 2


@pytest.mark.parametrize(
    "changes", [{"tau_au": 0.85}, {"tau_eu": 4}, {"budget": "0.1%"}, {"ue_rule": "drue", "tau_drue": 0.05}]
)
def test_the_preview_is_far_nearer_to_the_result_than_what_it_replaces(start, core_files, changes):
    own = start(core_files[0], SAMPLE, core_files[1])
    before = own.state.snapshot
    own.change(**changes)
    live = preview.live_maps(before, own.state.case)
    own.tasks.wait()
    exact = own.state.snapshot.review
    assert np.mean(live.plan.source(*EVERYTHING) != exact.plan.modes) < 0.6 * np.mean(
        before.review.plan.modes != exact.plan.modes
    )
    categories = live.survey_doubt.source(*EVERYTHING)
    np.testing.assert_array_equal(np.isin(categories, (2, 3)), np.isin(exact.sorting.categories, (2, 3)))


def test_a_slides_view_is_exact_before_the_rest_of_it(start, core_files, monkeypatch):
    monkeypatch.setattr("napari_finegrain.session.controller._SLOW_TO_SORT", 0)
    own, shown, view = start(core_files[0], SAMPLE), [], (slice(3, 60, 2), slice(5, 50, 2))
    before = own.state.snapshot

    def look():
        if own.state.refit:
            assert own.state.snapshot is before
            shown.append(
                preview.live_maps(before, own.state.case, own.state.refit).survey_doubt.source(*view)
            )

    own.state.on("refit", look)
    own.change(tau_au=0.05)
    rough = preview.live_maps(before, own.state.case).survey_doubt.source(*view)
    own.tasks.wait()
    exact = own.state.snapshot.review.sorting.categories[view]
    np.testing.assert_array_equal(shown, [exact])
    assert (rough != exact).any()


def test_the_preview_of_a_uniform_scan_is_that_scan(start, core_files):
    own = start(core_files[0], SAMPLE)
    own.change(uniform="10bands-11um")
    own.tasks.wait()
    before = own.state.snapshot
    own.change(tau_au=0.9)
    live = preview.live_maps(before, own.state.case)
    np.testing.assert_array_equal(live.plan.source(*EVERYTHING), before.review.plan.modes)


def test_marks_made_during_a_save_are_not_lost_and_not_yet_saved(start, review):
    own = start(review)
    mark(own, 30, 30, 1)
    own.tasks.wait()
    own.save(review)
    mark(own, 31, 31, 2)
    own.tasks.wait()
    assert np.count_nonzero(saved_map(review, "pathologist-classes")) == 1
    assert np.count_nonzero(own.state.case.marks.classes.coarse) == 2
    assert own.state.case.has_unsaved_work


def test_another_windows_unsaved_work_is_left_alone_until_it_closes(start, review):
    first = start(review)
    mark(first, 30, 30, 1)
    first.tasks.wait()
    second = start(review)
    assert not second.state.case.marks.any
    mark(second, 31, 31, 2)
    second.save(review)
    second.tasks.wait()
    first.close()
    third = start(review)
    assert third.state.case.marks.classes.coarse[[30, 31], [30, 31]].tolist() == [1, 2]
    third.save(review)
    third.close()
    assert np.count_nonzero(saved_map(review, "pathologist-classes")) == 2


def test_an_erasure_is_saved_and_a_replaced_folder_erases_nothing(start, review, core_files):
    own = start(review)
    for row, value in ((30, 1), (31, 2), (30, 0)):
        mark(own, row, 30, value)
        own.save(review)
        own.tasks.wait()
    assert np.count_nonzero(saved_map(review, "pathologist-classes")) == 1
    assert not list((memory.home() / "unsaved").iterdir())
    review.rename(review.with_name("elsewhere"))
    finegrain("analyze", SAMPLE, core_files[0], "-o", review, "--budget", "0.3%")
    own.save(review)
    own.tasks.wait()
    assert saved_map(review, "pathologist-classes")[31, 30] == 2


def test_a_window_that_changed_no_setting_leaves_a_newer_round_in_place(start, review):
    idle, planning = start(review), start(review)
    planning.change(budget="1%")
    planning.save(review)
    planning.tasks.wait()
    plan = table(review / "plan.csv")
    mark(idle, 30, 30, 1)
    idle.save(review)
    idle.tasks.wait()
    assert table(review / "plan.csv") == plan
    assert str(idle.state.settings.budget) == "1%"


def test_excluding_tissue_or_changing_the_model_plans_no_new_round(start, review, model, tmp_path):
    own, plan = start(review), table(review / "plan.csv")
    fg.save_model(replace(model, card=replace(model.card, tau_drue=1.0)), tmp_path / "new")
    own.edit(with_exclusion(own.state.case.marks, own.state.snapshot.review.plan.modes > 0, "fold"))
    own.set_tissue(0.5)
    own.open_model(tmp_path / "new")
    own.save(review)
    own.tasks.wait()
    assert table(review / "plan.csv") == plan
    assert summary(review)["tau_drue"] == 1
    assert list(open_review(review).marks.maps) == ["excluded", "tissue"]


def test_marks_follow_their_class_by_name_or_stay_with_the_old_model(start, review, model, tmp_path):
    first, second, *rest = model.classes
    swapped = (replace(first, value=2), replace(second, value=1), *rest)
    for name, classes in (("swapped", swapped), ("renamed", (replace(first, name="new"), second, *rest))):
        fg.save_model(replace(model, card=replace(model.card, classes=classes)), tmp_path / name)
    own = start(review)
    mark(own, 30, 30, 1)
    own.open_model(tmp_path / "swapped")
    own.tasks.wait()
    assert own.state.case.marks.classes.coarse[30, 30] == 2
    own.open_model(tmp_path / "renamed")
    own.tasks.wait()
    assert f"marked {first.name}, which this model lacks" in own.state.message.text
    assert saved_map(unsaved.kept()[0], "pathologist-classes")[30, 30] == 2


def test_a_review_is_saved_though_its_batchs_table_is_held_open(start, cohort, core, tmp_path):
    finegrain("batch", SAMPLE, cohort, "-o", tmp_path / "out")
    own = start(folder := tmp_path / "out" / "simulated20")
    own.edit(replace(own.state.case.marks, core_excluded="torn"))
    with held_open(tmp_path / "out" / "cohort.csv"):
        own.save(folder)
        own.tasks.wait()
    assert "cohort.csv" in own.state.message.text
    assert summary(folder)["core_excluded"] == "torn"
    assert not own.state.case.has_unsaved_work


def test_rescans_added_in_two_windows_are_all_fused(start, review, core, tmp_path):
    files = delivered(tmp_path / "files", core.hi, table(review / "plan.csv"))
    together = shutil.copytree(review, tmp_path / "together")
    for own, part in [(start(review), files[::2]), (start(review), files[1::2])]:
        own.add_rescans(part)
        own.save(review)
        own.tasks.wait()
    finegrain("fuse", together, *files)
    np.testing.assert_array_equal(saved_map(review, "fused"), saved_map(together, "fused"))


LANDMARKS = ((50, 50, -50, 2050), (50, 600, -50, 2600), (600, 300, 500, 2300))


@pytest.mark.parametrize("other_scan", [False, True])
def test_unsaved_work_opens_though_its_folder_was_replaced(start, review, core_files, tmp_path, other_scan):
    own = start(review)
    mark(own, 30, 30, 1)
    own.close()
    shutil.rmtree(review)
    survey = written(tmp_path / "other.ome.tif", fg.simulate_core(8).li) if other_scan else core_files[0]
    finegrain("analyze", SAMPLE, survey, "-o", review, "--budget", "1%")
    folder = start(review)
    assert not folder.state.case.marks.any
    assert "no longer fits" in folder.state.message.text
    copy = start(unsaved.kept()[0])
    assert copy.state.case.marks.classes.coarse[30, 30] == 1
    assert copy.state.folder is None


def test_landmarks_outlive_a_cancel_and_a_new_analysis(start, review, analysis):
    own = start(review)
    own.change(landmarks=LANDMARKS)
    own.cancel()
    assert own.state.settings.landmarks == LANDMARKS
    own.save(review)
    own.tasks.wait()
    fg.save_review(fg.plan(analysis, fg.Settings(budget="1%")), review)
    region = table(review / "plan.csv")[0]
    assert float(region["stage_x_um"]) == pytest.approx(float(region["x_um"]) + 2000)


def test_a_dropped_draft_stays_dropped(start, review):
    own = start(review)
    own.change(budget="1%")
    mark(own, 30, 30, 1)
    own.tasks.wait()
    own.ask_for_next_round(False)
    own.close()
    assert start(review).state.case.plan_is_frozen


def test_a_window_that_only_marks_takes_the_folders_newer_model(start, review, model, tmp_path):
    fg.save_model(replace(model, card=replace(model.card, tau_drue=1.0)), tmp_path / "new")
    idle, other = start(review), start(review)
    other.open_model(tmp_path / "new")
    other.save(review)
    other.tasks.wait()
    mark(idle, 30, 30, 1)
    idle.save(review)
    idle.tasks.wait()
    assert summary(review)["tau_drue"] == idle.state.model.card.tau_drue == 1
    assert idle.state.case_is_current
    assert saved_map(review, "pathologist-classes")[30, 30] == 1


def test_a_save_that_was_cancelled_too_late_is_known_to_have_happened(start, review):
    own = start(review)
    mark(own, 30, 30, 1)
    own.tasks.wait()
    own.save(review)
    while not (review / "pathologist-classes.ome.tif").exists():
        time.sleep(0.005)
    own.cancel()
    own.tasks.wait()
    assert not own.state.case.has_unsaved_work


def test_a_painted_mask_is_saved_though_it_was_never_applied(start, review):
    own = start(review)
    mask = own.state.case.analysis.tissue.copy()
    mask[:20] = False
    own.paint_mask(mask)
    own.save(review)
    own.tasks.wait()
    np.testing.assert_array_equal(saved_map(review, "pathologist-tissue"), mask)


def test_a_new_mark_settles_a_dispute_on_its_pixels(start, review):
    windows = start(review), start(review)
    for value, own in enumerate(windows, 1):
        mark(own, 30, 30, value)
        own.save(review)
        own.tasks.wait()
    assert "first as benign epithelium, and later as malignant" in summary(review)["notes"][-1]
    mark(windows[1], 30, 30, 3)
    assert not windows[1].state.case.marks.disputed
