import subprocess
import sys
import time
from dataclasses import replace

import format_writers
import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel
from scipy import ndimage
from support import MAPS, ROOT, SAMPLE, altered, cut, finegrain, summary, table, written

from napari_finegrain.core import sources
from napari_finegrain.session import levels, memory

ROLES = (*MAPS, "li", "hi", "plan", "fused")


@pytest.fixture(scope="module")
def slide(core, tmp_path_factory):
    return written(
        tmp_path_factory.mktemp("slide") / "slide.ome.tif",
        altered(core.li, lambda x: np.tile(x, (1, 18, 24))),
    )


def test_one_click_shows_every_map_of_the_sample_aligned_in_microns(sample):
    for role in ROLES:
        layer = sample.layer(role)
        np.testing.assert_allclose(layer.translate[-2:] - layer.scale[-2:] / 2, 0, atol=1e-6)
        np.testing.assert_allclose(np.multiply(layer.data.shape[-2:], layer.scale[-2:]), 704)
        assert str(layer.units[-1]) == "micrometer"
    assert "Simulated" in sample.dock.warnings.caveat.text()
    assert not sample.widget("alarm").isVisible()
    assert sample.viewer.canvas.overlays.scale_bar.visible
    assert set(np.unique(sample.data("categories"))) == {
        0,
        1,
        2,
        3,
        4,
    }
    assert sum(path.stat().st_size for path in (ROOT / "sample_data").glob("*.*")) < 10e6


def test_napari_opens_the_sample_and_the_dock_takes_it_over(window):
    window.viewer.open_sample("napari-finegrain", "phantom")
    window.settle()
    assert all(window.layer(role) is not None for role in ROLES)


def test_after_any_path_of_moves_the_dock_holds_what_the_command_writes(window, core_files, tmp_path):
    window.open(SAMPLE, *core_files)
    rng = np.random.default_rng(0)
    final = {"tau_eu": 9.5, "tau_au": 0.3, "tau_drue": 0.05, "budget": 0.7}
    for name in rng.choice(list(final), 25):
        window.widget(name).setValue(rng.uniform(0, 3 * final[name]))
        window.qtbot.wait(int(rng.choice([0, 40, 220])))
    window.dock.doubt.rule.value = "either"
    for name, value in final.items():
        window.widget(name).setValue(value)
    assert window.dock.busy
    window.settle()
    options = "--tau-eu", 9.5, "--tau-au", 0.3, "--tau-drue", 0.05, "--budget", "0.7%", "--ue-rule", "either"
    finegrain("analyze", SAMPLE, core_files[0], "--hi", core_files[1], "-o", tmp_path / "command", *options)
    window.assert_shows(tmp_path / "command")
    window.dock.save(tmp_path / "dock")
    assert table(tmp_path / "dock" / "plan.csv") == table(tmp_path / "command" / "plan.csv")
    assert f"{summary(tmp_path / 'command')['cost']:.2f}" in window.widget("cost").text()


@pytest.mark.parametrize(("name", "value"), [("tau_au", 0.9), ("tau_eu", 4), ("budget", 0.1)])
def test_the_preview_follows_at_once_and_is_then_made_exact(sample, name, value):
    before = {role: sample.data(role) for role in ("plan", "fused")}
    sample.widget(name).setValue(value)
    preview = sample.data("fused")
    assert "preview" in sample.layer("fused").name
    assert all(np.mean(sample.data(role) != old) > 0.005 for role, old in before.items())
    sample.settle()
    assert "preview" not in sample.layer("fused").name
    exact = sample.data("fused")
    moved = exact != before["fused"]
    assert np.mean((preview == exact)[moved]) > 0.6
    assert np.mean(preview != exact) < np.mean(moved)


def test_controls_are_dragged_typed_and_reset(sample):
    tau, budget = sample.widget("tau_au"), sample.widget("budget")
    calibrated = tau.value()
    sample.drag("tau_au", (calibrated, 0.1), (0.8, 0.1))
    assert tau.value() == pytest.approx(0.8, abs=0.02)
    sample.settle()
    start = budget.plot.point.pos()
    sample.drag("budget", (start.x(), start.y()), (-1, start.y()))
    assert budget.value() == pytest.approx(0.1, rel=0.2)
    tau.box.selectAll()
    sample.qtbot.keyClicks(tau.box, "0.25")
    sample.qtbot.keyClick(tau.box, Qt.Key.Key_Return)
    sample.settle()
    assert sample.dock.controller.state.snapshot.summary.tau_au == 0.25
    sample.click("reset_tau_au")
    assert tau.value() == calibrated


def test_a_note_about_the_thresholds_does_not_move_them(sample):
    tau = sample.widget("tau_au")
    top = tau.y()
    tau.setValue(0.999)
    sample.settle()
    assert "At these thresholds" in sample.dock.plan.advice.text()
    assert tau.y() == top


def test_without_hi_there_is_a_plan_and_no_fused_map_and_the_model_is_remembered(window, core_files):
    memory.remember("model", None)
    window.dock.open_stack(core_files[0])
    window.settle()
    assert "choose a model" in window.message
    window.dock.open_model(SAMPLE)
    window.settle()
    assert window.data("plan").any()
    assert window.layer("fused") is None
    assert not window.widget("view_compare").isEnabled()
    again = type(window.dock)(window.viewer)
    window.qtbot.addWidget(again)
    again.open_stack(core_files[0])
    window.qtbot.waitUntil(
        lambda: again.controller.state.snapshot is not None and not again.busy, timeout=60_000
    )
    assert again.controller.state.model_path == SAMPLE


def test_bad_input_gets_a_plain_message_and_loses_nothing(window, core, core_files, tmp_path):
    window.open(SAMPLE, *core_files)
    before = {role: window.data(role) for role in ROLES}
    (tmp_path / "broken.finegrain").write_bytes(SAMPLE.read_bytes()[:999])
    attempts = [
        (window.dock.open_model, tmp_path / "broken.finegrain", "is damaged"),
        (
            window.dock.open_hi,
            written(tmp_path / "small.ome.tif", core.hi.crop(0, 0, 300, 640)),
            "does not cover",
        ),
        (window.dock.open_stack, tmp_path / "nowhere.tif", "nowhere.tif"),
        (
            window.dock.open_stack,
            written(tmp_path / "coarse.ome.tif", replace(core.li, pixel_size_um=(20, 20))),
            "coarser",
        ),
        (
            window.dock.open_stack,
            written(tmp_path / "three.ome.tif", altered(core.li, lambda x: x[:3], bands=core.li.bands[:3])),
            "lacks the band 1655",
        ),
    ]
    for opener, path, words in attempts:
        opener(path)
        window.settle()
        assert words in window.message
        for role, data in before.items():
            np.testing.assert_array_equal(window.data(role), data)
    window.click("offer_train")
    assert window.widget("train").isVisible()


@pytest.mark.parametrize("source", ["file", "layer"])
def test_what_a_file_or_a_layer_lacks_is_asked_for(window, core, analysis, tmp_path, source):
    window.dock.open_model(SAMPLE)
    if source == "file":
        tifffile.imwrite(tmp_path / "bare.tif", core.li.data, photometric="minisblack")
        window.dock.open_stack(tmp_path / "bare.tif")
    else:
        window.viewer.add_image(core.li.data, rgb=False)
        window.dock.opening.open_selected_layer()
    window.settle()
    details = window.dock.messages.details
    details.pixel_um.value, details.bands.value = "11", "1080, 1238, 1545, 1655"
    window.click("use_details")
    np.testing.assert_array_equal(window.data("eu"), analysis.eu)


def test_an_infrared_file_dropped_on_the_canvas_is_analysed(window, core, analysis, tmp_path):
    window.dock.open_model(SAMPLE)
    fields = {"wavelength": "{1080, 1238, 1545, 1655}", "pixel_size": "{11, 11, units=um}"}
    format_writers.envi(tmp_path, np.asarray(core.li.data), **fields)
    window.viewer.open(tmp_path / "a.dat", plugin=None)
    window.settle()
    np.testing.assert_array_equal(window.data("classes"), analysis.classes)


def test_the_alarm_shows_above_every_tab(window, core, tmp_path):
    window.open(SAMPLE, written(tmp_path / "swapped.ome.tif", altered(core.li, lambda x: x[[1, 2, 0, 3]])))
    panel = window.dock.show_tab("Review")
    window.settle(panel.tasks)
    assert window.widget("alarm").isVisible()
    assert "Most of this stack" in panel.whole.text()
    assert panel.list.rowCount() == 0


def test_views_choose_the_layers_and_deleting_or_renaming_them_does_no_harm(sample):
    sample.click("view_compare")
    assert sample.visible == {"stain", "lines"}
    sample.dock.views.show("Doubt (AU)")
    assert sample.visible == {"stain", "au", "lines"}
    hatched = sample.data("lines").reshape(64, 10, 64, 10).any(axis=(1, 3))
    np.testing.assert_array_equal(hatched, sample.data("categories") == 4)
    sample.layer("plan").name = "mine"
    sample.viewer.layers.remove(sample.layer("categories"))
    sample.widget("tau_au").setValue(0.6)
    sample.settle()
    assert sample.layer("plan").name == "mine"
    assert sample.layer("categories") is not None
    sample.viewer.layers.clear()
    sample.click("view_doubt")
    assert sample.visible == {"stain", "current", "lines"}


def test_explain_reads_the_pixel_under_the_cursor(sample):
    sample.widget("budget").setValue(0.1)
    sample.settle()
    panel = sample.dock.show_tab("Explain")
    for category, words in (
        (1, "needs no re-scan"),
        (2, "forecast"),
        (3, "unlikely to help"),
        (4, "look at it yourself"),
    ):
        row, col = np.argwhere((sample.data("current") == category) & (sample.data("plan") == 0))[1]
        sample.viewer.cursor.position = (0, 11 * row + 5, 11 * col + 5)
        sample.qtbot.waitUntil(lambda words=words: words in sample.widget("explanation").text())
        assert panel.scores.item(1, 1).text() == f"{sample.data('au')[row, col]:.3g}"


def test_cancel_is_quick_and_keeps_what_was_open(sample, slide):
    before = sample.data("fused")
    sample.dock.open_stack(slide)
    sample.qtbot.waitUntil(lambda: sample.dock.controller.tasks.has("analyse"), timeout=20_000)
    sample.qtbot.wait(200)
    started = time.monotonic()
    sample.click("cancel")
    assert time.monotonic() - started < 5
    assert sample.dock.controller.state.case.analysis.shape == (64, 64)
    np.testing.assert_array_equal(sample.data("fused"), before)


def test_a_second_stack_mid_run_wins_and_closing_mid_run_does_no_harm(sample, slide, core_files, analysis):
    for then in (
        lambda: sample.dock.open_stack(core_files[0]),
        lambda: sample.viewer.window.remove_dock_widget(sample.holder),
    ):
        sample.dock.open_stack(slide)
        sample.qtbot.waitUntil(lambda: sample.dock.controller.tasks.has("analyse"), timeout=20_000)
        then()
        sample.settle()
        np.testing.assert_array_equal(sample.data("eu"), analysis.eu)


def test_a_slides_layers_are_lazy_and_still_exact(window, slide, tmp_path):
    window.open(SAMPLE, slide)
    window.click("view_plan")
    window.widget("tau_au").setValue(0.5)
    window.settle()
    finegrain("analyze", SAMPLE, slide, "-o", tmp_path, "--tau-au", 0.5)
    assert window.layer("categories").multiscale
    window.assert_shows(tmp_path, MAPS)


@pytest.mark.parametrize("key", [np.s_[...], np.s_[3], np.s_[2:9, 1], np.s_[::2, 4:], np.s_[-1, -2]])
def test_a_lazy_level_is_indexed_like_its_array(key):
    values = np.arange(37 * 41).reshape(37, 41)
    fine = sources.coarse(sources.of(values), values.shape, 5)
    np.testing.assert_array_equal(
        levels.Level(fine, (185, 205), 0, 4, int)[key], values.repeat(5, 0).repeat(5, 1)[::4, ::4][key]
    )


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_panel_fits_a_small_window(sample, theme):
    sample.viewer.theme = theme
    for index in range(sample.dock.tabs.count()):
        sample.dock.tabs.setCurrentIndex(index)
        sample.qtbot.wait(60)
        assert sample.dock.tabs.currentWidget().horizontalScrollBar().maximum() == 0, (
            sample.dock.tabs.tabText(index)
        )
    assert sample.dock.width() < 350
    assert sample.dock.window().height() <= 768
    assert all(
        label.textFormat() == Qt.TextFormat.PlainText
        for label in sample.dock.messages.findChildren(QLabel, "message")
    )


def test_building_the_dock_imports_no_slow_library():
    program = (
        "import sys, napari; napari.Viewer(show=False).window.add_plugin_dock_widget('napari-finegrain'); "
        "sys.exit(bool({'torch', 'scipy.ndimage'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


def test_the_alarm_shows_where_and_can_be_accepted_for_one_core(window, core, core_files, tmp_path):
    blurred = altered(core.li, lambda x: ndimage.gaussian_filter(x, (0, 2, 2)))
    window.click("cpu_only")
    window.open(SAMPLE, written(tmp_path / "blurred.ome.tif", blurred))
    assert window.dock.controller.state.device == "cpu"
    assert "blurred" in window.widget("alarm").text()
    assert window.layer("alarm").visible
    assert set(np.unique(window.data("categories"))) == {0, 4}
    window.click("accept_flagged")
    assert "accepted as sound" in window.widget("alarm").text()
    assert 1 in window.data("categories")
    window.open(SAMPLE, core_files[0])
    assert not window.dock.controller.state.settings.accept_flagged
    assert "alarm" not in [layer.metadata.get("finegrain") for layer in window.viewer.layers]


def test_the_dock_offers_to_turn_rescans_that_lie_another_way(window, core, core_files, tmp_path):
    finegrain(
        "analyze",
        SAMPLE,
        core_files[0],
        "-o",
        tmp_path / "r",
        "--policy",
        "max-au",
        "--tile-um",
        176,
        "--budget",
        "45%",
    )
    flipped = [
        altered(cut(core.hi, region), lambda x: x[:, ::-1]) for region in table(tmp_path / "r/plan.csv")
    ]
    window.dock.open_stack(tmp_path / "r")
    window.settle()
    window.dock.controller.add_rescans([written(tmp_path / "files" / stack.name, stack) for stack in flipped])
    window.settle()
    assert "only when flipped top to bottom" in window.widget("message").text()
    window.click("use_details")
    assert window.dock.controller.state.case.delivered.match[1] > 0.97
