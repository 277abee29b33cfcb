"""What differs between sound infrared scans, and between a survey and its re-scans."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import altered, cut

import napari_finegrain as fg
from napari_finegrain.report.plan_table import plan_columns
from napari_finegrain.report.sentences import rescan_sentences
from napari_finegrain.report.summarising import summarise_review
from napari_finegrain.review.changing import with_rescans
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.scan.response import fit_response
from napari_finegrain.scan.stage import stage_of
from napari_finegrain.simulation.core import LI_BANDS
from napari_finegrain.store.opening import open_review

SOUND_CHANGES = {
    "thicker": lambda x: 1.3 * x,
    "thinner": lambda x: 0.7 * x,
    "background": lambda x: x + 0.1,
    "drift": lambda x: x + np.linspace(0, 0.1, x.shape[1])[:, None],
    "slope": lambda x: x + np.linspace(0, 0.1, len(x))[:, None, None],
}


@pytest.mark.parametrize("change", SOUND_CHANGES.values(), ids=SOUND_CHANGES)
def test_thickness_and_background_change_nothing(model, core, analysis, change):
    other = fg.analyze(model, altered(core.li, change))
    assert np.mean(other.classes != analysis.classes) < 0.02
    assert not other.verdict.unfamiliar


def test_what_was_taken_off_is_said(model, core, analysis):
    review = fg.plan(fg.analyze(model, altered(core.li, lambda x: 1.3 * x + 0.1)))
    levels, before = review.case.analysis.survey.levels, analysis.survey.levels
    assert levels.thickness == pytest.approx(1.3 * before.thickness, rel=0.01)
    np.testing.assert_allclose(levels.planes[:, 0], 1.3 * before.planes[:, 0] + 0.1, atol=0.002)
    assert f"{levels.thickness:.2f} times as thick" in " ".join(review.notes)


def test_pale_tissue_is_not_taken_for_bare_slide(model, core):
    analysis = fg.analyze(model, core.li.crop(16, 16, 32, 32))
    assert analysis.survey.levels.bare is None
    assert analysis.tissue.mean() > 0.95


@pytest.mark.parametrize("change", ["thicker", "thinner", "background"])
def test_on_a_real_section_wax_is_not_tissue(real_data, model, change):
    stack = fg.read_stack(real_data / "real-ir/paraffin_section.ome.tif")
    before, after = fg.analyze(model, stack), fg.analyze(model, altered(stack, SOUND_CHANGES[change]))
    assert np.mean(before.classes != after.classes) < 0.02
    assert not after.tissue[:4].any()
    assert after.tissue[14:].mean() > 0.95


@pytest.mark.parametrize("name", ["ID32", "ID5a"])
def test_the_mask_is_the_authors_on_real_sections(real_data, model, name):
    amide = np.load(real_data / f"real-ir/metastasis_{name}_1656.npy").squeeze()
    theirs = np.array(Image.open(real_data / f"real-ir/metastasis_{name}_tissue.png")) > 0
    stack = fg.Stack(np.stack([amide] * 4), LI_BANDS, (11, 11), "percent transmittance")
    ours = ndimage.binary_fill_holes(fg.analyze(model, stack, drue=False).tissue)
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.98


@given(st.integers(0, 10**6), st.floats(0.5, 2), st.floats(-0.2, 0.2), st.floats(-0.1, 0.1))
def test_a_response_is_undone(seed, gain, baseline, slope):
    rng = np.random.default_rng(seed)
    survey = rng.uniform(0.5, 1.5, 400) * np.array([[0.2], [0.25], [0.45], [0.7]])
    own = gain * survey + baseline + slope * np.linspace(0, 1, 4)[:, None]
    undone = fit_response(own, survey, LI_BANDS, infrared=True).undone(own, LI_BANDS)
    assert np.sqrt(np.mean((undone - survey) ** 2)) < 0.02
    assert fit_response(
        survey + rng.normal(0, 0.02, survey.shape), survey, LI_BANDS, infrared=True
    ).is_neutral


def fused_with(review, hi, only=slice(None)):
    columns = plan_columns(review.round, review.case.analysis.survey.stack)
    regions = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    case = replace(review.case, rounds=(review.round,))
    return Reviewer().review(with_rescans(case, [cut(hi, region) for region in regions[only]]))


@pytest.mark.parametrize(("gain", "baseline"), [(1, 0.1), (1.3, 0), (0.8, -0.05)])
def test_a_rescans_gain_and_baseline_are_corrected_and_kept(analysis, core, gain, baseline, tmp_path):
    review, hi = fg.plan(analysis, fg.Settings(budget="4%")), altered(core.hi, lambda x: gain * x + baseline)
    clean, other = fused_with(review, core.hi), fused_with(review, hi)
    assert all(patch.response.is_neutral for patch in clean.case.delivered.patches)
    assert not any(patch.fault for patch in other.case.delivered.patches)
    assert np.mean(clean.fused.classes != other.fused.classes) < 0.005
    assert "corrected" in " ".join(rescan_sentences(summarise_review(other)))
    simulated = fg.plan(analysis, review.case.settings, hi=hi)
    assert np.mean(clean.fused.classes != simulated.fused.classes) < 0.01
    fg.save_review(other, tmp_path)
    np.testing.assert_array_equal(Reviewer().review(open_review(tmp_path)).fused.classes, other.fused.classes)


def test_a_raised_rescan_with_no_shared_band_must_be_repeated(analysis, core):
    review = fg.plan(analysis, fg.Settings(modes=("10bands-11um",), tile_um=66))
    assert not any(patch.fault for patch in fused_with(review, core.hi).case.delivered.patches)
    raised = fused_with(review, altered(core.hi, lambda x: x + 0.1)).case.delivered.patches
    assert all(patch.fault for patch in raised)
    assert (
        np.mean([patch.fault == "its baseline or gain differs from the survey's" for patch in raised]) > 0.8
    )


def test_a_crop_keeps_its_place_with_no_stated_origin(model, core, tmp_path):
    crop = core.li.crop(10, 20, 40, 30)
    fg.write_stack(tmp_path / "crop.ome.tif", crop)
    for stack in (crop, fg.read_stack(tmp_path / "crop.ome.tif")):
        np.testing.assert_allclose(stage_of(stack).to_stage(np.zeros(2)), [110, 220])
    analysis = fg.analyze(model, crop)
    whole, own = (fg.plan(analysis, hi=hi) for hi in (core.hi, core.hi.crop(100, 200, 400, 300)))
    np.testing.assert_array_equal(whole.fused.classes, own.fused.classes)
