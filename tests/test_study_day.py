"""A study's budget, its sheet, its landmarks and its report."""

import re
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pytest
from support import SAMPLE, cut, delivered, finegrain, table, written

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.io.instrument_file import EXAMPLES
from napari_finegrain.report.measures import Measure, estimate
from napari_finegrain.report.summarising import summarise_review
from napari_finegrain.review.marks import Marks
from napari_finegrain.review.reviewer import Reviewer, cut_from_hi
from napari_finegrain.store.opening import open_review


@pytest.fixture
def surveys(mosaic, tmp_path):
    """The mosaic's table with no full scan, as a lab has it."""
    cores = [replace(core, hi=None, labels=None) for core in fg.read_cores(mosaic).cores]
    cores[0] = replace(cores[0], patient="<b>ann")
    write_cores(tmp_path / "surveys.csv", cores, None)
    return tmp_path / "surveys.csv"


def spent(study, column="cost"):
    totals = {row["core"]: 0.0 for row in table(study / "cohort.csv")}
    for row in table(study / "plan.csv"):
        totals[row["core"]] += float(row[column])
    return totals


def test_the_question_moves_the_budget_to_the_patient_at_the_cut_off(surveys, tmp_path):
    study, values = tmp_path / "study", {}
    finegrain("batch", SAMPLE, surveys, "-o", study, "--budget", "0.1%")
    for own in table(study / "measures.csv"):
        if own["core"]:
            values.setdefault(own["measure"], {})[own["core"]] = float(own["value"])
    name = max(values, key=lambda name: np.ptp([*values[name].values()]))
    for core in (min(values[name], key=values[name].get), max(values[name], key=values[name].get)):
        finegrain("plan", study, "--for-question", "--measure", f"{name} > {values[name][core]}")
        costs = spent(study)
        assert max(costs, key=costs.get) == core
        assert costs[core] > 2 * np.median([*costs.values()])
        assert sum(costs.values()) <= 4 * 0.001 * 250
    finegrain("plan", study, "--for-question", "--budget", "3%")
    assert all(spent(study).values())  # this much leaves room for every core's spot checks


@pytest.mark.parametrize("minutes", [0.5, 1.2, 3, 8, 30])
def test_the_slide_pays_for_each_mode_once_and_keeps_to_its_minutes(surveys, tmp_path, minutes):
    study = tmp_path / "study"
    budget = "--instrument", EXAMPLES["laser"], "--budget", f"{minutes} minutes"
    finegrain("batch", SAMPLE, surveys, "-o", study, "--share-budget", *budget)
    regions, total = table(study / "plan.csv"), sum(spent(study, "minutes").values())
    assert total <= minutes
    assert (len({own["core"] for own in regions}) > 2) == (minutes > 1)  # one set-up takes a minute
    scanning = sum(float(own["minutes"]) for own in table(study / "cohort.csv"))
    setups = {own["mode"]: 2 if own["pixel_um"] == "1.1" else 1 for own in regions}
    assert total == pytest.approx(scanning + sum(setups.values()))
    sheet = (study / "plan.html").read_text("utf-8")
    assert f"{total:.1f} minutes in all" in sheet
    assert re.findall(r"simulated\d+-[0-9a-f]{8}-r1-\d{4}", sheet) == [own["region"] for own in regions]


def test_the_next_round_knows_the_marks_and_the_rescans(surveys, mosaic, tmp_path):
    study = tmp_path / "study"
    finegrain("batch", SAMPLE, surveys, "-o", study, "--budget", "0.3%")
    first, scanned, excluded = (
        table(study / "plan.csv"),
        *(core.name for core in fg.read_cores(surveys).cores[:2]),
    )
    back = [own for own in first if own["core"] == scanned]
    finegrain(
        "fuse", study, *delivered(tmp_path / "back", fg.read_stack(fg.read_cores(mosaic).cores[0].hi), back)
    )
    assert not any(own["region"] in (study / "plan.html").read_text("utf-8") for own in back)
    case = open_review(study / excluded)
    fg.save_review(Reviewer().review(case.with_marks(Marks(core_excluded="folded"))), study / excluded)
    assert "to scan in 3 cores" in finegrain("plan", study, "--budget", "2%").out
    assert spent(study)[excluded] == 0
    assert {own["round"] for own in table(study / "plan.csv") if own["core"] == scanned} == {"2"}
    assert len(open_review(study / scanned).delivered.patches) == len(back)
    assert open_review(study / excluded).marks.core_excluded == "folded"


def test_one_set_of_landmarks_serves_every_core_and_their_files_come_home(surveys, mosaic, tmp_path):
    study = tmp_path / "study"
    finegrain("batch", SAMPLE, surveys, "-o", study)
    before = table(study / "plan.csv")
    points = [(9000, 5000), (9600, 5000), (9000, 5600)]
    finegrain("plan", study, *(f"--landmark={x},{y},{x + 700},{y - 90}" for x, y in points))
    after = table(study / "plan.csv")
    assert [own["region"] for own in after] == [own["region"] for own in before]
    for old, new in zip(before, after, strict=True):
        assert float(new["stage_x_um"]) == pytest.approx(float(old["stage_x_um"]) + 700)
        assert float(new["stage_y_um"]) == pytest.approx(float(old["stage_y_um"]) - 90)
    hi = fg.read_stack(fg.read_cores(mosaic).cores[0].hi)
    for k, region in enumerate(after):
        place = float(region["stage_y_um"]), float(region["stage_x_um"])
        written(tmp_path / "back" / f"{k}.ome.tif", replace(cut(hi, region), origin_um=place))
    assert "All planned regions have come back" in finegrain("fuse", study, tmp_path / "back").out


def test_the_report_has_the_tables_figures_and_keeps_text_as_text(surveys, model, tmp_path):
    study, name = tmp_path / "study", model.classes[1].name
    finegrain("batch", SAMPLE, surveys, "-o", study, "--measure", f"{name} > 20")
    page = (study / "report.html").read_text("utf-8")
    assert "<b>ann" not in page
    assert "No re-scans have been fused" in page
    assert "simulated tissue" in page
    figures = [ElementTree.fromstring(unquote(own)) for own in re.findall('charset=utf-8,([^"]+)', page)]
    assert len(figures) == len(model.classes)
    assert "<b>ann" in [own.text for own in figures[0]]
    patients = {own["patient"]: own for own in table(study / "patients.csv")}
    for own in table(study / "measures.csv"):
        if not own["core"]:
            assert f"{own['value']} ({own['low']} to {own['high']})" in page
            assert patients[own["patient"]][f"{own['measure']}_percent"] == own["value"]
    assert not re.search(r"\d{14}", (study / "patients.csv").read_text("utf-8"))


def test_spot_checks_catch_a_survey_that_is_sure_and_wrong_and_the_next_round_follows(model):
    """The survey is made to call one sure class by another's name."""
    core = fg.simulate_core(11)
    analysis = fg.analyze(model, core.li)
    sure = analysis.au < model.card.modes[0].survey_tau_au
    common = np.bincount(analysis.classes[sure]).argmax()
    other = next(value for value in model.class_values if value != common)
    fooled = replace(analysis, classes=np.where(analysis.classes == common, other, analysis.classes))
    where, found = sure & (analysis.classes == common), []
    for own in (analysis, fooled):
        first = fg.plan(own, fg.Settings(budget="0.02%", spot_checks=3))
        assert first.plan.cost <= 1.05
        assert np.count_nonzero(where & (first.plan.modes > 0)) >= 20
        case = cut_from_hi(replace(first, case=replace(first.case, hi=core.hi)))
        second = Reviewer().plan(replace(case, settings=fg.Settings(budget="0.2%", tile_um=33)))
        share = estimate(Measure("", (model.classes[other - 1].name,)), [summarise_review(second)])
        found.append((np.mean(second.plan.modes[where] > 0), share.value - share.low))
    (usual, usual_margin), (followed, margin) = found
    assert followed > 2 * usual
    assert margin > usual_margin + 0.3 * 100 * where.sum() / analysis.tissue.sum()


def test_a_short_day_is_not_spent_on_setting_up_the_slowest_mode(surveys, tmp_path):
    study = tmp_path / "study"
    budget = "--instrument", EXAMPLES["laser"], "--budget", "4 min"
    finegrain("batch", SAMPLE, surveys, "-o", study, "--for-question", *budget)
    assert any(float(row["pixel_um"]) > 5 for row in table(study / "plan.csv"))
