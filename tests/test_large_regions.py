"""Plans that a person can carry out."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import altered, overlaps, with_exclusion

import napari_finegrain as fg
from napari_finegrain import sample
from napari_finegrain.planning.partition import best_partitions, cells_of, of_every_rectangle
from napari_finegrain.review.marks import Marks
from napari_finegrain.review.reviewer import Reviewer


@given(st.integers(0, 10**6), st.sampled_from([(1, 1), (1, 4), (4, 2), (4, 8)]), st.floats(0, 2))
def test_the_partition_covers_the_grid_once_and_no_other_by_halving_is_better(seed, shape, price):
    cells = np.random.default_rng(seed).normal(size=(3, *shape))

    def value(top, left, bottom, right):
        return max(0, cells[:, top:bottom, left:right].sum(axis=(1, 2)).max() - price)

    @cache
    def best(top, left, bottom, right):
        row, col, found = (top + bottom) // 2, (left + right) // 2, [value(top, left, bottom, right)]
        if row > top:
            found.append(best(top, left, row, right) + best(row, left, bottom, right))
        if col > left:
            found.append(best(top, left, bottom, col) + best(top, col, bottom, right))
        return max(found)

    values = (of_every_rectangle(cells, np.add).max(axis=0) - price).clip(min=0)
    windows = [cells_of(tuple(leaf), shape) for leaf in best_partitions(values[None])[0].tolist()]
    covered = np.zeros(shape)
    for window in windows:
        covered[window.slices()] += 1
    assert (covered == 1).all()
    assert sum(value(*window) for window in windows) == pytest.approx(best(0, 0, *shape))


@settings(max_examples=15)
@given(st.floats(0.02, 30), st.sampled_from([None, 0.1, 0.7]), st.integers(1, 3))
def test_a_core_has_few_regions_in_all_its_rounds_and_they_keep_to_the_budget(
    analysis, core, percent, tau_au, rounds
):
    plan = fg.plan(analysis, fg.Settings(budget=f"{percent}%", tau_au=tau_au, rounds=rounds), hi=core.hi).plan
    assert 1 <= len(plan.regions) <= 12
    assert plan.cost - 1 <= 2.5 * percent + 1e-9
    assert not any(overlaps(own.boxes) for own in plan.regions.by_round())


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (50, 7)])
def test_a_sliver_of_tissue_is_planned_too(model, core, shape):
    analysis = fg.analyze(model, core.li.crop(10, 12, *shape), tissue=np.ones(shape, bool))
    for name in (None, "10bands-11um"):
        plan = fg.plan(analysis, fg.Settings(accept_flagged=True, uniform=name)).plan
        assert plan.cost <= 6 + 1e-9
        assert (plan.regions.boxes[:, 2:] <= shape).all()
    assert plan.modes.all()


def test_a_larger_stack_gets_regions_by_its_side_and_spends_its_budget(model, core):
    analysis = fg.analyze(model, altered(core.li, lambda x: np.tile(x, (1, 5, 5))))
    plan = fg.plan(analysis, fg.Settings(budget="1%")).plan
    assert len(plan.regions) <= 12 * np.sqrt(analysis.tissue.sum() * 0.011**2) + 0.5
    assert 0.9 * 2.5 < plan.cost - 1 <= 2.5


def test_the_default_is_never_forecast_to_lose_to_a_uniform_scan(analysis):
    for percent in (0.2, 0.5, 1, 2, 4, 5):
        assert fg.plan(analysis, fg.Settings(budget=f"{percent}%")).forecast.better_uniform is None


def test_where_a_uniform_scan_is_best_the_plan_says_so_until_a_threshold_is_moved(model, core):
    analysis = fg.analyze(model, core.li.crop(12, 12, 40, 40))
    default = fg.Settings(modes=["10bands-11um"], budget="1%")
    review = fg.plan(analysis, default)
    assert review.plan.modes[analysis.tissue].all()
    assert "best plan known is to scan all tissue" in review.plan.notes[0]
    steered = fg.plan(analysis, default.changed(tau_au=0.97))
    assert not steered.plan.notes
    assert steered.plan.cost < review.plan.cost


@pytest.mark.parametrize("change", [{"tau_au": 0.8}, {"tau_eu": 4}, {"budget": "0.5%"}])
def test_the_sample_opens_on_a_plan_that_each_control_visibly_changes(model, change):
    analysis, hi = fg.analyze(model, fg.read_stack(sample.LI)), fg.read_stack(sample.HI)
    before, after = (fg.plan(analysis, fg.Settings(**own), hi=hi) for own in ({}, change))
    assert not before.plan.notes
    assert np.mean(before.plan.modes != after.plan.modes) > 0.2
    assert np.mean(before.fused.classes != after.fused.classes) > 0.01


def test_no_region_takes_in_excluded_tissue(analysis):
    where = np.zeros(analysis.shape, bool)
    where[20:31, 25:33] = True
    case = replace(fg.plan(analysis).case, marks=with_exclusion(Marks(), where, "ink"))
    for own in (case, case.with_settings(case.settings.changed(uniform="10bands-11um"))):
        plan = Reviewer().plan(own).plan
        assert not plan.modes[where].any()
        assert plan.modes[analysis.tissue].mean() > 0.5
