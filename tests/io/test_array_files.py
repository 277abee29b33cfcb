"""OME-Zarr, MATLAB, HDF5 and NumPy."""

import json
import pickle

import format_writers as files
import h5py
import numpy as np
import pytest
import scipy.io
from format_writers import BANDS, BY_PIXEL, CUBE

from napari_finegrain.core.errors import FinegrainError, MissingDetailError
from napari_finegrain.io.images import read_stack


@pytest.mark.parametrize(("version", "axes"), [("0.4", "tcyx"), ("0.5", "yxc"), ("0.5", "cxy")])
def test_zarr_axes_scale_and_translation(version, axes, tmp_path):
    stack = read_stack(files.ome_zarr(tmp_path, version, axes))
    np.testing.assert_array_equal(stack.data[[2, 0], 1:, 3:], CUBE[[2, 0], 1:, 3:])
    assert (stack.pixel_size_um, stack.origin_um) == ((2, 3), (10, -20))


@pytest.mark.parametrize("compressed", [True, False])
def test_matlab_structure_with_text(compressed, tmp_path):
    names = np.array(["amide I", "1080", "x", "lipid"], object)
    scan = {"cube": BY_PIXEL.astype("f8"), "bands": names, "signal": "Absorbance", "pixel_um": 5}
    scipy.io.savemat(tmp_path / "a.mat", {"scan": scan, "mask": CUBE[0] > 0.5}, do_compression=compressed)
    stack = read_stack(tmp_path / "a.mat")
    np.testing.assert_array_equal(stack.data[:], CUBE)
    assert (stack.bands, stack.signal) == (("amide I", 1080, "x", "lipid"), "absorbance")
    assert stack.pixel_size_um == (5, 5)


def test_matlab_73_text(tmp_path):
    assert read_stack(files.matlab_73(tmp_path)).signal == "absorbance"


def test_several_variables_need_a_choice(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"raw": BY_PIXEL + 1, "corrected": BY_PIXEL})
    with pytest.raises(MissingDetailError, match="'raw', 'corrected'") as raised:
        read_stack(tmp_path / "a.mat")
    assert raised.value.details == ("variable",)
    np.testing.assert_array_equal(read_stack(tmp_path / "a.mat", variable="corrected").data[:], CUBE)


def test_the_number_of_bands_finds_their_axis(tmp_path):
    np.savez(tmp_path / "a.npz", cube=CUBE, wn=BANDS)
    np.save(tmp_path / "a.npy", np.asfortranarray(CUBE.astype(">f4")))
    for stack in (read_stack(tmp_path / "a.npz"), read_stack(tmp_path / "a.npy", bands=BANDS)):
        np.testing.assert_array_equal(stack.data[:], CUBE, strict=True)


def test_a_large_uncompressed_archive_is_lazy(tmp_path):
    cube = np.zeros((1500, 3000, 4), "u1")
    cube[7, 9, 2] = 5
    np.savez(tmp_path / "a.npz", wn=BANDS, cube=cube)
    data = read_stack(tmp_path / "a.npz").data
    assert not isinstance(data, np.ndarray)
    assert data[2, 7, 9] == 5


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    trap = np.full((2, 2, 2), Trap(tmp_path / "sprung"))
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", cube=trap)
    array = files.ome_zarr_04(tmp_path) / "0"
    description = json.loads((array / ".zarray").read_text()) | {"compressor": {"id": "pickle"}}
    (array / ".zarray").write_text(json.dumps(description))
    (array / "0.0.0").write_bytes(pickle.dumps(trap))
    for name in ("a.npy", "a.npz", "a.zarr"):
        with pytest.raises(FinegrainError, match="pickled"):
            read_stack(tmp_path / name).data[:]
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("shape", "cause"), [((10**7, 10**7, 4), "limit"), ((9000, 9000, 50), "none of it")])
def test_an_hdf5_claim_is_refused(shape, cause, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", shape, "f4", chunks=(8, 8, 4))
    with pytest.raises(FinegrainError, match=cause):
        read_stack(tmp_path / "a.h5")


@pytest.mark.parametrize("signal", ["absorbance", "absorbance" + " " * 6000])
def test_a_broken_hdf5_heap_does_not_hang(signal, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"], file["signal"] = BY_PIXEL, signal
    assert read_stack(tmp_path / "a.h5").signal == "absorbance"
    content = bytearray((tmp_path / "a.h5").read_bytes())
    first_entry = content.index(b"GCOL") + 16
    content[first_entry : first_entry + 16] = bytes(16)
    (tmp_path / "a.h5").write_bytes(content)
    with pytest.raises(FinegrainError, match="heap"):
        read_stack(tmp_path / "a.h5")


def test_a_numpy_claim_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (90000, 90000, 900)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(FinegrainError, match="claims"):
        read_stack(tmp_path / "a.npy")
