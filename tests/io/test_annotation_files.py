import json
import struct
import zlib

import numpy as np
import pytest
import scipy.io
import shapely
import tifffile
from format_writers import box, envi, feature, geojson
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from napari_finegrain.core.classes import TissueClass
from napari_finegrain.core.errors import FinegrainError
from napari_finegrain.io.annotations import annotation_class_names, is_drawn, rasterise_shapes, read_labels
from napari_finegrain.io.geojson_writer import write_label_geojson

NAMES = ["stroma", "dense stroma"]
CLASSES = [TissueClass(1, "stroma", "#ff0000"), TissueClass(2, "dense stroma", "#0080ff")]
COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 255]], "u1")
LABELS = np.zeros((8, 12), "u1")
LABELS[1:4, 2:9] = 1
LABELS[5:8, 0:3] = 2
STROMA = feature("stroma", [box(2, 1, 9, 4)])
DENSE = feature("Dense stroma", [box(0, 5, 3, 8)])

seeded = settings(max_examples=80, derandomize=True, deadline=None, database=None)


def png(path, pixels, palette=None):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.tobytes())
    image.save(path)
    return path


def saved(write, path, content):
    write(path, content)
    return path


def masks(folder):
    png(folder / "core1_stroma.png", LABELS == 1)
    png(folder / "core1_Dense_Stroma.png", (LABELS == 2).astype("u1") * 255)
    return folder


def envi_classes(folder):
    stored = np.array([0, 3, 1], "u1")[LABELS][None]
    names = "{Unclassified, dense stroma, unused, stroma}"
    return envi(
        folder, stored, data_type=1, wavelength=None, file_type="ENVI Classification", class_names=names
    )


def shapes_csv(folder):
    rows = ["index,shape-type,vertex-index,axis-0,axis-1,class"]
    for index, item in enumerate((STROMA, DENSE)):
        ring, name = item["geometry"]["coordinates"][0][:4], NAMES[index]
        rows += [f"{index},rectangle,{i},{y - 0.5},{x - 0.5},{name}" for i, (x, y) in enumerate(ring)]
    (folder / "a.csv").write_text("\n".join(rows))
    return folder / "a.csv"


KINDS = {
    "png": lambda folder: png(folder / "a.png", LABELS),
    "16-bit png": lambda folder: png(folder / "a.png", LABELS.astype("u2")),
    "grey rgb": lambda folder: png(folder / "a.png", np.dstack([LABELS] * 3)),
    "tinted indices": lambda folder: png(folder / "a.png", LABELS, COLOURS // 2),
    "palette colours": lambda folder: png(folder / "a.png", 2 - LABELS, COLOURS[::-1]),
    "colours": lambda folder: png(folder / "a.png", COLOURS[LABELS]),
    "transparent": lambda folder: png(folder / "a.png", np.dstack([COLOURS[LABELS.clip(1)], LABELS * 90])),
    "colour tiff": lambda folder: saved(tifffile.imwrite, folder / "a.tif", COLOURS[LABELS]),
    "napari labels": lambda folder: saved(tifffile.imwrite, folder / "a.tif", LABELS.astype("i8")),
    "npy": lambda folder: saved(np.save, folder / "a.npy", LABELS.astype(float)),
    "one-hot": lambda folder: saved(scipy.io.savemat, folder / "a.mat", {"m": LABELS[..., None] == [1, 2]}),
    "masks": masks,
    "envi": envi_classes,
    "shapes": shapes_csv,
    "geojson": lambda folder: geojson(folder / "a.geojson", STROMA, DENSE),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_labels_come_from_every_kind(kind, tmp_path):
    path = KINDS[kind](tmp_path)
    np.testing.assert_array_equal(read_labels(path, LABELS.shape, CLASSES), LABELS, strict=True)
    doubled = read_labels(path, (16, 24), CLASSES, scale=2)
    np.testing.assert_array_equal(doubled, LABELS.repeat(2, 0).repeat(2, 1))
    assert is_drawn(path) == (kind in ("shapes", "geojson"))


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("png", []),
        ("masks", ["Dense_Stroma", "stroma"]),
        ("envi", ["dense stroma", "unused", "stroma"]),
        ("geojson", ["Dense stroma", "stroma"]),
    ],
)
def test_without_classes_the_file_names_them(kind, names, tmp_path):
    path = KINDS[kind](tmp_path)
    assert annotation_class_names(path) == names
    np.testing.assert_array_equal(
        read_labels(path, LABELS.shape), read_labels(path, LABELS.shape, names or None)
    )


def test_a_legend_beside_a_colour_picture(tmp_path):
    (tmp_path / "legend.csv").write_text("value,name,colour\n7,dense stroma,#0080FF\n9,stroma,red\n")
    np.testing.assert_array_equal(read_labels(KINDS["colours"](tmp_path), classes=NAMES), LABELS)


def test_large_class_values(tmp_path):
    classes = [TissueClass(300, "stroma", "#ff0000")]
    labels = read_labels(geojson(tmp_path / "a.geojson", STROMA), (8, 12), classes)
    assert (labels.dtype, labels.max()) == (np.uint16, 300)


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        ("png", {"shape": (8, 13)}, "give its scale"),
        ("png", {"shape": (16, 24)}, "give its scale"),
        ("png", {"shape": (16, 30), "scale": 2}, "does not explain"),
        ("png", {"classes": ["only"]}, "no class: 2"),
        ("colours", {"classes": CLASSES[:1]}, "#0080ff"),
        ("one-hot", {"classes": ["a", "b", "c"]}, "2 planes for 3"),
        ("geojson", {"shape": (8, 12), "classes": ["stroma"]}, "'Dense stroma'"),
        ("geojson", {"shape": (8, 12), "scale": 5}, "mostly outside"),
        ("geojson", {"shape": (10**7, 10**7)}, "limit"),
        ("geojson", {}, "shape"),
    ],
)
def test_what_cannot_be_settled_is_refused(kind, arguments, cause, tmp_path):
    path = KINDS[kind](tmp_path)
    with pytest.raises(FinegrainError, match=f"{path.name}.*{cause}"):
        read_labels(path, **arguments)


def test_overlapping_masks_are_refused(tmp_path):
    png(masks(tmp_path) / "core1_all.png", LABELS > 0)
    with pytest.raises(FinegrainError, match="second class"):
        read_labels(tmp_path)


@pytest.mark.parametrize(("side", "cause"), [(2_000_000, "limit"), (60_000, "too short")])
def test_a_png_that_claims_too_much(side, cause, tmp_path):
    content = bytearray(png(tmp_path / "a.png", LABELS).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(FinegrainError, match=cause):
        read_labels(tmp_path / "a.png")


def test_too_many_classes(tmp_path):
    with pytest.raises(FinegrainError, match="2,499 classes"):
        read_labels(png(tmp_path / "a.png", np.arange(2500, dtype="u2").reshape(50, 50)))


def test_an_endless_outline():
    zigzag = np.tile([(0, 0), (9999, 9)], (20_000, 1))
    with pytest.raises(FinegrainError, match="limit"):
        rasterise_shapes([zigzag], ["polygon"], ["a"], (10_000, 10))


def test_what_qupath_exports(tmp_path):
    cell = feature("dense stroma", [box(0, 0, 2, 2)], objectType="cell")
    path = geojson(
        tmp_path / "a.geojson",
        feature("dense stroma", [box(4, 0, 5, 1)]),
        feature(
            "stroma",
            [[box(0, 0, 6, 6), box(2, 2, 4, 4)], [box(10, 6, 13, 8)]],
            "MultiPolygon",
            childObjects=[cell],
        ),
        cell,
        feature("stroma", [7, 7], "Point"),
        feature("other", [[7, 0], [9, 7]], "LineString"),
        feature(None, [box(7, 0, 9, 2)], name="Dense stroma"),
        feature(None, [box(0, 0, 12, 8)], name="Region 1"),
        feature("Ignore*", [box(0, 0, 12, 8)]),
    )
    expected = np.zeros((8, 12), "u1")
    expected[:6, :6] = expected[6:, 10:] = 1
    expected[2:4, 2:4] = 0
    expected[0, 4] = expected[:2, 7:9] = 2
    np.testing.assert_array_equal(read_labels(path, (8, 12), NAMES), expected)


def test_polygons_cover_the_pixel_centres_that_shapely_says():
    rows, cols = np.indices((20, 30))
    for points in np.random.default_rng(0).uniform(-1, (20, 30), (30, 7, 2)):
        labels = rasterise_shapes([points], ["polygon"], ["a"], (20, 30))
        np.testing.assert_array_equal(labels, shapely.contains_xy(shapely.Polygon(points), rows, cols))


def test_napari_ellipses_and_lines():
    corners = [(0, 0), (0, 80), (40, 80), (40, 0)]
    labels = rasterise_shapes([corners, corners], ["ellipse", "path"], ["b", "a"], (50, 90), ["a", "b"])
    assert np.bincount(labels.ravel())[1:] == pytest.approx([0, np.pi * 20 * 40], rel=0.01)
    assert labels[20, 1] == labels[20, 79] == 2


@seeded
@given(
    arrays(
        "u1", array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 2), fill=st.nothing()
    )
)
def test_exported_geojson_is_valid_and_exact(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("export") / "a.geojson"
    write_label_geojson(path, labels, CLASSES, to_image=np.diag([3, 2, 1]))
    back = read_labels(path, (labels.shape[0] * 2, labels.shape[1] * 3), CLASSES)
    np.testing.assert_array_equal(back, labels.repeat(2, 0).repeat(3, 1))
    for item in json.loads(path.read_text())["features"]:
        value = NAMES.index(item["properties"]["classification"]["name"]) + 1
        geometry = shapely.from_geojson(json.dumps(item["geometry"]))
        assert geometry.is_valid
        assert geometry.area == 6 * np.count_nonzero(labels == value)
        assert item["properties"]["classification"]["color"] == COLOURS[value].tolist()
