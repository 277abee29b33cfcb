"""Reading stains, aligning them, and what is drawn on them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from alignment import PAIRS, trial
from format_writers import box, feature, geojson
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import SAMPLE, finegrain, summary, table, with_class, written

import napari_finegrain as fg
from napari_finegrain.core.affine import mapped, shift, zoom
from napari_finegrain.core.sparse_map import Stroke
from napari_finegrain.core.windows import Window
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.review.attaching import with_alignment
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.simulation.staining import STAIN_UM, simulate_stain
from napari_finegrain.stain.alignment import Alignment
from napari_finegrain.store.opening import open_review
from napari_finegrain.training.data.reading import open_readers

COLOURS = np.random.default_rng(0).integers(0, 256, (8, 10, 3), np.uint8).repeat(64, 0).repeat(64, 1)


@pytest.fixture(scope="module")
def stained(cohort, tmp_path_factory):
    """The cohort's first core with a turned, mirrored stain, and the true affine from that to µm."""
    folder = shutil.copytree(cohort.parent, tmp_path_factory.mktemp("stained") / "cores")
    picture, to_um = simulate_stain(fg.simulate_core(20, side=28), 130, mirrored=True)
    Image.fromarray(picture).save(folder / "he.png")
    known = fg.read_cores(folder / "cores.csv")
    return replace(known.cores[0], stain=folder / "he.png", stain_pixel_um=STAIN_UM), known.classes, to_um


def one_row(path, row, classes):
    write_cores(path, [row], classes)
    return path


def pyramid(path, picture, **options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(picture, subifds=1, tile=(128, 128), photometric="rgb", **options)
        tiff.write(
            picture[..., ::4, ::4] if len(picture) == 3 else picture[::4, ::4],
            subfiletype=1,
            tile=(128, 128),
            photometric="rgb",
        )


@pytest.mark.parametrize(
    ("name", "write", "pixel_um"),
    [
        ("a.png", lambda path: Image.fromarray(COLOURS).convert("RGBA").save(path), None),
        (
            "a.JPG",
            lambda path: Image.fromarray(COLOURS).save(path, quality=98, subsampling=0, dpi=(300, 300)),
            None,
        ),
        ("a.tif", lambda path: tifffile.imwrite(path, COLOURS, resolution=(2e4, 2e4), resolutionunit=3), 0.5),
        ("deep.tif", lambda path: tifffile.imwrite(path, COLOURS.astype(np.uint16) * 16), None),
        (
            "a.ome.tif",
            lambda path: pyramid(path, COLOURS, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}),
            0.25,
        ),
        ("planes.ome.tif", lambda path: pyramid(path, np.moveaxis(COLOURS, -1, 0)), None),
    ],
)
def test_a_stain_reads_the_same_however_it_was_saved(tmp_path, name, write, pixel_um):
    write(tmp_path / name)
    stain = fg.read_stain(tmp_path / name)
    assert (stain.shape, stain.pixel_um) == ((512, 640), pytest.approx(pixel_um))
    picture, to_stain = stain.region(Window(64, 128, 320, 512), 8)
    np.testing.assert_allclose(picture, COLOURS[64:320:8, 128:512:8], atol=4)
    np.testing.assert_array_equal(to_stain, shift(128, 64) @ zoom(8))


def test_a_real_svs_has_its_pixel_size_and_not_its_label(real_data):
    stain = fg.read_stain(real_data / "stained-pairs" / "cmu-1-small-region.svs")
    assert (stain.shape, stain.pixel_um) == ((2967, 2220), 0.499)
    red, green, _ = np.quantile(stain.region(Window.whole(stain.shape), 16)[0], 0.15, axis=(0, 1))
    assert red > green + 30  # eosin is pink


@pytest.mark.parametrize("content", [b"", b"not a picture"])
@pytest.mark.parametrize("name", ["a.svs", "a.png", "a.czi"])
def test_a_stain_that_cannot_be_read_is_named(tmp_path, core_files, name, content):
    (tmp_path / name).write_bytes(content)
    assert name in finegrain("align", tmp_path / name, core_files[0], "-o", tmp_path / "a.json", status=2).err
    assert not (tmp_path / "a.json").exists()


def test_a_whole_slide_is_read_only_where_it_is_wanted(tmp_path):
    import imagecodecs

    tile = imagecodecs.zlib_encode(np.full((512, 512, 3), 200, np.uint8))
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for side, options in (
            (50_000, {"subifds": 2}),
            (12_500, {"subfiletype": 1}),
            (3125, {"subfiletype": 1}),
        ):
            tiles = (tile for _ in range((-(-side // 512)) ** 2))
            tiff.write(
                tiles,
                shape=(side, side, 3),
                dtype="uint8",
                tile=(512, 512),
                compression="zlib",
                photometric="rgb",
                **options,
            )
    program = (
        "import sys, tracemalloc; from napari_finegrain.io.stains import *; tracemalloc.start(); "
        "stain = read_stain(sys.argv[1]).with_overview(); "
        "pictures = [stain.region(Window(0, 0, n, n), n / 1000)[0] for n in (50_000, 1000)]; "
        "print([int(each.min()) for each in pictures], tracemalloc.get_traced_memory()[1] < 2e8)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "a.ome.tif"], capture_output=True, text=True
    )
    assert run.stdout == "[200, 200] True\n", run.stderr


@pytest.mark.parametrize(("pair", "seed"), [(0, 101), (1, 102)])
def test_real_neighbouring_sections_align_as_well_as_their_landmarks_allow(real_data, pair, seed):
    excess, alignment, _ = trial(real_data / "stained-pairs", *PAIRS[pair], seed)
    assert excess <= 0.002
    assert alignment.trusted


def test_the_command_maps_pixel_centres_and_does_not_trust_other_tissue(stained, cohort, tmp_path):
    row, _, to_um = stained
    finegrain("align", row.stain, row.li, "-o", tmp_path / "a.json", "--stain-pixel-um", STAIN_UM)
    found = json.loads((tmp_path / "a.json").read_text())
    points = np.array([[200, 200], [400, 250], [300, 450]])
    np.testing.assert_allclose(
        mapped(np.array(found["matrix"]), points), mapped(to_um, points + 0.5) / 11 - 0.5, atol=0.25
    )
    assert found["trusted"] is True
    other = fg.read_cores(cohort).cores[1].li
    assert "Not to be trusted" in finegrain("align", row.stain, other, "-o", tmp_path / "a.json").out
    assert json.loads((tmp_path / "a.json").read_text())["trusted"] is False


def test_a_large_stain_without_a_pyramid_aligns_like_its_small_copy(stained, tmp_path):
    row, _, to_um = stained
    small = Image.open(row.stain)
    small.resize((2301, 2301)).save(tmp_path / "large.tif")
    enlargement = 2301 / small.width
    found = fg.align(fg.read_stain(tmp_path / "large.tif", STAIN_UM / enlargement), row.li)
    points = np.array([[200, 200], [400, 250], [300, 450]])
    np.testing.assert_allclose(
        mapped(found.to_scan, points * enlargement), mapped(to_um, points) / 11, atol=0.25
    )


@given(st.integers(0, 10**6), st.integers(3, 8), st.sampled_from([1, -1]))
def test_landmarks_give_back_any_turn_and_mirror_and_survive_their_file(seed, count, mirror):
    rng = np.random.default_rng(seed)
    cos, sin = np.cos(angle := rng.uniform(0, 7)), np.sin(angle)
    true = np.array([[cos, -sin, 40], [sin, cos, -7], [0, 0, 1]]) @ zoom(0.1 * mirror, 0.1)
    points = np.vstack([[[0, 0], [900, 100], [200, 800]], rng.uniform(0, 900, (count - 3, 2))])
    fitted = Alignment(np.eye(3), (900, 900), (64, 64), (11, 11), True).through(
        np.hstack([points, mapped(true, points)])
    )
    again = Alignment.from_json(json.loads(json.dumps(fitted.as_json())))
    np.testing.assert_allclose(again.to_scan, true, atol=1e-6)
    assert not again.is_usable


def test_an_outline_on_the_stain_comes_back_after_training_and_export(stained, tmp_path):
    """Through the labels that training reads, and then through a review that is marked with them."""
    row, classes, to_um = stained
    geojson(tmp_path / "drawn.geojson", feature("other", [box(250, 200, 420, 380)]))
    drawn = replace(row, labels=tmp_path / "drawn.geojson", labels_on="stain")
    cores = fg.read_cores(one_row(tmp_path / "cores.csv", drawn, classes))
    (reader,), *_ = open_readers(cores, fg.TrainOptions(), lambda *_: None)
    rows, cols = np.nonzero(reader.labels())
    on_stain = mapped(np.linalg.inv(to_um), 1.1 * (np.column_stack([cols, rows]) + 0.5))
    np.testing.assert_allclose([on_stain.min(axis=0), on_stain.max(axis=0)], [[250, 200], [420, 380]], atol=4)

    finegrain("batch", SAMPLE, cores.path, "-o", tmp_path / "out")
    case = open_review(tmp_path / "out" / row.name)
    marks = with_class(case.marks, case.analysis.tissue, 1)
    case = case.with_marks(marks.with_class(case.no_marks, Stroke(case.annotation.labels > 0), 6))
    fg.save_review(Reviewer().review(case), tmp_path / "out" / row.name)
    features = json.loads((tmp_path / "out" / row.name / "stain-diagnosis.geojson").read_text())["features"]
    (other,) = (
        shapely.geometry.shape(each["geometry"]) for each in features if "other" in str(each["properties"])
    )
    assert other.is_valid
    assert shapely.hausdorff_distance(other, shapely.box(250, 200, 420, 380)) * STAIN_UM < 3


def test_a_label_image_on_the_stain_may_be_smaller_than_it(stained, tmp_path):
    row, classes, to_um = stained
    side = fg.read_stain(row.stain).shape[0] // 2
    places = mapped(to_um, 2 * (np.moveaxis(np.mgrid[:side, :side][::-1], 0, -1) + 0.5)) / 1.1
    truth = fg.read_labels(row.labels)
    Image.fromarray(truth[*places.astype(int).clip(0, 279).T[::-1]].T).save(tmp_path / "drawn.png")
    drawn = replace(row, labels=tmp_path / "drawn.png", labels_on="stain", labels_scale=2)
    cores = fg.read_cores(one_row(tmp_path / "cores.csv", drawn, classes))
    (reader,), *_ = open_readers(cores, fg.TrainOptions(), lambda *_: None)
    assert np.mean(reader.labels() == truth) > 0.93


def test_outlines_train_only_where_it_is_clear_what_they_were_drawn_on(stained, cohort, tmp_path):
    row, classes, _ = stained
    geojson(tmp_path / "drawn.geojson", feature("other", [box(100, 100, 200, 200)]))
    other = fg.read_cores(cohort).cores[1]
    unsaid = replace(row, labels=tmp_path / "drawn.geojson")
    misfit = replace(unsaid, labels_on="stain", li=other.li, hi=other.hi)
    for own, words in ((unsaid, "labels_on column"), (misfit, "not trusted")):
        cores = one_row(tmp_path / "cores.csv", own, classes)
        assert words in finegrain("train", cores, "-o", tmp_path / "m.finegrain", status=2).err
    finegrain("analyze", SAMPLE, other.li, "--stain", row.stain, "-o", tmp_path / "r")
    assert not list((tmp_path / "r").glob("stain-*"))
    case = open_review(tmp_path / "r")
    accepted = with_alignment(
        case, case.stain.alignment.through([(0, 0, 0, 0), (400, 0, 20, 0), (0, 400, 0, 20)])
    )
    accepted = with_alignment(accepted, replace(accepted.stain.alignment, accepted=True))
    assert accepted.has_unsaved_work
    fg.save_review(Reviewer().review(accepted), tmp_path / "r")
    fg.save_review(Reviewer().review(case), tmp_path / "r")  # from a window that changed nothing
    mended = replace(misfit, alignment=tmp_path / "r" / "alignment.json")
    cores = fg.read_cores(one_row(tmp_path / "cores.csv", mended, classes))
    (reader,), *_ = open_readers(cores, fg.TrainOptions(), lambda *_: None)
    np.testing.assert_array_equal(np.argwhere(reader.labels())[[0, -1]], [[50, 50], [99, 99]])


def test_a_review_keeps_its_alignment_when_it_moves_or_its_stain_goes(stained, tmp_path):
    row, classes, _ = stained
    (tmp_path / "study").mkdir()
    own = replace(row, stain=tmp_path / "study" / "he.png", patient="P<7>")
    shutil.copy(row.stain, own.stain)
    finegrain(
        "batch", SAMPLE, one_row(tmp_path / "cores.csv", own, classes), "-o", tmp_path / "study" / "out"
    )
    folder = (tmp_path / "study").rename(tmp_path / "moved") / "out" / row.name
    assert open_review(folder).stain.can_lie_under_maps
    found = summary(folder)["agreement"]
    assert (
        0.6
        < found["survey"]
        < found["fused"]
        == pytest.approx(float(table(folder.parent / "cohort.csv")[0]["fused_agreement"]))
    )
    page = (folder / "report.html").read_text("utf-8")
    assert (
        page.index("Patient P&lt;7&gt;")
        < page.index("Conclusion")
        < page.index("Diagnosis fused")
        < page.index("Areas")
    )
    assert "50 µm</span>" in page
    before = (folder / "alignment.json").read_text()
    (tmp_path / "moved" / "he.png").unlink()
    fg.save_review(Reviewer().review(open_review(folder)), folder)
    assert (folder / "alignment.json").read_text() == before
    assert "he.png has been moved" in " ".join(summary(folder)["notes"])


def test_a_note_or_a_lost_file_in_the_stain_column_fails_no_core(core, tmp_path):
    written(tmp_path / "a.ome.tif", core.li)
    (tmp_path / "cores.csv").write_text(
        "core,li,stain,labels\na,a.ome.tif,H&E,\nb,a.ome.tif,gone.svs,gone.png\n"
    )
    told = finegrain("batch", SAMPLE, tmp_path / "cores.csv", "-o", tmp_path / "out").out
    assert "2 analysed" in told
    assert "b: The stain is left out" in told
    assert "b: The annotation is not shown" in told
    assert "a: " not in told
