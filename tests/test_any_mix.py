"""One network for any bands at any pixel size."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import altered, scanned

import napari_finegrain as fg
from napari_finegrain.core.arrays import block_mean, enlarge
from napari_finegrain.core.modes import Mode
from napari_finegrain.networks.rescan_network.cells import Cells
from napari_finegrain.rescan.fuse import fuse
from napari_finegrain.rescan.sources import SimulatedRescans
from napari_finegrain.review.changing import with_rescans
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.scan.instrument import Instrument


def fused_from(analysis, hi, *scans):
    """Each scan, as its bands and its scale, covers all the tissue."""
    modes = {key: Mode("", bands, 11 / scale, scale) for key, (bands, scale) in enumerate(scans, start=1)}
    rounds = [np.full(analysis.shape, key, np.uint8) for key in modes]
    return fuse(analysis, SimulatedRescans(analysis, hi, modes, rounds)).classes


def accuracy(classes, core):
    return np.mean((classes == core.labels)[core.labels > 0])


@given(st.integers(1, 24), st.integers(0, 10**6))
def test_a_cells_terms_give_back_a_scan_that_is_smooth_within_it(hi_scale, seed):
    cells = Cells(hi_scale)
    terms = torch.randn(
        2, 3 * cells.scale, 2 * cells.scale, len(cells.terms), generator=torch.Generator().manual_seed(seed)
    )
    means, details = cells.describe(cells.on_hi_grid(terms @ cells.basis), hi_scale)
    np.testing.assert_allclose(means, terms[..., 0], atol=1e-4)
    if cells.side > 1:
        np.testing.assert_allclose(details[:, :-1], terms[..., 1:].permute(0, 3, 1, 2), atol=1e-4)
        np.testing.assert_allclose(details[:, -1], terms[..., 1:].norm(dim=3), atol=1e-2)


@pytest.mark.parametrize("scale", [3, 5, 10])
def test_turning_the_details_is_turning_the_scan(scale):
    cells, scan = Cells(10), torch.rand(2, 3 * scale, 4 * scale, generator=torch.Generator().manual_seed(0))
    details = cells.describe(scan, scale)[1]
    np.testing.assert_allclose(cells.flipped(details), cells.describe(scan.flip(-1), scale)[1], atol=1e-4)
    np.testing.assert_allclose(cells.transposed(details), cells.describe(scan.mT, scale)[1], atol=1e-4)


def test_two_scans_of_some_bands_are_one_scan_of_them_all(analysis, core):
    bands = core.hi.bands
    together = fused_from(analysis, core.hi, (bands, 2))
    np.testing.assert_array_equal(fused_from(analysis, core.hi, (bands[:4], 2), (bands[4:], 2)), together)
    np.testing.assert_array_equal(fused_from(analysis, core.hi, (bands, 2), (bands, 1)), together)


def test_more_bands_and_finer_pixels_help_together(analysis, core, model):
    more, finer = (core.hi.bands, 1), (model.li.bands, 2)
    alone = [accuracy(fused_from(analysis, core.hi, scan), core) for scan in (more, finer)]
    assert accuracy(fused_from(analysis, core.hi, more, finer), core) > max(alone) + 0.005


def test_fusion_sees_only_the_bands_and_the_pixels_that_were_paid_for(analysis, core):
    scan = (core.hi.bands[:3], 2)
    coarse = altered(core.hi, lambda x: np.concatenate([enlarge(block_mean(x[:3], 5), 5), x[3:]]))
    others = altered(coarse, lambda x: x + (np.isin(range(10), [4, 5, 6, 7]) * 0.5)[:, None, None])
    assert np.mean(fused_from(analysis, others, scan) != fused_from(analysis, core.hi, scan)) < 0.001


def test_borders_fall_inside_coarse_pixels(analysis, core):
    classes = fused_from(analysis, core.hi, (core.hi.bands, 1))
    assert accuracy(classes, core) > accuracy(enlarge(classes[5::10, 5::10], 10), core) + 0.02


def test_an_instrument_that_training_never_knew_is_planned_for_and_fused(analysis, core):
    mode = {"name": "odd", "pixel": "3.3 µm", "frame": "132 µm", "frame_time": "1 s", "setup_time": "5 s"}
    content = {
        "name": "new",
        "bands_cost_time": True,
        "move_time": "1 s",
        "stage_x": "right",
        "stage_y": "down",
    }
    instrument = Instrument.model_validate(content | {"modes": [mode | {"bands": [1030, 1170, 1338, 1655]}]})
    simulated = fg.plan(analysis, fg.Settings(instrument=instrument, budget="2min"), hi=core.hi)
    assert [(own.pixel_um, len(own.bands)) for own in simulated.round.scans.values()] == [(3.3, 4)]
    survey = fg.plan(analysis, fg.Settings(budget="0%"), hi=core.hi)
    assert accuracy(simulated.fused.classes, core) > accuracy(survey.fused.classes, core) + 0.05

    def as_scanned(stack):
        rows, cols = (size // 3 * 3 for size in stack.shape[1:])
        return replace(stack, data=block_mean(stack.data[:, :rows, :cols], 3), pixel_size_um=(3.3, 3.3))

    case = replace(simulated.case, hi=None, rounds=(simulated.round,))
    real = Reviewer().review(with_rescans(case, [*map(as_scanned, scanned(simulated, core.hi))]))
    assert not any(patch.fault for patch in real.case.delivered.patches)
    assert np.mean(real.fused.classes == simulated.fused.classes) > 0.97


@pytest.mark.parametrize("seed", range(30, 36))
def test_no_sound_rescan_of_a_new_patient_must_be_repeated(model, seed):
    core = fg.simulate_core(seed, side=40)
    review = fg.plan(
        fg.analyze(model, core.li), fg.Settings(tile_um=[None, 66][seed % 2], budget=f"{seed - 29}%")
    )
    case = with_rescans(replace(review.case, rounds=(review.round,)), scanned(review, core.hi))
    assert [patch.fault for patch in case.delivered.patches if patch.fault] == []


def test_ohs_recipe_keeps_a_network_for_each_mode_behind_the_same_interface(cohort, core, tmp_path):
    options = fg.TrainOptions(steps=30, preset="paper", modes=(("hi", 5.5),), calibration_pixels=300)
    fg.train(cohort, tmp_path / "paper.finegrain", options)
    model = fg.load_model(tmp_path / "paper.finegrain")
    assert len(model.segmenters) == len(model.offers) == 3
    settings = fg.Settings(budget="50%", rounds=2, accept_flagged=True, tau_eu=1e3, tau_au=0)
    review = fg.plan(
        fg.analyze(model, core.li.crop(10, 10, 20, 20)), settings, hi=core.hi.crop(100, 100, 200, 200)
    )
    assert review.fused.classes.shape == (200, 200)
    assert review.plan.cost <= 126
