from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import altered, overlaps

import napari_finegrain as fg
from napari_finegrain.core.arrays import enlarge
from napari_finegrain.core.sparse_map import SparseMap
from napari_finegrain.networks.inference import sharpened
from napari_finegrain.planning.preview import preview_of
from napari_finegrain.planning.ranking import Ranking
from napari_finegrain.planning.regions import Regions, rectangles
from napari_finegrain.planning.tiles import TileGrid
from napari_finegrain.report.plan_table import plan_columns
from napari_finegrain.review.case import Case
from napari_finegrain.review.marks import ALWAYS, NEVER, Marks
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.uncertainty.thresholds import Category

policies = st.sampled_from(["gain", "uar", "max-au", "random"])


def columns_of(review):
    analysis = review.case.analysis
    return plan_columns(review.round, analysis.survey.stack)


@given(policies, st.floats(0, 100), st.sampled_from([None, 11, 55, 9999]), st.floats(0, 1), st.floats(0, 40))
def test_a_plan_never_exceeds_its_budget_and_its_cost_is_bands_times_pixels(
    analysis, policy, percent, tile, tau_au, tau_eu
):
    review = fg.plan(
        analysis, fg.Settings(policy=policy, budget=f"{percent}%", tile_um=tile, tau_au=tau_au, tau_eu=tau_eu)
    )
    plan = columns_of(review)
    rows = zip(plan["bands"], plan["width_um"], plan["height_um"], plan["pixel_um"], strict=True)
    scanned = [
        len(bands.split(";")) * width * height / pixel**2 / (4 * 64 * 64)
        for bands, width, height, pixel in rows
    ]
    np.testing.assert_allclose(plan["cost"], scanned)
    assert review.plan.cost - 1 <= 2.5 * percent + 1e-9
    assert not overlaps(review.plan.regions.boxes)


@given(st.integers(0, 10**6), st.floats(0, 60))
def test_the_ranking_is_within_one_step_of_the_best_possible_mix(seed, allowance):
    worth = np.random.default_rng(seed).random((3, 1, 5)) - 0.1
    costs = np.array([1.0, 4.0, 12.0])
    choice = Ranking(worth, costs, np.ones((1, 5)), np.ones((1, 5), bool)).choose(allowance)
    spent = sum(cost * taken.sum() for cost, taken in zip(costs, choice, strict=True))
    options = np.vstack([np.zeros(5), worth[:, 0]])
    mixes = (list(mix) for mix in product(range(4), repeat=5))
    best = max(options[mix, range(5)].sum() for mix in mixes if np.append(0, costs)[mix].sum() <= spent)
    assert spent <= allowance + 1e-9
    assert spent > allowance - costs.max() or (worth * choice).sum() == pytest.approx(
        options.max(axis=0).sum()
    )
    assert (worth * choice).sum() == pytest.approx(best)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_rectangles_cover_exactly_the_cells(seed, share):
    taken = np.random.default_rng(seed).random((9, 13)) < share
    boxes = rectangles(taken)
    ones = np.ones(len(boxes), np.uint8)
    np.testing.assert_array_equal(Regions(boxes, ones, ones, ones, 0 * ones).raster(taken.shape), taken)


@given(st.floats(1, 12), st.floats(1, 12), st.integers(1, 30))
def test_tile_sums_are_right_in_strips_too(down, across, split):
    values = np.random.default_rng(0).random((31, 26), np.float32)
    grid = TileGrid((31, 26), (down, across))
    expected, totals = np.zeros(grid.shape), np.zeros(grid.shape, np.float32)
    np.add.at(expected, (grid.row_of[:, None], grid.col_of), values)
    grid.add(totals, values[:split])
    grid.add(totals, values[split:], split)
    np.testing.assert_allclose(totals, expected, rtol=1e-5)


def test_the_papers_policies_take_pixels_in_the_papers_order(analysis, model):
    def planned(policy):
        review = fg.plan(analysis, fg.Settings(policy=policy, budget="5%", tile_um=11))
        assert set(review.plan.regions.modes) == {len(model.modes) - 1}
        assert review.plan.cost == pytest.approx(13.5, abs=0.07)
        return review.plan.modes > 0, review.sorting

    taken, sorting = planned("uar")
    uar = sorting.categories == Category.UAR
    assert uar[taken].all()
    assert sorting.to_uar[taken].max() <= sorting.to_uar[uar & ~taken].min()
    taken, _ = planned("max-au")
    uncertain = uar | (sorting.categories == Category.UAI)
    assert uncertain[taken].all()
    assert analysis.au[taken].min() >= analysis.au[uncertain & ~taken].max()
    np.testing.assert_array_equal(planned("random")[0], planned("random")[0])
    np.testing.assert_array_equal(
        fg.plan(analysis, fg.Settings(policy="uar", budget="100%", tile_um=11)).plan.modes > 0, uar
    )


def test_gain_gives_each_region_what_it_needs_and_stops(analysis, core, model):
    review = fg.plan(analysis, fg.Settings(budget="1%", tile_um=33))

    def modes_in(kind, own=review):
        return [own.plan.scans.get(k, model.li) for k in own.plan.modes[core.planted_on_li(kind)]]

    assert (
        np.mean([not model.li.covers(replace(mode, scale=1)) for mode in modes_in(Planted.NEEDS_BANDS)]) > 0.9
    )
    assert np.mean([mode.scale > 1 for mode in modes_in(Planted.NEEDS_PIXELS)]) > 0.9
    assert np.mean([mode.scale for mode in modes_in(Planted.NEEDS_BANDS)]) < np.mean(
        [mode.scale for mode in modes_in(Planted.NEEDS_PIXELS)]
    )
    lavish = fg.plan(analysis, fg.Settings(budget="100%", tile_um=33))
    spent = {
        kind: np.mean([len(analysis.survey.missing_bands(mode)) * mode.scale**2 for mode in modes_in(kind)])
        for kind in (Planted.NEVER_RESOLVED, Planted.NEEDS_PIXELS)
    }
    assert spent[Planted.NEVER_RESOLVED] < 0.3 * spent[Planted.NEEDS_PIXELS]
    assert lavish.plan.cost < 100


def test_the_plan_widens_as_tau_au_falls_and_is_empty_when_any_doubt_will_do(analysis):
    plans = [fg.plan(analysis, fg.Settings(budget="100%", tau_au=tau)).plan for tau in (1, 0.9, 0.6, 0.1)]
    assert plans[0].cost == 1
    assert plans[0].cost < plans[1].cost < plans[2].cost <= plans[3].cost


def test_a_weighted_class_gets_more_of_the_budget(analysis, core):
    def share(weights):
        modes = fg.plan(analysis, fg.Settings(budget="0.05%", class_weights=weights, tile_um=33)).plan.modes
        return np.mean(core.labels[enlarge(modes > 0, 10)] == 3)

    assert share({"Loose stroma": 30}) > 1.5 * share({"loose stroma": 0})
    with pytest.raises(fg.FinegrainError, match="no class 'tumor'"):
        share({"tumor": 2})


@pytest.mark.parametrize("budget", ["0.2%", "2%"])
def test_the_forecast_is_near_the_real_gain(model, budget):
    core = fg.simulate_core(11)
    analysis = fg.analyze(model, core.li)
    before, after = (fg.plan(analysis, fg.Settings(budget=each), hi=core.hi) for each in ("0%", budget))
    accuracy = [np.mean((each.fused.classes == core.labels)[core.labels > 0]) for each in (before, after)]
    assert after.forecast.accuracy_gain == pytest.approx(accuracy[1] - accuracy[0], abs=0.03)
    assert accuracy[1] > accuracy[0] + 0.03


def test_a_uniform_scan_is_offered_when_it_is_better_and_must_fit_the_budget(analysis):
    settings = fg.Settings(budget="4%", tau_au=0.95)
    offered = fg.plan(analysis, settings).forecast.better_uniform
    taken = fg.plan(analysis, settings.changed(uniform=offered.mode))
    assert taken.plan.modes[analysis.tissue].all()
    assert len(taken.plan.regions) <= 12
    assert taken.forecast.better_uniform is None
    assert taken.forecast.accuracy_gain == pytest.approx(offered.accuracy_gain)
    refused = fg.plan(analysis, settings.changed(uniform="HI"))
    assert refused.plan.cost <= 11
    assert "needs a budget of" in refused.plan.notes[0]


@pytest.mark.parametrize("policy", ["gain", "uar"])
def test_the_plan_follows_the_painting(analysis, policy):
    settings = fg.Settings(policy=policy, budget="5%" if policy == "uar" else "0.1%")
    marked_pixels = np.zeros((64, 64), np.uint8)
    before = fg.plan(analysis, settings).plan.modes
    marked_pixels[:, :32][before[:, :32] > 0] = NEVER
    marked_pixels[tuple(np.argwhere((before == 0) & analysis.tissue)[-5:].T)] = ALWAYS
    after = Reviewer().plan(Case("", analysis, settings, Marks(rescan=SparseMap.of(marked_pixels)))).plan
    assert not after.modes[marked_pixels == NEVER].any()
    assert after.modes[marked_pixels == ALWAYS].all()
    assert after.cost <= 13.5
    poor = (
        Reviewer()
        .plan(Case("", analysis, settings.changed(budget="0%"), Marks(rescan=SparseMap.of(marked_pixels))))
        .plan
    )
    assert poor.cost == 1
    assert "always re-scan" in poor.notes[0]


@pytest.mark.parametrize("tile_um", [None, 33])
@pytest.mark.parametrize("change", [{"tau_au": 0.8}, {"tau_eu": 3}, {"budget": "0.2%"}])
def test_the_preview_of_a_change_is_close_to_its_plan(analysis, change, tile_um):
    before, review = (fg.plan(analysis, fg.Settings(tile_um=tile_um, **own)) for own in ({}, change))
    settings = review.case.settings
    source = preview_of(before.planner).source(settings, review.planner.cost_model.allowance(settings.budget))
    modes = source(slice(None), slice(None))
    richness = np.log1p(
        [len(analysis.survey.missing_bands(own)) * own.scale**2 for own in analysis.model.offers]
    )
    shown, stale = (
        np.abs(richness[own] - richness[review.plan.modes]).mean() for own in (modes, before.plan.modes)
    )
    assert shown < 0.7 * stale
    np.testing.assert_array_equal(source(slice(5, 50, 2), slice(7, 9)), modes[5:50:2, 7:9])


@pytest.mark.parametrize("policy", ["gain", "uar", "random"])
def test_hi_data_outside_the_plan_cannot_change_the_fused_map(analysis, core, policy):
    review = fg.plan(analysis, settings := fg.Settings(policy=policy, budget="0.5%"), hi=core.hi)
    inside = enlarge(review.plan.modes > 0, 10)
    noise = np.random.default_rng(0).random(core.hi.shape)
    for where, same in ((inside, True), (~inside, False)):
        other = fg.plan(
            analysis, settings, hi=altered(core.hi, lambda x, where=where: np.where(where, x, noise))
        )
        assert np.array_equal(other.fused.classes, review.fused.classes) == same


def test_another_cores_hi_stack_is_refused(analysis):
    with pytest.raises(fg.FinegrainError, match="not show the same tissue"):
        fg.plan(analysis, hi=fg.simulate_core(8).hi)


def test_with_an_empty_plan_the_fused_map_is_the_surveys_probabilities_interpolated(analysis, core):
    fused = fg.plan(analysis, fg.Settings(budget="0%"), hi=core.hi).fused.classes
    fine = torch.nn.functional.interpolate(
        torch.tensor(sharpened(analysis.probabilities.astype(np.float32)))[None],
        scale_factor=10,
        mode="bilinear",
    )
    assert np.mean(fused == (fine[0].argmax(0).numpy() + 1) * enlarge(analysis.tissue, 10)) > 0.9999


def test_an_hi_stack_is_placed_by_its_stage_position_and_must_cover_the_survey(model, core):
    li, hi = (replace(stack, origin_um=(500.0, -300.0)) for stack in (core.li, core.hi))
    analysis = fg.analyze(model, li.crop(10, 20, 40, 30))
    np.testing.assert_array_equal(
        *(fg.plan(analysis, hi=each).fused.classes for each in (hi, hi.crop(100, 200, 400, 300)))
    )
    with pytest.raises(fg.FinegrainError, match="does not cover"):
        fg.plan(analysis, hi=hi.crop(130, 200, 400, 300))


def test_a_file_that_holds_hi_has_no_doubt_that_a_rescan_resolves(model, core):
    review = fg.plan(fg.analyze(model, core.hi), fg.Settings(tau_au=0.05))
    assert review.sorting.fractions["UAR"] == 0 < review.sorting.fractions["UAI"]
    assert Category.UAR not in review.current.categorised(replace(review.sorting.thresholds, au=0))
