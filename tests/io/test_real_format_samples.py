"""Files that instruments and other programs wrote, against the values that other libraries read."""

import json

import numpy as np
import pytest
from format_writers import real_samples

from napari_finegrain.io.annotations import annotation_class_names, read_labels
from napari_finegrain.io.images import read_stack


def samples(wanted):
    entries = json.loads((real_samples() / "expected.json").read_text())["samples"]
    return [(real_samples() / entry["path"], entry) for entry in entries if entry.get(wanted)]


def test_real_images():
    for path, expected in samples("shape"):
        stack = read_stack(path)
        values = np.asarray(stack.data)
        assert (list(values.shape), values.dtype) == (expected["shape"], expected["dtype"]), path
        assert values.mean(dtype=float) == pytest.approx(expected["mean"]), path
        probes = expected.get("probes_mosaic_orientation", expected["probes"])
        assert [stack.data[tuple(probe[:3])] for probe in probes] == [probe[3] for probe in probes], path
        bands = stack.bands and [stack.bands[probe[0]] for probe in probes]
        assert bands == pytest.approx(expected["probe_wavenumbers"]), path
        assert stack.pixel_size_um == pytest.approx(expected["pixel_size_um"]), path
        origin = expected["stage_origin_um"]
        assert stack.origin_um == pytest.approx(origin and (origin["y"], origin["x"])), path
        # Only the mosaic's .dmt, which is not beside it, says that this export is absorbance.
        assert stack.signal == ("other" if "agilent_export" in str(path) else expected["signal"]), path


def test_real_drawings():
    for path, expected in samples("bounds_xy"):
        named_areas = ["Region1", "region2"]  # of the one file without classes
        assert annotation_class_names(path) == (expected["class_names"] or named_areas)
        left, top, right, bottom = expected["bounds_xy"]
        scale = min(1, 4000 / right)
        labels = read_labels(path, (int(bottom * scale) + 1, int(right * scale) + 1), scale=scale)
        assert np.count_nonzero(labels) / scale**2 == pytest.approx(expected["total_area_px2"], rel=0.005)
        assert not labels[: int(top * scale)].any()
        assert not labels[:, : int(left * scale)].any()


def test_real_one_hot_mask():
    ((path, expected),) = samples("pixels_per_plane")
    counts = np.bincount(read_labels(path).ravel()).tolist()
    assert counts == [expected["unlabelled_pixels"], *expected["pixels_per_plane"]]
