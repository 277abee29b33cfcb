"""The tissue as a picture, and the maps that are drawn over it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import scanned

import napari_finegrain as fg
from napari_finegrain.core import sources
from napari_finegrain.report import maps
from napari_finegrain.report.textures import Key, textured
from napari_finegrain.report.tissue import TissuePicture
from napari_finegrain.review.changing import new_case, with_hi, with_rescans
from napari_finegrain.stain import rendering

EVERYTHING = slice(None), slice(None)


def test_the_virtual_stain_of_real_skin_shows_wax_then_epidermis_then_dermis(real_data):
    stack = fg.read_stack(real_data / "real-ir" / "paraffin_section.ome.tif")

    def sample(band):
        return stack.read([stack.bands.index(band)], *EVERYTHING)[0]

    look = rendering.virtual_stain(*rendering.infrared_dyes(stack.bands), stack.bands, sample)
    picture = look.picture(sample)[:, 5:35].astype(float)
    wax, epidermis, dermis = (
        picture[rows].mean(axis=(0, 1)) for rows in (slice(10), slice(24, 31), slice(45, 75))
    )
    assert wax.min() > 235
    assert epidermis[2] > epidermis[0] - 10  # purple
    assert dermis[0] > dermis[2] + 10  # pink
    assert epidermis[0] < dermis[0] - 50
    assert "computed" in look.title


def test_with_the_full_scan_the_virtual_stain_shows_single_nuclei(analysis, core):
    tissue = TissuePicture(with_hi(new_case(analysis), core.hi))
    red = tissue.source(tissue.default_look, tissue.scale)(*EVERYTHING)[..., 0]
    nuclei, stroma = core.anatomy.nuclei.drawn(640), np.isin(core.labels, (3, 5)) & (core.planted == 0)
    assert red[stroma & (nuclei > 0.9)].mean() < red[stroma & (nuclei == 0)].mean() - 30


@pytest.mark.parametrize("modes", [("HI",), None])
def test_real_rescans_sharpen_the_tissue_only_where_they_were_made(analysis, core, tmp_path, modes):
    review = fg.save_review(
        fg.plan(analysis, fg.Settings(budget="5%", modes=modes, tile_um=110)), tmp_path / "r"
    )
    case = with_rescans(review.case, scanned(review, core.hi))
    look = TissuePicture(review.case).default_look
    survey, mixed, whole = (
        TissuePicture(each).source(look, 10)(*EVERYTHING).astype(float)
        for each in (review.case, case, with_hi(review.case, core.hi))
    )
    finer = np.isin(review.plan.modes, [key for key, mode in review.plan.scans.items() if mode.scale > 1])
    inside, outside = (
        each.repeat(10, 0).repeat(10, 1) for each in (finer, ~ndimage.binary_dilation(finer, np.ones((3, 3))))
    )
    assert np.abs(mixed - whole)[inside].mean() < 0.85 * np.abs(survey - whole)[inside].mean()
    np.testing.assert_array_equal(mixed[outside], survey[outside])


def test_compares_two_halves_differ_only_where_tissue_was_rescanned(analysis, core):
    review = fg.plan(analysis, fg.Settings(budget="0.2%", tile_um=55), hi=core.hi)
    unscanned = fg.plan(analysis, fg.Settings(budget="0%"), hi=core.hi).fused.classes
    left = maps.smooth_survey_map(analysis, maps.model_map(review), review.plan.modes > 0).source(*EVERYTHING)
    assert np.mean(left != unscanned) < 0.001 < np.mean(left != review.fused.classes)


@given(st.integers(0, 10**6), st.sampled_from(["outline", "frame", "stripes", "dots", "grid"]))
def test_a_texture_marks_every_border_and_leaves_most_tissue_clear(seed, texture):
    values = np.random.default_rng(seed).integers(0, 3, (3, 3)).repeat(50, 0).repeat(50, 1)
    drawn = textured(values, {1: Key("a", "#000000", texture), 2: Key("b", "#000000", "none")})
    border = (values == 1) & ~ndimage.binary_erosion(values == 1, border_value=1)
    assert drawn[border].all()
    assert not drawn[values != 1].any()
    assert np.count_nonzero(drawn) <= 0.5 * np.count_nonzero(values == 1)


def test_interpolation_is_scipys():
    values, rows, cols = np.random.default_rng(0).random((5, 7)), np.linspace(0, 5, 13), np.linspace(0, 7, 9)
    expected = ndimage.map_coordinates(
        values, np.meshgrid(rows - 0.5, cols - 0.5, indexing="ij"), order=1, mode="nearest"
    )
    np.testing.assert_allclose(sources.interpolated(values, rows, cols), expected, atol=1e-6)
