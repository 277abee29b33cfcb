import subprocess
import sys

import numpy as np
import pytest
from format_writers import BANDS, CUBE, agilent_pixels, agilent_settings, envi
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_finegrain.core.errors import FinegrainError
from napari_finegrain.io.images import read_stack
from napari_finegrain.io.images.envi import DATA_TYPES


def listing(values):
    return "{" + ",\n".join(map(str, values)) + "}"


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(*[st.integers(1, 6)] * 3),
    interleave=st.sampled_from(["bsq", "bil", "bip"]),
    data_type=st.sampled_from(sorted(DATA_TYPES)),
    byte_order=st.integers(0, 1),
    header_offset=st.integers(0, 700),
)
def test_agrees_with_spectral(tmp_path_factory, shape, **fields):
    spectral = pytest.importorskip("spectral")
    cube = (np.random.default_rng(0).random(shape) * 200).astype(DATA_TYPES[fields["data_type"]])
    header = envi(tmp_path_factory.mktemp("envi"), cube, wavelength=None, **fields)
    theirs = spectral.envi.open(header).open_memmap(interleave="bsq")
    ours = read_stack(header).data[:]
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(ours, cube, strict=True)


@pytest.mark.parametrize(
    "changes",
    [
        {"byte_order": None, "header_offset": None},
        {"encoding": "utf-8-sig"},
        {"encoding": "latin-1", "description": "{5 µm = fine, 20 °C}"},
        {"interleave": "Bil"},
        {"wavelength": listing([*BANDS, ""])},
        {"header": "a.dat.hdr"},
        {"header": "A.HDR", "data": "a.Img"},
        {"data": "a"},
        {"wavelength": listing(1e4 / np.array(BANDS)), "wavelength_units": "Micrometers"},
        {"wavelength": listing(1e7 / np.array(BANDS)), "wavelength_units": "nm"},
        {"wavelength": None, "band_names": listing(BANDS)},
    ],
    ids=str,
)
def test_headers_as_programs_write_them(changes, tmp_path):
    for path in (envi(tmp_path, **changes), tmp_path / changes.get("data", "a.dat")):
        stack = read_stack(path)
        np.testing.assert_array_equal(stack.data[:], CUBE)
        assert stack.bands == pytest.approx(BANDS)


def test_wavelengths_of_unknown_unit_are_not_guessed(tmp_path):
    assert read_stack(envi(tmp_path, wavelength="{6.0, 6.5, 8, 9.2}")).bands is None


@pytest.mark.parametrize(
    ("changes", "size"),
    [
        ({"pixel_size": "{3, 2, units=Micrometers}"}, (2, 3)),
        ({"pixel_size": "{3e-6, 2e-6, units=Meters}"}, (2, 3)),
        ({"map_info": "{Arbitrary, 1, 1, 0, 0, 3e-6, 2e-6, 0, units=Meters}"}, (2, 3)),
        ({"map_info": "{Arbitrary, 1, 1, 0, 0, 1, 1, 0, units=Meters}"}, None),
        ({"pixel_size": "{3, 2}"}, None),
    ],
)
def test_a_pixel_size_needs_its_unit(changes, size, tmp_path):
    assert read_stack(envi(tmp_path, **changes)).pixel_size_um == size


def test_signal_and_ignored_value(tmp_path):
    cube = np.where(CUBE > 0.9, np.float32(-9999), CUBE)
    stack = read_stack(envi(tmp_path, cube, z_plot_titles="{Wavenumber, %T}", data_ignore_value=-9999))
    assert stack.signal == "percent transmittance"
    np.testing.assert_array_equal(np.isnan(stack.data[:]), CUBE > 0.9)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lines": 9}, "too short"),
        ({"samples": 11}, "too long"),
        ({"lines": 10**12}, "limit"),
        ({"bands": 10**6}, "limit"),
        ({"samples": -1}, "whole number"),
        ({"interleave": None}, "interleave"),
        ({"data_type": 6}, "real numbers"),
        ({"wavelength": "{1, 2}"}, "one for each band"),
        ({"wavelength": "{1000, 1001, 1002, 10"}, "never closes"),
    ],
)
def test_a_header_that_cannot_be_right(changes, cause, tmp_path):
    with pytest.raises(FinegrainError, match=rf"a\.(hdr|dat).*{cause}"):
        read_stack(envi(tmp_path, **changes))


def test_agilent_export_is_bottom_row_first(tmp_path):
    header = envi(tmp_path, header_offset=1020)
    agilent_pixels(tmp_path / "a.dat", CUBE)
    np.testing.assert_array_equal(read_stack(header).data[:], CUBE)
    agilent_settings(tmp_path / "A.dmt")
    stack = read_stack(header)
    assert (stack.pixel_size_um, stack.signal) == ((176, 176), "absorbance")


READ_IN_STRIPS = """
import sys
from napari_finegrain.io.images import read_stack
stack = read_stack(sys.argv[1])
for top in range(0, int(sys.argv[2]), 512):
    stack.read([3, 400, 900, 1499], slice(top, top + 512))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files, and Linux's count of peak memory")
@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_four_bands_of_a_10_gb_cube_need_little_memory(interleave, tmp_path):
    header = envi(tmp_path, bands=1500, lines=3400, samples=500, interleave=interleave, wavelength=None)
    with (tmp_path / "a.dat").open("wb") as file:
        file.truncate(1500 * 3400 * 500 * 4)
    # By pixel, one strip already spans 1.5 GB of the file, and the rest would only take time.
    command = [sys.executable, "-c", READ_IN_STRIPS, header, "512" if interleave == "bip" else "3400"]
    peak_kb = int(subprocess.run(command, capture_output=True, check=True).stdout)
    (tmp_path / "a.dat").unlink()
    assert peak_kb < 500_000
