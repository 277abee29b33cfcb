"""The tissue under every map, the stain, what a control changes, and a window that keeps still."""

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from support import SAMPLE

import napari_finegrain as fg
from napari_finegrain.core.affine import mapped
from napari_finegrain.gui.roles import BENEATH, VIEWS
from napari_finegrain.gui.tissue_layers import beside
from napari_finegrain.simulation.staining import simulate_stain


def test_the_tour_points_at_something_in_each_step_and_every_view_has_tissue_beneath(window, tmp_path):
    window.click("try_sample")
    rings = []
    for _ in range(5):
        assert "pointer" in window.visible
        rings.append(window.data("pointer").tobytes())
        window.click("tour_next")
    assert len(set(rings)) >= 4
    assert not window.widget("tour").isVisible()
    assert window.widget("core_name").text() == "Simulated sample"
    for name in [name for name, view in VIEWS.items() if view.needs != "trial"]:
        window.dock.views.show(name)
        assert window.dock.views.current == name
        assert window.visible & set(BENEATH), name
        assert len(window.viewer.layers) <= 15
    window.click("view_diagnosis")
    assert [key.name for key in window.widget("legend").keys][:2] == [
        "benign epithelium",
        "malignant epithelium",
    ]
    for name in ("a.png", "a.pdf"):
        window.dock.save_figure(tmp_path / name)
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    red, green, _ = np.moveaxis(np.asarray(Image.open(tmp_path / "a.png").convert("RGB"), int), -1, 0)
    assert np.mean(red > green + 30) > 0.2  # the stain's pink


def test_a_held_key_bares_the_tissue_and_the_look_is_the_users(sample):
    def opacities():
        return [sample.layer(role).opacity for role in ("fused", "lines")]

    sample.widget("opacity").setValue(10)
    before = opacities()
    sample.dock.window().activateWindow()
    sample.qtbot.waitUntil(sample.dock.window().isActiveWindow)
    sample.qtbot.keyPress(sample.dock, Qt.Key.Key_H)
    assert opacities() == [0, 0]
    sample.qtbot.keyRelease(sample.dock, Qt.Key.Key_H)
    assert opacities() == before == pytest.approx([0.1, 0.45])
    sample.dock.show_tab("Tissue")
    sample.widget("look").setCurrentIndex(1)
    sample.widget("look").activated.emit(1)
    sample.click("view_tissue")
    assert sample.visible == {"tissue"}
    assert [key.name for key in sample.widget("legend").keys] == [
        f"{band} cm⁻¹" for band in (1080, 1238, 1545, 1655)
    ]
    assert sample.data("tissue").shape[:2] == (640, 640)
    assert np.mean(sample.data("tissue")[..., :3].min(axis=-1) > 230) < 0.03
    assert sample.data("tissue")[0, 0, :3].max() < 60  # bare slide is dark in a mix of bands


def test_a_move_lights_what_it_changes_and_a_control_with_no_effect_says_so(sample):
    def places():
        return [
            sample.widget(name).mapToGlobal(QPoint()) for name in ("tau_au", "budget", "view_plan", "save")
        ]

    before, where = {role: sample.data(role) for role in ("current", "plan", "fused")}, places()
    sample.widget("tau_drue").setValue(0.5)
    assert "no other effect" in sample.widget("change").text()
    sample.settle()
    np.testing.assert_array_equal(sample.data("changed") > 0, sample.data("drue") >= 0.5)
    np.testing.assert_array_equal(sample.data("plan"), before["plan"])
    sample.widget("tau_au").setValue(0.7)
    assert sample.data("changed").any()
    sample.settle()
    moved = [sample.data(role) != old for role, old in before.items()]
    coarse = ((moved[0] | moved[1]) & (sample.data("classes") > 0)).repeat(10, 0).repeat(10, 1)
    np.testing.assert_array_equal(sample.data("changed") > 0, coarse | moved[2])
    assert "The plan" in sample.widget("change").text()
    sample.dock.controller.report(fg.FinegrainError("A long complaint. " * 12))
    sample.qtbot.wait(50)
    assert places() == where
    sample.widget("tau_eu").setValue(1000)
    sample.settle()
    assert not sample.message
    sample.dock.highlight.put_out()
    sample.widget("tau_eu").setValue(2000)
    sample.settle()
    assert "has no effect" in sample.widget("change").text()
    sample.click("view_compare")
    assert sample.layer("changed") is None
    assert (sample.dock.views.caption.title, sample.dock.views.caption.right_title) == (
        "Left of the line: survey alone",
        "Right: fused with simulated re-scans",
    )
    halves = []
    for percent in (0, 100):
        sample.widget("swipe").setValue(percent)
        halves.append(sample.data("lines"))
    assert np.mean(halves[0] != halves[1]) > 0.05


def test_a_stain_that_does_not_fit_stays_out_from_under_the_maps_until_it_is_mended(
    window, core_files, tmp_path
):
    picture, to_um = simulate_stain(fg.simulate_core(8), 200)
    Image.fromarray(picture).save(tmp_path / "next section.jpg")
    window.open(SAMPLE, core_files[0])
    window.dock.open_stain(tmp_path / "next section.jpg", 0.55)
    window.settle()
    assert "Not to be trusted" in window.widget("alignment").text()
    window.click("view_diagnosis")
    assert "stain" not in window.visible
    window.click("mend_stain")
    points, shown = window.viewer.layers.selection.active, beside(window.dock.state.case.stain)
    for place in np.array([[400, 400], [1000, 500], [600, 1000]]):
        for affine in (to_um, shown):
            points.add(mapped(affine, place)[::-1])
    assert list(points.text.values) == list("112233")
    window.click("use_landmarks")
    assert "its 3 landmarks to within 0 µm" in window.widget("alignment").text()
    window.click("accept_stain")
    window.dock.save(tmp_path / "r")
    window.dock.open_stack(tmp_path / "r")
    window.settle()
    window.click("view_diagnosis")
    assert "stain" in window.visible
    np.testing.assert_allclose(
        window.layer("stain").data_to_world([299.5, 699.5]),
        mapped(to_um, np.array([700, 300]))[::-1],
        atol=0.01,
    )


def test_the_study_and_training_have_docks_whose_work_outlives_them(window, cohort):
    holder, _ = window.viewer.window.add_plugin_dock_widget("napari-finegrain", "Train")
    window.dock.panel("Train").cores.open(cohort)
    window.viewer.window.remove_dock_widget(holder)
    window.qtbot.wait(50)
    assert window.dock.show_tab("Train").cores.rows.rowCount() == 4
    window.qtbot.waitUntil(window.widget("train").isVisible)
    window.viewer.window.remove_dock_widget(window.holder)
    assert not window.viewer.window.dock_widgets
