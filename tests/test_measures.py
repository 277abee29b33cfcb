"""Each core's and patient's numbers, and how sure they are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import SAMPLE, altered, finegrain, table, with_class

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.report.measures import Measure, estimate, measures_of
from napari_finegrain.report.summarising import summarise_review
from napari_finegrain.report.summary import ClassAreas, ShareMargins, Summary
from napari_finegrain.review.marks import Marks
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.uncertainty.share_intervals import fit_interval_scale


def summary_of(areas, points):
    margins = ShareMargins(points=points and dict.fromkeys(areas, points))
    return Summary.model_construct(
        areas_mm2=ClassAreas.model_construct(reviewed=areas), share_margins=margins
    )


def test_intervals_fitted_on_a_few_cores_hold_nine_times_in_ten_on_new_ones():
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        shares, doubts = rng.dirichlet([2] * 4, 30), rng.uniform(0.02, 0.2, (30, 4))
        truths = shares + rng.standard_t(3, shares.shape) * doubts**0.5 * (0.05, 0.1, 0.1, 0.2)
        reach = fit_interval_scale(shares[:10], truths[:10], doubts[:10])
        margins = reach * np.sqrt(doubts)
        held.append(np.abs(shares - truths)[10:] <= margins[10:])
    assert 0.89 < np.mean(held) < 0.94
    assert fit_interval_scale(shares[:7], truths[:7], doubts[:7]) is None


def test_groups_ratios_and_patients_by_hand():
    core, small = summary_of({"a": 2, "b": 5, "c": 3}, 5), summary_of({"a": 2, "b": 0, "c": 0}, 10)
    own = {each.name: each for each in measures_of("abc", ["A + b", "r = a / b > 0,7", "part = a / (a + b)"])}
    assert estimate(own["a"], [core]) == pytest.approx((20, 15, 25))
    assert estimate(own["a + b"], [core]) == pytest.approx((70, 65, 75))
    assert estimate(own["r"], [core]) == pytest.approx((0.4, 1.5 / 5.5, 2.5 / 4.5))
    assert estimate(own["part"], [core]) == pytest.approx((2 / 7, 1.5 / 7, 2.5 / 7))
    assert estimate(own["a"], [core, small]) == pytest.approx((400 / 12, 330 / 12, 470 / 12))
    assert estimate(own["r"], [small]) == (None, None, None)
    assert estimate(own["a"], [core, summary_of({"a": 1, "b": 4, "c": 0}, None)]) == (20, None, None)
    calls = [estimate(own["a"], [core]).call(cut_off) for cut_off in (10, 22, 30, None)]
    assert calls == ["above", "undecided", "below", ""]
    off_centre = core.share_margins.model_copy(update={"centre_offset": {"a": 2, "b": -8, "c": 6}})
    core = core.model_copy(update={"share_margins": off_centre})
    assert estimate(own["a"], [core]) == pytest.approx((20, 17, 27))
    assert estimate(own["b"], [core]) == pytest.approx((50, 37, 50))
    assert own["r"].cut_off == 0.7


def test_a_class_may_have_a_sign_in_its_name_and_a_slip_is_named():
    classes = ["CD45", "CD45+", "fat/other"]
    assert measures_of(classes, ["CD45+ + CD45 / fat/other"])[-1] == Measure(
        "CD45+ + CD45 / fat/other", ("CD45+", "CD45"), ("fat/other",)
    )
    for text, message in (("tumor > 3", "is no measure"), ("CD45 = CD45+", "already names")):
        with pytest.raises(fg.FinegrainError, match=message):
            measures_of(classes, [text])


def test_rescans_and_marks_narrow_an_interval_and_an_alarm_takes_it_away(model, core, analysis):
    def margins(review):
        return dict(summarise_review(review).share_margins)

    survey = fg.plan(analysis)
    marked = Reviewer().review(replace(survey.case, marks=with_class(Marks(), analysis.au > 0.1, 1)))
    wide, *narrow = (
        sum(margins(own)["points"].values()) for own in (survey, marked, fg.plan(analysis, hi=core.hi))
    )
    assert 0 < min(narrow) <= max(narrow) < wide
    faulty = fg.plan(fg.analyze(model, altered(core.li, lambda x: x[::-1])))
    assert margins(faulty) == {"points": None, "centre_offset": None, "why_none": "the alarm was raised"}


def test_a_study_writes_tidy_measures_and_keeps_their_definitions(cohort, tmp_path):
    known, study = fg.read_cores(cohort), tmp_path / "study"
    cores = [
        replace(core, patient=patient)
        for core, patient in zip(known.cores, ("Zoë", "Zoë", "=7", ""), strict=True)
    ]
    write_cores(tmp_path / "cores.csv", cores, known.classes)
    first, second = (entry.name for entry in known.classes[1:3])
    finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", study, "--measure", "nothing", status=2)
    assert not study.exists()
    finegrain(
        "batch", SAMPLE, tmp_path / "cores.csv", "-o", study, "--measure", f"r = {first} / {second} > 1"
    )
    finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", study)
    rows = pd.read_csv(study / "measures.csv")
    assert list(rows)[:7] == ["core", "patient", "measure", "value", "low", "high", "source"]
    assert set(rows[rows.core.isna()].patient) == {"Zoë", "'=7"}
    assert set(rows.source) == {"simulated re-scans"}
    assert set(rows[rows.call.notna()].measure) == {"r"}
    assert (rows.low <= rows.value).all()
    assert (rows.value <= rows.high.fillna(np.inf)).all()
    assert len(table(study / "measures.csv")) == 6 * (len(known.classes) + 1)


def test_a_studys_90_percent_intervals_hold_the_truth_at_least_that_often(tmp_path):
    """The model is the sample's, so no training seed plays a part."""
    cores = fg.read_cores(fg.write_cohort(tmp_path / "cores", range(100, 116), side=28))
    finegrain("batch", SAMPLE, cores.path, "-o", tmp_path / "study")
    rows = (
        pd.read_csv(tmp_path / "study" / "measures.csv").dropna(subset="core").set_index(["core", "measure"])
    )
    held = []
    for core in cores.cores:
        labels = fg.read_labels(core.labels)
        for entry in cores.classes:
            truth = 100 * np.mean(labels[labels > 0] == entry.value)
            row = rows.loc[core.name, entry.name]
            held.append(row.low - 0.05 <= truth <= row.high + 0.05)  # The table rounds to a tenth.
    assert np.mean(held) >= 0.9


def test_a_measure_can_be_built_from_earlier_ones_and_get_its_cut_off_later():
    typed = ["stroma = b + c", "TSR = a / Stroma", "tsr >= 0,3", "stroma > 53"]
    assert measures_of("abc", typed)[3:] == [
        Measure("stroma", ("b", "c"), cut_off=53),
        Measure("TSR", ("a",), ("b", "c"), 0.3),
    ]
    with pytest.raises(fg.FinegrainError, match="adds or divides a ratio"):
        measures_of("abc", [*typed, "TSR + a"])
