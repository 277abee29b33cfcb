"""Labels as Fiji, ilastik and QuPath export them."""

import gzip
import zipfile

import numpy as np
import pytest
import tifffile
from format_writers import box, feature, geojson
from PIL import Image

import napari_finegrain as fg
from napari_finegrain.io.annotations import annotation_class_names

CLASSES = ["Tumor", "Stroma"]
LABELS = np.zeros((10, 14), np.uint8)
LABELS[1:4, 2:6], LABELS[5:9, 7:13] = 1, 2
AREAS = feature("Tumor", [box(2, 1, 6, 4)]), feature("Stroma", [box(7, 5, 13, 9)])


def with_palette(path, indices, colours):
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colours)] = colours
    if path.suffix == ".tif":
        tifffile.imwrite(
            path, indices.astype("u1"), photometric="palette", colormap=palette.T.astype("u2") * 257
        )
    else:
        picture = Image.fromarray(indices.astype("u1"))
        picture.putpalette(palette.tobytes())
        picture.save(path)
    return path


@pytest.mark.parametrize("suffix", [".tif", ".png", ".bmp"])
def test_a_palettes_colours_name_the_classes(suffix, tmp_path):
    (tmp_path / "classes.csv").write_text("value,name,colour\n1,Tumor,red\n2,Stroma,blue\n")
    path = with_palette(
        tmp_path / f"a{suffix}", np.array([0, 2, 1])[LABELS], [(0, 0, 0), (0, 0, 255), (255, 0, 0)]
    )
    np.testing.assert_array_equal(fg.read_labels(path, classes=CLASSES), LABELS)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_masks_that_show_dark_on_white(suffix, tmp_path):
    with_palette(tmp_path / f"Tumor{suffix}", 255 * (LABELS == 1), np.arange(255, -1, -1)[:, None])
    with_palette(tmp_path / f"Stroma{suffix}", LABELS == 2, [(255, 255, 255), (255, 0, 0)])
    np.testing.assert_array_equal(fg.read_labels(tmp_path, classes=CLASSES), LABELS)


def test_named_planes_with_a_background_and_an_ignored_class(tmp_path):
    ignored = np.indices(LABELS.shape)[1] == 8
    planes = 255 * np.array([LABELS == 0, LABELS == 2, LABELS == 1, ignored], np.uint8)
    names = {"axes": "CYX", "Labels": ["*Background*", "Stroma", "Tumor", "Ignore*"]}
    tifffile.imwrite(tmp_path / "a.tif", planes, imagej=True, metadata=names)
    np.testing.assert_array_equal(fg.read_labels(tmp_path / "a.tif", classes=CLASSES), LABELS * ~ignored)
    assert annotation_class_names(tmp_path / "a.tif") == ["Stroma", "Tumor"]


def test_an_ignored_class_erases_and_a_region_does_not(tmp_path):
    others = feature("Ignore*", [box(8, 6, 10, 8)]), feature("Region*", [box(2, 1, 4, 3)])
    path, expected = geojson(tmp_path / "a.geojson", *others, *AREAS), LABELS.copy()
    expected[6:8, 8:10] = 0
    np.testing.assert_array_equal(fg.read_labels(path, LABELS.shape, CLASSES), expected)
    assert annotation_class_names(path) == ["Stroma", "Tumor"]


def test_compressed_geojson(tmp_path):
    content = geojson(tmp_path / "a.geojson", *AREAS).read_bytes()
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", content)
        archive.writestr("__MACOSX/._a.geojson", b"")
    for name in ("a.geojson.gz", "a.zip"):
        np.testing.assert_array_equal(fg.read_labels(tmp_path / name, LABELS.shape, CLASSES), LABELS)


def test_annotations_on_several_planes_are_refused(tmp_path):
    deeper = AREAS[1] | {"geometry": AREAS[1]["geometry"] | {"plane": {"c": -1, "z": 1, "t": 0}}}
    with pytest.raises(fg.FinegrainError, match="several focal planes"):
        fg.read_labels(geojson(tmp_path / "a.geojson", AREAS[0], deeper), LABELS.shape, CLASSES)
