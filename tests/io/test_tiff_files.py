from dataclasses import replace

import format_writers as files
import numpy as np
import pytest
import tifffile
from format_writers import BANDS, BY_PIXEL, CUBE

from napari_finegrain.core.errors import FinegrainError, MissingDetailError
from napari_finegrain.io.images import read_stack
from napari_finegrain.io.ome_writer import read_map, write_map, write_stack
from napari_finegrain.scan.stack import Stack


def ome(path, data=CUBE, axes="CYX", **metadata):
    tifffile.imwrite(path, data, ome=True, photometric="minisblack", metadata={"axes": axes, **metadata})
    return path


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("layout", [{"tile": (16, 32)}, {"rowsperstrip": 7}, {"rowsperstrip": 50}])
@pytest.mark.parametrize("planar", [None, "contig", "separate"])
def test_windows_of_any_layout(compression, layout, planar, tmp_path):
    cube = np.random.default_rng(1).integers(0, 60000, (5, 50, 70), "u2")
    stored = cube.transpose(1, 2, 0) if planar == "contig" else cube
    options = {"photometric": "minisblack", "planarconfig": planar, "compression": compression, **layout}
    tifffile.imwrite(tmp_path / "a.tif", stored, byteorder=">", **options)
    data = read_stack(tmp_path / "a.tif").data
    assert not isinstance(data, np.ndarray)
    for key in (np.s_[:], np.s_[[4, 1], 13:49, 30:], np.s_[2, 15:17, 31:33]):
        np.testing.assert_array_equal(data[key], cube[key], strict=True)


@pytest.mark.parametrize("side", [100, 3000])
def test_a_single_strip_is_decoded_once(side, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.full((side, side), 7, "u1"), compression="zlib", rowsperstrip=side)
    data = read_stack(path).data
    assert data[0, 0, 0] == 7
    path.write_bytes(bytes(path.stat().st_size))
    assert (data[0, 50:60, 50:60] == 7).all()


def test_four_bands_saved_as_rgba(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BY_PIXEL, photometric="rgb")
    np.testing.assert_array_equal(read_stack(tmp_path / "a.tif").data[:], CUBE)


def test_pages_written_one_at_a_time_with_a_thumbnail(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for plane in (*CUBE, CUBE[0, :3, :3]):
            writer.write(plane)
    np.testing.assert_array_equal(read_stack(tmp_path / "a.tif").data[:], CUBE)


def test_a_page_of_another_size_is_not_dropped(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for plane in (*CUBE, CUBE[0, :3]):
            writer.write(plane)
    with pytest.raises(FinegrainError, match="different sizes"):
        read_stack(tmp_path / "a.tif")


def test_imagej_file_with_one_page_for_all_bands(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", CUBE, imagej=True, truncate=True, byteorder=">")
    np.testing.assert_array_equal(read_stack(tmp_path / "a.tif").data[:], CUBE)


@pytest.mark.parametrize(("size", "unit"), [(1100, "nm"), (0.0011, "mm"), (1.1, "µm")])
def test_ome_units(size, unit, tmp_path):
    sizes = {f"PhysicalSize{axis}": size for axis in "XY"} | {
        f"PhysicalSize{axis}Unit": unit for axis in "XY"
    }
    plane = {"PositionX": [2] * 4, "PositionXUnit": ["mm"] * 4, "PositionY": [-5] * 4}
    assert read_stack(ome(tmp_path / "a.ome.tif", Plane=plane, **sizes)).origin_um is None  # y has no unit
    plane["PositionYUnit"] = ["µm"] * 4
    stack = read_stack(ome(tmp_path / "a.ome.tif", Plane=plane, **sizes))
    assert (stack.pixel_size_um, stack.origin_um) == ((1.1, 1.1), (-5, 2000))


@pytest.mark.parametrize(("unit", "pixels", "size"), [("inch", 72, None), ("centimeter", 2000, (5, 5))])
def test_a_printing_resolution_is_no_pixel_size(unit, pixels, size, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", CUBE[0], resolution=(pixels, pixels), resolutionunit=unit)
    assert read_stack(tmp_path / "a.tif").pixel_size_um == size


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        (["1655 cm-1", "1080", "CD45", "1238,5"], (1655, 1080, "CD45", 1238.5)),
        ([f"Channel:0:{number}" for number in range(4)], None),
        (["1", "2", "3", "4"], None),
    ],
)
def test_channel_names(names, bands, tmp_path):
    assert read_stack(ome(tmp_path / "a.ome.tif", Channel={"Name": names})).bands == bands


def test_a_time_series_is_refused(tmp_path):
    with pytest.raises(FinegrainError, match="one time point"):
        read_stack(ome(tmp_path / "a.ome.tif", np.stack([CUBE, CUBE]), "TCYX"))


def test_one_of_several_images_is_chosen_by_name(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for name, data in (("left", CUBE + 1), ("right", CUBE)):
            writer.write(data, photometric="minisblack", metadata={"axes": "CYX", "Name": name})
    with pytest.raises(MissingDetailError, match="'left', 'right'"):
        read_stack(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(read_stack(tmp_path / "a.ome.tif", variable="right").data[:], CUBE)


@pytest.mark.parametrize("claim", [b'SizeC="900000000"', b'SizeC="000000005"'])
def test_a_claim_of_more_bands_is_refused(claim, tmp_path):
    path = ome(tmp_path / "a.ome.tif")
    description = tifffile.tiffcomment(path).encode().replace(b'SizeC="4"', claim)
    tifffile.tiffcomment(path, description)
    with pytest.raises(FinegrainError, match=r"a\.ome\.tif"):
        read_stack(path)


@pytest.mark.parametrize(
    ("stems", "bands"),
    [
        (["c1_980cm-1", "c1_1655.5 cm-1"], (980, 1655.5)),
        (["2024_core_980", "2024_core_1655"], (980, 1655)),
        (["core_CD3", "core_SMA"], ("CD3", "SMA")),
        (["band2", "band10"], None),
    ],
)
def test_bands_from_file_names(stems, bands, tmp_path):
    for stem, plane in zip(stems, CUBE, strict=False):
        tifffile.imwrite(tmp_path / f"{stem}.TIF", plane)
    stack = read_stack(tmp_path)
    assert stack.bands == bands
    np.testing.assert_array_equal(stack.data[:], CUBE[:2])


def test_a_band_of_another_size_is_named(tmp_path):
    tifffile.imwrite(files.band_folder(tmp_path) / "odd.tif", CUBE[0, :5])
    with pytest.raises(FinegrainError, match=r"odd\.tif.*size"):
        read_stack(tmp_path)


@pytest.mark.parametrize(
    "bands", [BANDS, ("α <b>", "1655 cm⁻¹ x", 1 / 3 + 1000, "c"), (1.0, 2.0, 3.0, 4.0), None]
)
def test_a_stack_round_trips(bands, tmp_path):
    stack = Stack(CUBE, bands, (1.1, 2.2), "percent transmittance", (-3.5, 7.0), (7.5, 0.5), stage_y_up=True)
    for name in ("a.ome.tif", "b.ome.tif"):
        write_stack(tmp_path / name, stack)
    back = read_stack(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(back.data[:], CUBE)
    assert vars(replace(back, data=None, path=None, name="")) == vars(replace(stack, data=None, name=""))
    assert (tmp_path / "a.ome.tif").read_bytes() == (tmp_path / "b.ome.tif").read_bytes()
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        assert (tiff.series[0].axes, tiff.pages[0].photometric.name) == ("CYX", "MINISBLACK")


@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (37, 600)])
def test_a_map_round_trips(dtype, shape, tmp_path):
    values = (np.random.default_rng(2).random(shape) * 5).astype(dtype)
    write_map(tmp_path / "a.ome.tif", values, (1, 2), name="au")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.ome.tif"), values)
    np.testing.assert_array_equal(read_map(tmp_path / "a.ome.tif"), values)


def test_a_large_map_has_a_pyramid(tmp_path):
    values = np.random.default_rng(3).integers(0, 5, (70, 5001), "u1")
    write_map(tmp_path / "a.ome.tif", values, (1, 1), name="classes")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        for level, step in zip(tiff.series[0].levels, (1, 4, 16), strict=True):
            np.testing.assert_array_equal(level.asarray(), values[::step, ::step])
    np.testing.assert_array_equal(read_map(tmp_path / "a.ome.tif"), values)
