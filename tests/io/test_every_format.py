"""What holds for a stack, whichever format it came from."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import format_writers as files
import numpy as np
import psutil
import pytest
from format_writers import CUBE, WRITERS, every_format
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

from napari_finegrain.core.errors import FinegrainError
from napari_finegrain.io.images import find_stacks, read_stack

KEYS = [
    np.s_[2],
    np.s_[1, 7, -1],
    np.s_[[3, 0, 3], 2:7, 1:10],
    np.s_[..., 3:5],
    np.s_[::-2, ::3, 9:2:-2],
    np.s_[:, 3],
    np.s_[[], 1:3],
    np.s_[:, 5:5],
    np.s_[:, [1, 6], [9, 2]],
    np.s_[1, :, [4, 2]],
]


@every_format
def test_the_same_cube_comes_from_every_format(write, tmp_path):
    path = write(tmp_path)
    stack = read_stack(path)
    bands, size = WRITERS[write]
    assert (stack.bands, stack.path, stack.name) == (bands, path, path.name)
    assert stack.pixel_size_um == (size and pytest.approx(size))
    assert stack.data.dtype == np.float32
    assert stack.data.ndim == 3
    np.testing.assert_array_equal(np.asarray(stack.data), CUBE, strict=True)
    with ThreadPoolExecutor(4) as pool:
        for key, window in zip(KEYS, pool.map(stack.data.__getitem__, KEYS), strict=True):
            np.testing.assert_array_equal(window, CUBE[key], strict=True)


def test_a_lazy_cube_is_indexed_as_numpy_would(tmp_path):
    data = read_stack(files.envi(tmp_path, interleave="bil")).data

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(basic_indices(CUBE.shape))
    def check(key):
        np.testing.assert_array_equal(data[key], CUBE[key], strict=True)

    check()


@pytest.mark.skipif(sys.platform == "win32", reason="counts POSIX file descriptors")
@every_format
def test_a_stack_holds_no_file_open(write, tmp_path):
    path = write(tmp_path)
    read_stack(path).data[0]
    before = psutil.Process().num_fds()
    stacks = [read_stack(path) for _ in range(5)]
    assert all(stack.data[0, 0, 0] == CUBE[0, 0, 0] for stack in stacks)
    assert psutil.Process().num_fds() <= before


def test_options_supply_and_override(tmp_path):
    stack = read_stack(
        files.ome_tiff(tmp_path), pixel_um=5, bands=["1 cm-1", 2, "a", "b"], signal="absorbance"
    )
    assert (stack.pixel_size_um, stack.bands, stack.signal) == ((5, 5), (1.0, 2.0, "a", "b"), "absorbance")


@pytest.mark.parametrize(
    "options",
    [
        {"pixel_um": 0},
        {"pixel_um": (1, float("nan"))},
        {"bands": [1, 2]},
        {"bands": ["a", "A", "b", "c"]},
        {"signal": "colour"},
        {"variable": "other"},
    ],
)
def test_impossible_options_are_refused(options, tmp_path):
    with pytest.raises(FinegrainError, match=r"a\.ome\.tif"):
        read_stack(files.ome_tiff(tmp_path), **options)


@pytest.mark.parametrize(("content", "cause"), [(None, "does not exist"), (b"", "empty"), (b"x", "format")])
def test_a_path_that_is_no_image(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "a.doc").write_bytes(content)
    with pytest.raises(FinegrainError, match=rf"a\.doc.*{cause}"):
        read_stack(tmp_path / "a.doc")


@pytest.mark.parametrize("write", [files.ome_tiff, files.imagej_tiff, files.hdf5, files.npy])
def test_a_file_that_is_cut_short_after_opening_gives_a_message(write, tmp_path):
    path = write(tmp_path)
    stack = read_stack(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(FinegrainError, match=path.name):
        stack.read([3])


def test_a_folder_lists_each_scan_once(tmp_path):
    scans = [write(tmp_path) for write in (files.envi, files.agilent_mosaic, files.ome_zarr, files.ome_tiff)]
    files.agilent_settings(tmp_path / "tile.bsp")
    files.envi(tmp_path, data="Tile.dat", header="tile.hdr")
    for other in ("notes.txt", "._a.tif"):
        (tmp_path / other).write_text("no scan")
    assert find_stacks(tmp_path) == sorted([*scans, tmp_path / "Tile.dat"])


def test_opening_a_tiff_loads_no_other_format(tmp_path):
    script = (
        "import sys; from napari_finegrain.io.images import read_stack; read_stack(sys.argv[1]).data[0];"
        "print({'dask', 'zarr', 'h5py', 'scipy', 'PIL', 'olefile'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, files.ome_tiff(tmp_path)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "set()"
