"""Doubt, Explain, the review list, the numbers and the next plan all follow what has been fused."""

from dataclasses import replace

import numpy as np
import pytest
from support import scanned, summary

import napari_finegrain as fg
from napari_finegrain.core.arrays import block_mean
from napari_finegrain.core.windows import Window
from napari_finegrain.planning.plan_legend import scan_label
from napari_finegrain.review.changing import with_rescans
from napari_finegrain.review.explain import explain
from napari_finegrain.review.rescan_status import RescanOutcome, outcome_map, statuses
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.review.worklist import findings
from napari_finegrain.store.opening import open_review
from napari_finegrain.uncertainty.thresholds import Category


@pytest.fixture(scope="module")
def before(analysis):
    return fg.plan(analysis, fg.Settings(budget="1%", tile_um=33))


@pytest.fixture(scope="module")
def after(before, core, tmp_path_factory):
    fg.save_review(before, folder := tmp_path_factory.mktemp("current") / "review")
    return Reviewer().review(with_rescans(open_review(folder), scanned(before, core.hi)))


def test_with_nothing_fused_it_is_the_survey(before, analysis):
    assert before.current.categories is before.sorting.categories
    assert before.current.au is analysis.au


def test_only_rescanned_pixels_change_and_the_surveys_maps_stay(before, after, analysis):
    rescanned = after.current.rescans.modes > 0
    np.testing.assert_array_equal(after.sorting.categories, before.sorting.categories)
    np.testing.assert_array_equal(after.current.categories[~rescanned], before.sorting.categories[~rescanned])
    assert after.current.fractions["UAR"] < 0.5 * before.sorting.fractions["UAR"]
    assert (after.current.categories[before.sorting.categories == Category.UE] == Category.UE).all()
    shares = np.stack([block_mean(after.fused.classes == value, 10) for value in analysis.model.class_values])
    likeliest = after.current.probabilities(Window.whole(analysis.shape)).argmax(axis=0)
    assert np.mean((likeliest == shares.argmax(axis=0))[rescanned]) > 0.9


def test_explain_gives_the_rescans_answer_and_never_advises_the_same_scan(before, after):
    resolved = (before.sorting.categories == Category.UAR) & (after.current.categories == Category.C)
    row, col = np.argwhere(resolved)[0]
    assert explain(before, row, col).category == Category.UAR
    assert "needs no further scan" in explain(after, row, col).sentence
    share = after.current.probabilities(Window.whole(resolved.shape)).max(axis=0)[resolved]
    on_border, pure = (np.argwhere(resolved)[k] for k in (share.argmin(), share.argmax()))
    assert ", with some " in explain(after, *on_border).sentence
    assert "mostly" not in explain(after, *pure).sentence
    after = Reviewer().plan(replace(after.case, settings=after.case.settings.changed(tau_au=0.1)))
    still_open = np.argwhere((after.current.rescans.modes > 0) & (after.current.categories == Category.UAR))
    assert len(still_open)
    for row, col in still_open:
        advice = explain(after, row, col).sentence.partition("A richer scan")[2]
        assert "forecast" in advice
        assert f"({scan_label(after.case.analysis, after.current.mode_at(row, col))}," not in advice


def test_the_review_list_and_the_outcomes_follow(after, analysis):
    for finding in findings(after):
        where = finding.where
        rows, cols = (
            np.argwhere(where.mask) * where.step + (where.top, where.left)
        ).T // analysis.model.hi.scale
        assert ((after.current.categories[rows, cols] == Category.UE) == finding.is_unfamiliar).all()
    settled = np.isin(outcome_map(after, statuses(after)), (RescanOutcome.CONFIRMED, RescanOutcome.CHANGED))
    np.testing.assert_array_equal(
        settled, (after.current.rescans.modes > 0) & (after.current.categories == Category.C)
    )


def test_the_next_plan_goes_only_where_doubt_is_left(after):
    settings = fg.Settings(policy="uar", budget="100%", tile_um=11)
    again = Reviewer().plan(replace(after.case, settings=settings).for_next_round())
    np.testing.assert_array_equal(again.plan.modes > 0, after.current.categories == Category.UAR)


def test_the_numbers_say_what_they_come_after(after, analysis, core, tmp_path):
    simulated = fg.plan(analysis, fg.Settings(budget="1%"), hi=core.hi)
    for review, source in ((after, "re-scans"), (simulated, "simulated re-scans")):
        fg.save_review(review, tmp_path / source)
        figures = summary(tmp_path / source)
        assert figures["current"]["after"] == source
        assert figures["current"]["fractions"] == review.current.fractions != figures["fractions"]
        assert f"Doubt after {source}" in (tmp_path / source / "report.html").read_text("utf-8")
