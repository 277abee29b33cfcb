"""Rounds, an instrument's profile and the survey's design, by clicks."""

from unittest import mock

import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog
from support import table

import napari_finegrain as fg
from napari_finegrain.gui.panels.planning import PlanPanel


def test_two_rounds_are_previewed_and_saved_together(sample, tmp_path):
    before = sample.data("plan")
    sample.widget("rounds").setValue(2)
    sample.settle()
    assert "2 rounds" in sample.widget("cost").text()
    assert np.mean(sample.data("plan") != before) > 0.2
    sample.dock.save(tmp_path / "r")
    sample.settle()
    assert {row["round"] for row in table(tmp_path / "r" / "plan.csv")} == {"1", "2"}
    sample.assert_shows(tmp_path / "r", ["fused"])


def test_a_profile_is_made_from_the_form_and_the_plan_is_then_in_minutes(sample, tmp_path):
    panel = sample.dock.findChild(PlanPanel)
    panel.instrument.box.value = "Describe your instrument…"
    form = panel.instrument.form
    with mock.patch.object(QFileDialog, "getSaveFileName", return_value=(str(tmp_path / "ours"), "")):
        sample.click("save_profile")
        assert "at least one way" in form.problem.text()
        for name, value in {"pixel": 0.4, "frame": 200, "frame_time": 0.5, "setup_time": 20}.items():
            form.numbers[1][name].setValue(value)
        sample.click("save_profile")
        assert "1.1 to 11 µm" in form.problem.text()
        form.numbers[1]["pixel"].setValue(4)
        form.bands[1].setText("1030, 1338, 1655")
        sample.click("save_profile")
    (mode,) = fg.read_instrument(tmp_path / "ours.toml").modes
    assert (mode.pixel, mode.frame, mode.bands) == (4, 200, (1030, 1338, 1655))
    assert mode.frame_time == pytest.approx(0.5 / 60)
    assert not form.isVisible()
    assert "minutes" in sample.widget("cost").text()


def test_a_survey_is_chosen_from_the_comparison_and_trained(window, cohort, tmp_path):
    panel = window.dock.show_tab("Train")
    panel.steps.value, panel.output.value = 5, tmp_path / "m.finegrain"
    panel.cores.open(cohort)
    window.click("design")
    window.settle(panel.tasks)
    protocols = panel.designs.design.protocols
    chosen = next(own for own in protocols if len(own.bands) == 6 and own.pixel_um == 5.5)
    window.widget("protocols").selectRow(protocols.index(chosen))
    window.click("train")
    window.settle(panel.tasks)
    li = fg.load_model(tmp_path / "m.finegrain").li
    assert (li.bands, li.pixel_um) == (chosen.bands, 5.5)
