"""Agilent, Photothermal, PerkinElmer and OMNIC."""

import format_writers as files
import h5py
import numpy as np
import pytest
from format_writers import BANDS, CUBE, DC

from napari_finegrain.core.errors import FinegrainError, MissingDetailError
from napari_finegrain.io.images import read_stack


@pytest.mark.parametrize("name", ["Core[A1]", "Core_1.1um"])
def test_a_mosaic_opens_from_any_of_its_paths(name, tmp_path):
    for path in (files.agilent_mosaic(tmp_path, name), tmp_path / f"{name}_0001_0000.dmd", tmp_path):
        stack = read_stack(path)
        np.testing.assert_array_equal(stack.data[:], CUBE)
        assert (stack.origin_um, stack.signal) == ((12.25, -30.5), "absorbance")


@pytest.mark.parametrize("with_info", [True, False])
def test_a_missing_first_row_tile_has_no_data(with_info, tmp_path):
    path = files.agilent_mosaic(tmp_path)
    (tmp_path / "Core_0002_0000.dmd").unlink()
    if not with_info:
        (tmp_path / "IrMosaicInfo.cfg").unlink()
    expected = CUBE.copy()
    expected[:, :4, 8:] = np.nan
    np.testing.assert_array_equal(read_stack(path).data[:], expected)


def test_two_mosaics_in_a_folder_do_not_share_an_origin(tmp_path):
    files.agilent_mosaic(tmp_path, "Other")
    assert read_stack(files.agilent_mosaic(tmp_path)).origin_um is None


def test_a_tile_with_its_aggregation_across_a_sector_break(tmp_path):
    files.envi(tmp_path, data="Tile.dat", header="tile.hdr")
    files.agilent_settings(tmp_path / "tile.BSP", "Response")
    files.agilent_pixels(tmp_path / "Tile.dat", CUBE[:, :, :8])
    assert b"PixelAggregationSize" not in (tmp_path / "tile.BSP").read_bytes()
    for name in ("Tile.dat", "tile.BSP", "tile.hdr"):
        stack = read_stack(tmp_path / name)
        np.testing.assert_array_equal(stack.data[:], CUBE[:, :, :8])
        assert (stack.pixel_size_um, stack.signal) == ((176, 176), "single beam")


def test_a_tile_cut_to_a_smaller_square_is_refused(tmp_path):
    files.agilent_settings(tmp_path / "a.bsp")
    files.agilent_pixels(tmp_path / "a.dat", CUBE[:, :, :8])
    (tmp_path / "a.dat").write_bytes((tmp_path / "a.dat").read_bytes()[: 1020 + 4 * 4 * 4 * 4])
    with pytest.raises(FinegrainError, match=r"a\.dat.*no whole tile"):
        read_stack(tmp_path / "a.dat")


def test_ptir_images_of_one_field_are_bands(tmp_path):
    with h5py.File(tmp_path / "a.ptir", "w") as file:
        for number, (band, plane) in enumerate(zip(BANDS, CUBE, strict=True)):
            place = {"Wavenumber": band, "PositionX": 5.0, "PositionY": 6.0}
            files.ptir_measurement(file, f"a{number}", "OPTIRImage", plane + 1, DC, **place)
            files.ptir_measurement(file, f"b{number}", "OPTIRImage", plane, **place)
    stack = read_stack(tmp_path / "a.ptir")
    assert (stack.bands, stack.origin_um, stack.origin_pixel) == (tuple(sorted(BANDS)), (6, 5), (4, 6))
    np.testing.assert_array_equal(stack.data[:], CUBE[np.argsort(BANDS)])


def test_the_frames_of_a_ptir_stack_have_their_own_wavenumbers(tmp_path):
    with h5py.File(tmp_path / "a.ptir", "w") as file:
        for name in ("listed", "unlisted"):
            files.ptir_measurement(file, name, "OPTIRImageStack", CUBE, XStart=1000.0, XIncrement=8.0)
        file["MEASUREMENTS/listed/Wavenumber"] = BANDS
    with pytest.raises(MissingDetailError, match="'listed', 'unlisted'"):
        read_stack(tmp_path / "a.ptir")
    assert read_stack(tmp_path / "a.ptir", variable="listed").bands == BANDS
    assert read_stack(tmp_path / "a.ptir", variable="unlisted").bands is None


def test_a_ptir_file_with_only_raman_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.ptir", "w") as file:
        files.ptir_measurement(file, "a", "RamanHyperspectra", CUBE, "ramanIntensity")
    with pytest.raises(FinegrainError, match="no infrared image"):
        read_stack(tmp_path / "a.ptir")


def test_perkinelmer_is_percent_transmittance_and_descends(tmp_path):
    stack = read_stack(files.perkinelmer(tmp_path, 4000, -2))
    assert (stack.bands, stack.signal) == ((4000, 3998, 3996, 3994), "percent transmittance")
    assert (stack.origin_um, stack.origin_pixel, stack.stage_y_up) == ((90, 70), (7.5, 0.5), True)


@pytest.mark.parametrize(("code", "signal"), [(15, "single beam"), (16, "percent transmittance")])
def test_omnic_signal_and_origin(code, signal, tmp_path):
    stack = read_stack(files.omnic(tmp_path, code))
    assert (stack.signal, stack.origin_um, stack.origin_pixel) == (signal, (-50, 100), (7.5, 0.5))
