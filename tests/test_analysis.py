import subprocess
import sys
from dataclasses import replace

import format_writers
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, altered

import napari_finegrain as fg
from napari_finegrain.analysis.maps import run_analysis
from napari_finegrain.core import arrays, scratch
from napari_finegrain.core.arrays import enlarge
from napari_finegrain.core.windows import Window
from napari_finegrain.networks.runtime import Runtime, within_memory
from napari_finegrain.networks.unet import AttentionUNet
from napari_finegrain.scan.regrid import Regridded


def exact(model, stack, **options):
    return fg.analyze(model, stack, precision="float32", **options)


def assert_same_maps(a, b, where=np.s_[:], other=None):
    other = where if other is None else other
    assert np.mean(a.classes[where] == b.classes[other]) > 0.999
    for name in ("eu", "au", "drue"):
        np.testing.assert_allclose(getattr(a, name)[where], getattr(b, name)[other], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("tile", [7, 16, 33])
def test_the_tiling_changes_nothing(model, core, tile):
    holed = altered(
        core.li.crop(0, 0, 61, 63), lambda x: np.where(np.indices(x.shape[1:]).sum(0) % 17 < 2, np.nan, x)
    )
    assert_same_maps(exact(model, holed, tile=tile), exact(model, holed))


@pytest.mark.parametrize("widths", [(16, 16), (16, 16, 16)])
def test_a_networks_reach_is_as_stated(widths):
    torch.manual_seed(0)
    network = AttentionUNet(1, 2, widths).eval().double()
    image = torch.rand(1, 1, 96, 96).double()
    changed, near = image + 5, slice(40 - network.reach, 56 + network.reach)
    changed[..., near, near] = image[..., near, near]
    assert torch.equal(network(image)[..., 40:56, 40:56], network(changed)[..., 40:56, 40:56])


def test_the_interior_of_a_crop_agrees_with_the_whole_but_for_its_own_levelling(model, core):
    inner, in_whole = np.s_[10:-10, 10:-10], np.s_[20:44, 16:46]
    crop, unlevelled = (
        core.li.crop(10, 6, 44, 50),
        replace(model, card=replace(model.card, usual_levels=None)),
    )
    assert_same_maps(exact(unlevelled, crop), exact(unlevelled, core.li), inner, in_whole)
    assert np.mean(exact(model, crop).classes[inner] == exact(model, core.li).classes[in_whole]) > 0.95


def test_maps_on_disk_equal_maps_in_memory(model, core, analysis, monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 0)
    on_disk = fg.plan(fg.analyze(model, core.li), hi=core.hi)
    assert isinstance(on_disk.case.analysis.kept.scratch, np.memmap)
    assert isinstance(on_disk.fused.classes, np.memmap)
    np.testing.assert_array_equal(on_disk.fused.classes, fg.plan(analysis, hi=core.hi).fused.classes)


def test_reduced_precision_agrees_with_float32(model, core, analysis):
    analysis = run_analysis(model, analysis.survey, Runtime(torch.device("cpu"), torch.bfloat16))
    ours, full = fg.plan(analysis), fg.plan(exact(model, core.li))
    assert not np.array_equal(analysis.au, full.case.analysis.au, equal_nan=True)
    assert np.mean((analysis.classes == full.case.analysis.classes)[analysis.tissue]) >= 0.99
    assert np.mean((ours.sorting.categories == full.sorting.categories)[analysis.tissue]) >= 0.99


def test_work_that_runs_out_of_memory_is_done_in_smaller_pieces():
    done = np.zeros((70, 45), int)

    def work(window):
        if np.prod(window.shape) > 300:
            raise torch.OutOfMemoryError
        done[window.slices()] += 1

    within_memory(work, Window.whole(done.shape))
    assert (done == 1).all()


def test_nan_pixels_are_no_data_and_harmless_to_their_neighbours(model, core, analysis):
    holes = np.random.default_rng(0).random((64, 64)) < 0.02
    review = fg.plan(
        fg.analyze(model, altered(core.li, lambda x: np.where(holes, np.nan, x))),
        fg.Settings(budget="100%", tile_um=33),
        hi=core.hi,
    )
    own = review.case.analysis
    assert not own.classes[holes].any()
    assert np.isnan(own.eu[holes]).all()
    assert not review.plan.modes[holes].any()
    assert not review.fused.classes[enlarge(holes, 10)].any()
    certain = (fg.plan(analysis).sorting.categories == 1) & ~holes
    assert np.mean(own.classes[certain] == analysis.classes[certain]) > 0.99


def test_bare_slide_is_neither_classified_nor_rescanned(analysis, core):
    bare = arrays.block_mean((core.labels == 0) & (core.planted == 0), 10) == 1
    review = fg.plan(analysis, fg.Settings(policy="random", budget="100%"))
    assert bare.sum() > 500
    assert not analysis.classes[bare].any()
    assert not review.plan.modes[bare].any()


def test_bands_are_matched_by_wavenumber_and_transmittance_becomes_absorbance(model, core):
    other = altered(
        core.li,
        lambda x: 100 * 10 ** -x[[3, 1, 1, 0, 2]],
        bands=(1653.5, 1240.0, 3300.0, 1078.0, 1546.0),
        signal="percent transmittance",
    )
    assert_same_maps(exact(model, other), exact(model, core.li))


@pytest.mark.parametrize(
    "write",
    [
        "ome_tiff",
        "imagej_tiff",
        "band_folder",
        "envi",
        "ptir_4",
        "ome_zarr",
        "ome_zarr_04",
        "matlab_5",
        "matlab_7",
        "matlab_73",
        "hdf5",
        "npy",
        "npz",
        "agilent_mosaic",
        "ptir_5",
        "perkinelmer",
        "omnic",
    ],
)
def test_every_format_gives_the_same_analysis(model, core, write, tmp_path, monkeypatch):
    part, order = core.li.crop(20, 24, 8, 12), [3, 0, 2, 1]
    cube, bands = np.array(part.data)[order], [part.bands[k] for k in order]
    for name, value in {"CUBE": cube, "BY_PIXEL": cube.transpose(1, 2, 0), "BANDS": tuple(bands)}.items():
        monkeypatch.setattr(format_writers, name, value)
    path = (
        format_writers.envi(tmp_path, cube) if write == "envi" else getattr(format_writers, write)(tmp_path)
    )
    stack = fg.read_stack(path, pixel_um=11, bands=bands, signal="absorbance")
    np.testing.assert_array_equal(fg.analyze(model, stack).eu, fg.analyze(model, part).eu)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bands": (1080.0, 1238.0, 1545.0, 1700.0)}, "lacks the band 1655"),
        ({"bands": None}, "--bands"),
        ({"pixel_size_um": None}, "--pixel-um"),
        ({"pixel_size_um": (11.0, 11.5)}, "coarser than the model's"),
        ({"signal": "single beam"}, "single-beam"),
    ],
)
def test_a_stack_that_does_not_fit_is_refused_with_the_cause(model, core, changes, message):
    with pytest.raises(fg.FinegrainError, match=message):
        fg.analyze(model, replace(core.li, **changes))


def test_a_size_within_two_percent_is_the_same_but_the_plan_uses_the_files_own(model, core, analysis):
    near = fg.analyze(model, replace(core.li, pixel_size_um=(11.2, 10.8)))
    np.testing.assert_array_equal(near.eu, analysis.eu)
    assert near.survey.grid.pixel_um == (11.2, 10.8)


def test_finer_pixels_are_averaged_down_with_a_note(model, core):
    finer = altered(core.li, lambda x: enlarge(x, 3)[:, ::3], pixel_size_um=(11.0, 11 / 3))
    own = exact(model, finer)
    assert_same_maps(own, exact(model, core.li))
    assert "averaged down" in own.survey.notes[0]


def test_a_richer_survey_starts_richer_and_is_not_scanned_for_again(model, core, analysis):
    richer = altered(core.hi, lambda x: arrays.block_mean(x, 10), pixel_size_um=(11.0, 11.0))
    review = fg.plan(fg.analyze(model, richer), fg.Settings(budget="5%"), hi=core.hi)
    own, needs_bands = review.case.analysis, core.planted_on_li(1)
    assert model.modes[own.survey.start].label == "10 bands at 11 µm"
    assert np.mean(own.au[needs_bands]) < np.mean(analysis.au[needs_bands]) / 2
    assert len(review.plan.regions)
    assert all(model.modes[k].scale > 1 for k in review.plan.regions.modes)
    whole = fg.plan(fg.analyze(model, core.hi), hi=core.hi)
    assert whole.plan.cost == 1
    assert whole.case.analysis.shape == (64, 64)
    assert np.mean((whole.fused.classes == core.labels)[core.labels > 0]) > 0.9


@given(st.floats(1, 4.5), st.floats(1, 4.5), st.integers(0, 5))
def test_area_averaging_keeps_the_total_and_ignores_the_window(down, across, seed):
    values = np.random.default_rng(seed).random((2, 30, 30), np.float32)
    rows, cols = round(30 / down), round(30 / across)
    view = Regridded(fg.Stack(values), (0, 1), (30 / rows, 30 / cols))
    whole = view.read(Window(0, 0, rows, cols))
    np.testing.assert_allclose(whole.mean(axis=(1, 2)), values.mean(axis=(1, 2)), rtol=1e-4)
    np.testing.assert_allclose(view.read(Window(2, 1, 5, 6)), whole[:, 2:5, 1:6], rtol=1e-4)


def test_sparse_sampling_takes_the_middle_pixel_of_each_block():
    values = np.random.default_rng(0).random((1, 40, 40), np.float32)
    for step in (2, 5, 10):
        sampled = Regridded(fg.Stack(values), (0,), (step, step), "sparse").read(
            Window(0, 0, 40 // step, 40 // step)
        )
        np.testing.assert_array_equal(sampled, values[:, step // 2 :: step, step // 2 :: step])


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and Linux's memory accounting")
@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_four_bands_of_a_10_gb_cube_are_analysed_in_little_memory(interleave, tmp_path):
    bands = ", ".join(map(str, [1080, 1238, 1545, 1655, *range(2000, 3496)]))
    fields = (
        "samples = 1300\nlines = 1300\nbands = 1500\ndata "
        f"type = 4\nbyte order = 0\ninterleave = {interleave}"
    )
    (tmp_path / "cube.hdr").write_text(f"ENVI\n{fields}\nwavelength = {{{bands}}}\n")
    with (tmp_path / "cube.dat").open("wb") as file:
        file.truncate(1300 * 1300 * 1500 * 4)
    program = (
        "import sys, numpy, napari_finegrain as fg;"
        "stack, tissue = fg.read_stack(sys.argv[2], pixel_um=11), numpy.ones((1300, 1300), bool);"
        "fg.analyze(fg.load_model(sys.argv[1]), stack, tissue=tissue);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak = subprocess.run(
        [sys.executable, "-c", program, SAMPLE, tmp_path / "cube.hdr"], capture_output=True, check=True
    )
    assert int(peak.stdout) * 1024 < 1.5e9
